"""python classify_litert.py model.tflite PHOTO...   It needs: pip install ai-edge-litert pillow

For each photo it prints the path, the label, the likeliest class and that class's probability.
"""

import json
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageOps

model, *photos = sys.argv[1:]
about = json.loads(Path(f"{model}.json").read_bytes())
_, rows, columns, _ = about["input"]["shape"]
resize = ImageOps.fit if about["framing"]["resize"] == "central square" else Image.Image.resize
interpreter = Interpreter(model)
interpreter.allocate_tensors()

for path in photos:
    picture = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    pixels = np.asarray(resize(picture, (columns, rows), Image.Resampling.BICUBIC))[None]
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels)
    interpreter.invoke()
    outputs = [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]
    probabilities = outputs[0][0]
    likeliest = about["classes"][probabilities.argmax()]
    is_unknown = about["unknown"] and outputs[1][0] < about["unknown"]["below"]
    print(path, "unknown" if is_unknown else likeliest, likeliest, f"{probabilities.max():.4f}", sep="\t")

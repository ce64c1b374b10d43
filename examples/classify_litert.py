"""python classify_litert.py model.tflite PHOTO...   It needs: pip install ai-edge-litert pillow

For each photo it prints the path, the label, the likeliest class and that class's probability.
Keep read_photo.py beside it.
"""

import json
import sys
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter
from read_photo import read_photo

model, *photos = sys.argv[1:]
about = json.loads(Path(f"{model}.json").read_bytes())
interpreter = Interpreter(model)
interpreter.allocate_tensors()

for path in photos:
    pixels = read_photo(path, about)
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels)
    interpreter.invoke()
    outputs = [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]
    probabilities = outputs[0][0]
    likeliest = about["classes"][probabilities.argmax()]
    is_unknown = about["unknown"] and outputs[1][0] < about["unknown"]["below"]
    print(path, "unknown" if is_unknown else likeliest, likeliest, f"{probabilities.max():.4f}", sep="\t")

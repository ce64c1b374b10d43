"""python classify_onnx.py model.onnx PHOTO...   It needs: pip install onnxruntime pillow

For each photo it prints the path, the label, the likeliest class and that class's probability.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

model, *photos = sys.argv[1:]
about = json.loads(Path(f"{model}.json").read_bytes())
_, rows, columns, _ = about["input"]["shape"]
resize = ImageOps.fit if about["framing"]["resize"] == "central square" else Image.Image.resize
session = onnxruntime.InferenceSession(model)

for path in photos:
    picture = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    pixels = np.asarray(resize(picture, (columns, rows), Image.Resampling.BICUBIC))[None]
    outputs = session.run(None, {"pixels": pixels})
    probabilities = outputs[0][0]
    likeliest = about["classes"][probabilities.argmax()]
    is_unknown = about["unknown"] and outputs[1][0] < about["unknown"]["below"]
    print(path, "unknown" if is_unknown else likeliest, likeliest, f"{probabilities.max():.4f}", sep="\t")

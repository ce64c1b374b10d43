"""python classify_onnx.py model.onnx PHOTO...   It needs: pip install onnxruntime pillow

For each photo it prints the path, the label, the likeliest class and that class's probability.
Keep read_photo.py beside it.
"""

import json
import sys
from pathlib import Path

import onnxruntime
from read_photo import read_photo

model, *photos = sys.argv[1:]
about = json.loads(Path(f"{model}.json").read_bytes())
session = onnxruntime.InferenceSession(model)

for path in photos:
    pixels = read_photo(path, about)
    outputs = session.run(None, {"pixels": pixels})
    probabilities = outputs[0][0]
    likeliest = about["classes"][probabilities.argmax()]
    is_unknown = about["unknown"] and outputs[1][0] < about["unknown"]["below"]
    print(path, "unknown" if is_unknown else likeliest, likeliest, f"{probabilities.max():.4f}", sep="\t")

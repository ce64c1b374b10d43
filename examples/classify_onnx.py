"""python classify_onnx.py model.onnx PHOTO...   It needs: pip install onnxruntime pillow

For each photo it prints the path, the label, the likeliest class and that class's probability.
Keep photos_and_answers.py beside it.
"""

import json
import os
import sys
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime otherwise reports its use to Microsoft

import onnxruntime
from photos_and_answers import answer_columns, read_photo

model, *photos = sys.argv[1:]
about = json.loads(Path(f"{model}.json").read_bytes())
session = onnxruntime.InferenceSession(model)

for path in photos:
    pixels = read_photo(path, about)
    outputs = session.run(None, {"pixels": pixels})
    print(path, *answer_columns(outputs, about), sep="\t")

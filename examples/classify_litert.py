"""python classify_litert.py model.tflite PHOTO...   It needs: pip install ai-edge-litert pillow

For each photo it prints the path, the label, the likeliest class and that class's probability.
Keep photos_and_answers.py beside it.
"""

import json
import sys
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter
from photos_and_answers import answer_columns, read_photo

model, *photos = sys.argv[1:]
about = json.loads(Path(f"{model}.json").read_bytes())
interpreter = Interpreter(model)
interpreter.allocate_tensors()

for path in photos:
    pixels = read_photo(path, about)
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels)
    interpreter.invoke()
    outputs = [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]
    print(path, *answer_columns(outputs, about), sep="\t")

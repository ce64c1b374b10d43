"""The JSON of TF Serving's `:predict`, in its row form (`instances`) and its column form (`inputs`)."""

import base64
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fewshot_tf.exporting.server_configs import MOST_ITEMS
from fewshot_tf.server.loaded_version import DEFAULT_SIGNATURE, PICTURE_INPUTS, Tensors
from pipelines.errors import UserError

TOO_MANY = f"An input may hold at most {MOST_ITEMS:,} items. Send several requests."


class PredictRequest(NamedTuple):
    signature: str
    inputs: Tensors
    """Arrays of `bytes`."""
    by_row: bool


def read_request(body: bytes, ranks_of: Callable[[str], Mapping[str, int]]) -> PredictRequest:
    """`ranks_of` gives a signature's inputs, with the number of axes of each."""
    document = _document(body)
    signature = document.get("signature_name", "")
    if not isinstance(signature, str):
        raise UserError("The 'signature_name' key must be a string value.")
    signature = signature or DEFAULT_SIGNATURE
    ranks = ranks_of(signature)
    if "instances" in document and "inputs" in document:
        raise UserError("Expecting only one of 'inputs' or 'instances' keys to exist.")
    by_row = "instances" in document
    if by_row:
        columns = _columns_of_rows(document["instances"], list(ranks))
    elif "inputs" in document:
        columns = _named(document["inputs"], list(ranks))
    else:
        raise UserError("Missing 'inputs' or 'instances' key")
    inputs = {name: _strings(name, columns[name], rank) for name, rank in ranks.items()}
    return PredictRequest(signature, inputs, by_row)


def reply_json(outputs: Tensors, by_row: bool) -> str:
    """A signature's only output goes without its name."""
    columns = {name: values.tolist() for name, values in outputs.items()}
    content: Any = columns
    if len(columns) == 1:
        (content,) = columns.values()
    elif by_row:
        content = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    reply = {"predictions" if by_row else "outputs": content}
    return json.dumps(reply, ensure_ascii=False, default=lambda text: text.decode(errors="replace"))


def _document(body: bytes) -> dict[str, Any]:
    # Before parsing, since a body of tiny values takes many times its size.
    if sum(map(body.count, (b",", b"["))) > 32 * MOST_ITEMS:
        raise UserError(TOO_MANY)
    try:
        document = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UserError(f"JSON Parse error: {error}. Send JSON, or a form with a file 'picture'.") from error
    if not isinstance(document, dict):
        raise UserError("The JSON value is not an object with an 'inputs' or 'instances' key.")
    return document


def _columns_of_rows(rows: Any, names: list[str]) -> dict[str, Any]:
    if not isinstance(rows, list) or not rows:
        raise UserError("Expecting 'instances' to be a list with at least one value.")
    if not any(map(_has_names, rows)):
        return _named(rows, names)
    for place, row in enumerate(rows):
        if not _has_names(row) or set(row) != set(names):
            raise UserError(
                f"Failed to process element: {place} of 'instances' list. "
                f"Its keys must be equal to: {','.join(sorted(names))}"
            )
    return {name: [row[name] for row in rows] for name in names}


def _named(value: Any, names: list[str]) -> dict[str, Any]:
    """The columns by name. A signature's only input may come without its name."""
    if len(names) == 1 and not _has_names(value):
        return {names[0]: value}
    columns = value if _has_names(value) else {}
    missing = sorted(set(names) - set(columns))
    if missing:
        raise UserError(f"Missing named input: {', '.join(missing)}.")
    return columns


def _has_names(value: Any) -> bool:
    return isinstance(value, dict) and list(value) != ["b64"]


def _strings(name: str, value: Any, rank: int) -> np.ndarray:
    items, shape = [value], []
    for _ in range(rank):
        if not all(isinstance(item, list) and len(item) == len(items[0]) for item in items):
            form = "a list" if rank == 1 else "a list of equally long lists; pad them with empty strings"
            raise UserError(f"'{name}' must be {form}.")
        shape.append(len(items[0]) if items else 0)
        items = [part for item in items for part in item]
    if len(items) > MOST_ITEMS:
        raise UserError(TOO_MANY)
    return np.array([_bytes(name, item) for item in items], object).reshape(shape)


def _bytes(name: str, item: Any) -> bytes:
    if isinstance(item, str):
        if item and name in PICTURE_INPUTS:
            raise UserError(f"""An item of '{name}' is text. For pictures, wrap each as {{"b64": "..."}}.""")
        return item.encode(errors="replace")
    if not isinstance(item, dict) or _has_names(item) or not isinstance(item["b64"], str):
        raise UserError(f"""An item of '{name}' is not of expected type: a string, or {{"b64": "..."}}.""")
    digits = "".join(item["b64"].split()).rstrip("=")  # TF Serving allows line breaks, and no padding
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError as error:
        raise UserError(f"Unable to base64 decode an item of '{name}': {error}.") from error

"""A request's body: JSON or a form of pictures, plain or in gzip."""

import gzip
import io
import zlib

import numpy as np
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

from fewshot_tf.exporting.server_configs import MOST_ITEMS
from fewshot_tf.server.loaded_version import LoadedVersion
from fewshot_tf.server.rest_json import PredictRequest, read_request
from pipelines.errors import UserError


async def read_body(request: Request, version: LoadedVersion, megabytes: int) -> PredictRequest:
    """`megabytes` limits the body once it is inflated."""
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding in ("gzip", "x-gzip"):
        request = await _inflated_request(request, megabytes)
    elif encoding not in ("", "identity"):
        raise HTTPException(415, f"The body is encoded as '{encoding}'. Send it plain, or in gzip.")
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return await _read_form(request, version)
    return read_request(await _whole_body(request), version.input_ranks)


async def _read_form(request: Request, version: LoadedVersion) -> PredictRequest:
    async with request.form(max_files=MOST_ITEMS, max_fields=8) as form:
        files = [file for file in form.getlist("picture") if isinstance(file, UploadFile)]
        if not files:
            raise UserError("The form has no file called 'picture'. With curl, write -F picture=@new.jpg.")
        signature = str(form.get("signature_name") or version.picture_signature)
        if "pictures" not in version.input_ranks(signature):
            raise UserError(f"The signature '{signature}' takes more than pictures. Send it JSON.")
        pictures = [await file.read() for file in files]
    return PredictRequest(signature, {"pictures": np.array(pictures, object)}, by_row=True)


async def _whole_body(request: Request) -> bytes:
    """Not `request.body()`, which keeps a copy for as long as the request waits."""
    return b"".join([chunk async for chunk in request.stream()])


async def _inflated_request(request: Request, megabytes: int) -> Request:
    body = await run_in_threadpool(_inflated, await _whole_body(request), megabytes)

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return Request(request.scope, receive)


def _inflated(packed: bytes, megabytes: int) -> bytes:
    limit = megabytes * 10**6
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"The body is said to be gzip, but cannot be inflated: {error}.") from error
    if len(body) > limit:
        advice = "Send fewer or smaller pictures."
        raise HTTPException(413, f"Inflated, the request is over {megabytes} MB. {advice}")
    return body

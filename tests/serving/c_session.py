"""A SavedModel in TensorFlow's C++ loader, which is what TF Serving uses.

Run as a script, this file loads the model through the C API with the standard library alone, and
answers requests over a pipe. `CSession` is the other end of that pipe.
"""

import array
import ctypes
import importlib.util
import math
import pickle
import re
import subprocess
import sys
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

STRING, BOOL, STRING_BYTES = 7, 10, 24
ROOT = Path(__file__).parents[2]


def server_version():
    """That of the manual's image, and of the TensorFlow inside it."""
    return re.search(r"tensorflow/serving:([\d.]+)", (ROOT / "docs/serving.md").read_text())[1]


def server_library():
    """Its C library, if `.ci/server-loader` has fetched it."""
    return next(ROOT.glob(f".venv/server-loader-{server_version()}/libtensorflow_cc.*"), None)


class RequestFailed(Exception):
    pass


class CSession:
    def __init__(self, version):
        import pytest
        from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

        package = Path(importlib.util.find_spec("tensorflow").origin).parent
        library = server_library() or next(package.glob("libtensorflow_cc.*"), None)
        if not library:
            pytest.skip("this TensorFlow ships no C library")
        self.graph = SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs[0]
        command = [sys.executable, "-I", "-S", __file__, library, version]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.tensorflow = pickle.load(self.process.stdout)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def __call__(self, signature, **inputs):
        import numpy as np

        definition, feeds = self.graph.signature_def[signature], {}
        for name, values in inputs.items():
            values = np.array(values, object)
            texts = [value.encode() if isinstance(value, str) else value for value in values.flat]
            feeds[definition.inputs[name].name] = (values.shape, texts)
        pickle.dump((feeds, {key: info.name for key, info in definition.outputs.items()}), self.process.stdin)
        self.process.stdin.flush()
        reply = pickle.load(self.process.stdout)
        if isinstance(reply, str):
            raise RequestFailed(reply)
        return {name: np.array(values).reshape(shape) for name, (shape, values) in reply.items()}


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class Loaded:
    def __init__(self, library, version):
        self.library = ctypes.CDLL(library)
        self.status, self.graph, options = (
            self.c(f"New{kind}") for kind in ("Status", "Graph", "SessionOptions")
        )
        tags = (c_char_p * 1)(b"serve")
        self.session = self.c(
            "LoadSessionFromSavedModel",
            options,
            None,
            version.encode(),
            tags,
            1,
            self.graph,
            None,
            self.status,
        )
        assert not self.fault(), self.fault()

    def c(self, name, *arguments, returns=None):
        function = getattr(self.library, f"TF_{name}")
        function.restype = returns or c_void_p
        return function(*arguments) if returns else c_void_p(function(*arguments))

    def fault(self):
        return self.c("Message", self.status, returns=c_char_p).decode(errors="replace")

    def run(self, feeds, fetches):
        inputs = (c_void_p * len(feeds))(*(self.tensor(*feed) for feed in feeds.values()))
        results = (c_void_p * len(fetches))()
        ends = (self.ends(feeds), inputs, len(feeds), self.ends(fetches.values()), results, len(fetches))
        self.c("SessionRun", self.session, None, *ends, None, 0, None, self.status)
        return self.fault() or {
            name: self.read(c_void_p(r)) for name, r in zip(fetches, results, strict=True)
        }

    def ends(self, names):
        parts = [name.split(":") for name in names]
        found = (Output(self.c("GraphOperationByName", self.graph, op.encode()), int(n)) for op, n in parts)
        return byref((Output * len(parts))(*found))

    def tensor(self, shape, texts):
        size = c_size_t(STRING_BYTES * len(texts))
        tensor = self.c("AllocateTensor", STRING, (c_int64 * len(shape))(*shape), len(shape), size)
        for place, text in zip(self.strings(tensor, len(texts)), texts, strict=True):
            self.c("StringInit", place)
            self.c("StringCopy", place, text, c_size_t(len(text)))
        return tensor

    def strings(self, tensor, count):
        return [c_void_p(self.c("TensorData", tensor).value + STRING_BYTES * n) for n in range(count)]

    def read(self, tensor):
        shape = [
            self.c("Dim", tensor, n, returns=c_int64) for n in range(self.c("NumDims", tensor, returns=c_int))
        ]
        kind = self.c("TensorType", tensor, returns=c_int)
        if kind == STRING:
            return shape, [
                ctypes.string_at(
                    self.c("StringGetDataPointer", s), self.c("StringGetSize", s, returns=c_size_t)
                ).decode()
                for s in self.strings(tensor, math.prod(shape))
            ]
        content = ctypes.string_at(
            self.c("TensorData", tensor), self.c("TensorByteSize", tensor, returns=c_size_t)
        )
        return shape, list(map(bool, content)) if kind == BOOL else array.array("f", content).tolist()


if __name__ == "__main__":
    loaded = Loaded(*sys.argv[1:])
    pickle.dump(loaded.c("Version", returns=c_char_p).decode(), sys.stdout.buffer)
    sys.stdout.flush()
    while sys.stdin.buffer.peek(1):
        pickle.dump(loaded.run(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.flush()

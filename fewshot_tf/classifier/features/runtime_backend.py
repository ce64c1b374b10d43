"""An encoder's transformers, run by ONNX Runtime. TensorFlow is imported only to convert or export them."""

import contextlib
import functools
import hashlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fewshot_tf import backbones
from fewshot_tf.backbones.precision import has_gpu
from fewshot_tf.backbones.runtime.network import ROWS, RuntimeNetwork
from fewshot_tf.classifier.features.layout import FeatureLayout
from fewshot_tf.classifier.features.source import BackboneSource
from fewshot_tf.evaluation.feature_folder import FeatureFolder
from pipelines.errors import UserError
from pipelines.framing import UNMEASURED, Tones
from pipelines.progress import log
from pipelines.storage import cache_folder, replacing

if TYPE_CHECKING:
    from fewshot_tf.backbones.layer_statistics import LayerStatistics
    from fewshot_tf.classifier.features.keras_backend import KerasBackend
    from fewshot_tf.methods.model import FewShotModel

NETWORKS_KEPT = 8


class RuntimeBackend:
    """Runs a converted network. In float32, a GPU takes its Keras layer instead."""

    ending = ".runtime.safetensors"
    dtype = "float32"
    """Of what TensorFlow computes beside it, such as the text tower."""

    def __init__(self, network: RuntimeNetwork) -> None:
        self.network = network
        self.precision: str = network.description["precision"]
        self.cache = FeatureFolder(network.description["digest"])

    @classmethod
    def of(cls, source: BackboneSource) -> "RuntimeBackend":
        """From the cache of converted networks, or converted now."""
        folder, recipe = cache_folder("networks"), _recipe_digest(source)
        for file in folder.glob(f"{recipe}-*{cls.ending}"):
            with contextlib.suppress(OSError):  # it may have been deleted since
                content = file.read_bytes()
                if file.name == f"{recipe}-{_digest(content)}{cls.ending}":
                    return cls(RuntimeNetwork.from_bytes(content))

        from fewshot_tf.classifier.features.keras_backend import make_network

        log.info("Converting %s to %s for ONNX Runtime, once.", source.name, source.precision)
        backend = cls.of_layer(make_network(source), source.precision)
        content = backend.network.to_bytes()
        try:
            with replacing(folder / f"{recipe}-{_digest(content)}{cls.ending}") as partial:
                partial.write_bytes(content)
        except UserError:
            log.warning("%s cannot be written, so it will be converted again.", folder)
        _delete_older_networks(folder)
        return backend

    @classmethod
    def of_layer(cls, layer: "LayerStatistics", precision: str) -> "RuntimeBackend":
        from fewshot_tf.backbones.runtime.conversion import converted
        from fewshot_tf.classifier.features.keras_backend import layout_of

        layout, _ = layout_of(layer).stored()
        return cls(converted(layer, precision, notes={"layout": layout}))

    def layout(self) -> FeatureLayout:
        return FeatureLayout.from_stored(self.network.description["layout"], {})

    def embed(self, pixels: np.ndarray) -> np.ndarray:
        if self.precision == "int8":
            # Far finer than int8's own error, and a classifier can then store its examples in half the bytes.
            return self.network.rows(pixels).astype(np.float16).astype(np.float32)
        return self._in_keras.embed(pixels) if has_gpu() else self.network.rows(pixels)

    def places(self, pixels: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """As `KerasBackend.places`."""
        outputs = self.network.places(pixels)
        return outputs.pop(ROWS)[0], outputs

    def episode_model(self, tones: Tones) -> "FewShotModel":
        """It computes in float32. After int8, its kernels have their rounded values."""
        return self._in_keras.episode_model(tones)

    def stored(self) -> tuple[dict[str, Any], str, bytes]:
        """As `KerasBackend.stored`."""
        return self.network.description["layer"], self.ending, self.network.to_bytes()

    @functools.cached_property
    def _in_keras(self) -> "KerasBackend":
        from fewshot_tf.backbones.runtime.conversion import restore_weights
        from fewshot_tf.classifier.features.keras_backend import KerasBackend, network_from_config

        layer = network_from_config(self.network.description["layer"])
        restore_weights(layer, self.network)
        return KerasBackend(layer, "float32")


def _delete_older_networks(folder: Path) -> None:
    """Each choice of tiles has a file of its own, of 100 MB or more, which is quickly made again."""
    with contextlib.suppress(OSError):  # another process may be doing the same
        files = sorted(folder.glob(f"[!.]*{RuntimeBackend.ending}"), key=os.path.getmtime)
        for file in files[:-NETWORKS_KEPT]:
            file.unlink()


def _recipe_digest(source: BackboneSource) -> str:
    """Of all that decides the converted network: the settings, the weights' files, and our own code."""
    facts: list[Any] = [source._replace(typical_size=(0, 0), tones=UNMEASURED)]
    for tower in source.towers:
        assert tower.checkpoint
        weights = tower.checkpoint.weights().resolve()
        status = weights.stat()  # reading gigabytes for a digest would take as long as converting them
        facts.append((weights, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    code = [
        *sorted(Path(backbones.__file__).parent.rglob("*.py")),
        *sorted(Path(__file__).parent.glob("*.py")),
    ]
    return _digest(repr(facts).encode() + b"".join(file.read_bytes() for file in code))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]

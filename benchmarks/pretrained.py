"""The pretrained backbones against PyTorch: how closely they agree, and how fast they embed.

python -m benchmarks.pretrained PHOTOS [--reference FILE]

Needs torch and transformers, which the package itself never imports.
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from benchmarks.timing import median_seconds
from fewshot_tf.backbones.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN
from fewshot_tf.backbones.pretrained import dinov2, resnet18
from fewshot_tf.backbones.pretrained.hub import hub_weights
from fewshot_tf.classifier.encoder import Encoder
from fewshot_tf.classifier.source import choose_source
from pipelines.framing import Framing
from pipelines.pictures import read_picture
from pipelines.walk import picture_files

SIZES, PICTURES, ROUNDS, TORCH_BATCHES, REFERENCE_VALUES = (224, 336), 16, 3, (4, 16), 16
# timm's names for ResNet-18's tensors, to those of the same network in transformers.
RENAMES = [
    (r"^conv1", "embedder.embedder.convolution"),
    (r"^bn1", "embedder.embedder.normalization"),
    (r"^layer(\d)", lambda found: f"encoder.stages.{int(found[1]) - 1}.layers"),
    (r"conv(\d)", lambda found: f"layer.{int(found[1]) - 1}.convolution"),
    (r"bn(\d)", lambda found: f"layer.{int(found[1]) - 1}.normalization"),
    (r"downsample.0", "shortcut.convolution"),
    (r"downsample.1", "shortcut.normalization"),
]


def torch_model(name: str) -> torch.nn.Module:
    if name == "dinov2-small":
        return transformers.AutoModel.from_pretrained(dinov2.REPOSITORY, dtype=torch.float32).eval()
    config = transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    tensors = load_file(hub_weights(resnet18.REPOSITORY))
    for pattern, new in RENAMES:
        tensors = {re.sub(pattern, new, key): tensor for key, tensor in tensors.items()}  # type: ignore[call-overload]
    model = transformers.ResNetModel(config)
    model.load_state_dict({key: tensor for key, tensor in tensors.items() if not key.startswith("fc.")})
    return model.eval()


@torch.inference_mode()
def torch_embed(model: torch.nn.Module, pictures: np.ndarray, batch: int = 4) -> np.ndarray:
    inputs = (torch.tensor(pictures) / 255 - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_DEVIATION)
    parts = inputs.permute(0, 3, 1, 2).split(batch)  # channels last in memory, which is PyTorch's faster way
    return torch.cat([model(part).pooler_output.flatten(1) for part in parts]).numpy()


def compare(name: str, model: torch.nn.Module, files: list[Path], size: int) -> None:
    encoder = Encoder.of(choose_source(name, size=size))
    pictures = np.stack([read_picture(file, Framing(size)) for file in files])
    gap = np.abs(encoder.embed(pictures) - torch_embed(model, pictures)).max()
    seconds = median_seconds(
        {
            "ours": lambda: encoder.embed(pictures),
            **{str(n): lambda n=n: torch_embed(model, pictures, n) for n in TORCH_BATCHES},  # type: ignore[misc]
        },
        ROUNDS,
        warm_ups=1,
    )
    ours, theirs = PICTURES / seconds.pop("ours"), PICTURES / min(seconds.values())
    print(
        f"{name} at {size} px: largest difference {gap:.1e} on {len(files)} photos; {ours:.1f} pictures/s, "
        f"PyTorch {theirs:.1f} at its better batch size, ratio {ours / theirs:.2f}",
        flush=True,
    )


def reference(model: torch.nn.Module, size: int) -> list[float]:
    """PyTorch's first values for the pattern that tests/backbones/test_pretrained.py also draws."""
    pattern = (np.arange(size * size * 3).reshape(1, size, size, 3) ** 2 // 9973 % 256).astype(np.uint8)
    return [round(float(value), 6) for value in torch_embed(model, pattern)[0, :REFERENCE_VALUES]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--reference", type=Path, help="only write the values that the tests compare with")
    arguments = parser.parse_args()
    models = {name: torch_model(name) for name in ("dinov2-small", "resnet18")}
    if arguments.reference:
        values = {name: {size: reference(model, size) for size in SIZES} for name, model in models.items()}
        arguments.reference.write_text(json.dumps(values) + "\n")
        return
    files = picture_files(arguments.photos)
    for name, model in models.items():
        for size in SIZES:
            compare(name, model, files[:: len(files) // PICTURES][:PICTURES], size)


if __name__ == "__main__":
    main()

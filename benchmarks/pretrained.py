"""The pretrained backbones against `transformers` on PyTorch: how closely they agree, and how fast they are.

python -m benchmarks.pretrained PHOTOS [--models NAME,...] [--rounds N] [--names N]
python -m benchmarks.pretrained --reference tests/backbones/pretrained_in_pytorch.json

Needs torch and transformers, which the package itself never imports. Both sides get one thread, and the
processor's time is counted, so that a busy machine favours neither.
"""

import argparse
import copy
import json
import re
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import tokenizers
import torch
import transformers
from safetensors.torch import load_file

import fewshot_tf  # before TensorFlow, whose settings it makes

# isort: split
import tensorflow as tf

from fewshot_tf.backbones.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN
from fewshot_tf.backbones.precision import has_fast_bfloat16
from fewshot_tf.backbones.pretrained.architecture import reads_text
from fewshot_tf.backbones.pretrained.hub import Checkpoint, find_checkpoint, folder_checkpoint
from fewshot_tf.backbones.pretrained.text_tower import embed_texts, token_numbers
from fewshot_tf.backbones.pretrained.vit import pretrained_transformer
from fewshot_tf.classifier.features.names import PROMPT, words_in
from pipelines.framing import Framing, tiled_framing
from pipelines.pictures import read_picture
from pipelines.walk import picture_files
from tests import tiny_models

PICTURES, SIZE, REFERENCE_VALUES = 8, 224, 16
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


def torch_model(checkpoint: Checkpoint) -> Any:
    if checkpoint.config:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "config.json").write_text(json.dumps(checkpoint.config))
            Path(folder, "model.safetensors").symlink_to(checkpoint.weights())
            return transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).eval()
    config = transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    tensors = load_file(checkpoint.weights())
    for pattern, new in RENAMES:
        tensors = {re.sub(pattern, new, key): tensor for key, tensor in tensors.items()}  # type: ignore[call-overload]
    model = transformers.ResNetModel(config)
    model.load_state_dict({key: tensor for key, tensor in tensors.items() if not key.startswith("fc.")})
    return model.eval()


@torch.inference_mode()
def torch_embed(model: Any, pictures: np.ndarray, batch: int = PICTURES) -> np.ndarray:
    model = getattr(model, "vision_model", model)
    is_imagenets = model.config.model_type in ("dinov2", "resnet")
    mean, deviation = (IMAGENET_MEAN, IMAGENET_DEVIATION) if is_imagenets else (0.5, 0.5)
    inputs = (torch.tensor(pictures) / 255 - torch.tensor(mean)) / torch.tensor(deviation)
    resized = not is_imagenets and pictures.shape[1] != model.config.image_size
    options = {"interpolate_pos_encoding": True} if resized else {}
    outputs = [model(part, **options) for part in inputs.permute(0, 3, 1, 2).to(model.dtype).split(batch)]
    is_vit = model.config.model_type == "vit"  # whose pooler is not among the published weights
    rows = [part.last_hidden_state[:, 0] if is_vit else part.pooler_output.flatten(1) for part in outputs]
    return torch.cat(rows).float().numpy()


@torch.inference_mode()
def torch_texts(model: Any, numbers: np.ndarray) -> np.ndarray:
    vectors = model.text_model(torch.tensor(numbers)).pooler_output
    return (model.logit_scale.exp() * torch.nn.functional.normalize(vectors)).numpy()


def least_seconds(contestants: list[Callable[[], object]], rounds: int) -> np.ndarray:
    seconds = np.zeros((rounds, len(contestants)))
    for place in np.ndindex(*seconds.shape):
        start = time.process_time()
        contestants[place[1]]()
        seconds[place] = time.process_time() - start
    return seconds.min(axis=0)


def compare(name: str, pictures: np.ndarray, rounds: int) -> None:
    checkpoint = find_checkpoint(name)
    ours, theirs = pretrained_transformer(checkpoint), torch_model(checkpoint)
    if reads_text(checkpoint.config):
        tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.tokenizer().parent)
        texts = [text.lower() for text in tiny_models.TEXTS]
        numbers = np.array(tokenizer(texts, padding="max_length", max_length=64)["input_ids"])
        expected = torch_texts(theirs, numbers)
        gap = np.abs(embed_texts(checkpoint, texts) - expected).max() / np.linalg.norm(expected[0])
        print(f"{name}: largest difference in a text's unit vector {gap:.1e}")
        theirs = theirs.vision_model
    exact = torch_embed(theirs, pictures)
    for precision in ("float32", "bfloat16") if rounds and has_fast_bfloat16([]) else ("float32",):
        embed = tf.function(partial(ours.pooled_output, precision=precision), autograph=False)
        model = copy.deepcopy(theirs).to(getattr(torch, precision))
        line = f"{name}, {precision}: largest difference {np.abs(embed(pictures) - exact).max():.1e}"
        if rounds:
            in_torch = [partial(torch_embed, model, pictures, batch) for batch in (2, PICTURES)]
            rate, *others = PICTURES / least_seconds([partial(embed, pictures), *in_torch], rounds)
            line += f"; {rate:.2f} pictures/s, PyTorch {max(others):.2f}, ratio {rate / max(others):.2f}"
        print(line, flush=True)


def compare_names(root: Path, each: int) -> None:
    """From the classes' names alone, on the first pictures of each class folder."""
    folders = sorted(root.iterdir())
    files = [file for folder in folders for file in picture_files(folder)[:each]]
    classifier = fewshot_tf.Classifier.fit(names=[folder.name for folder in folders])
    checkpoint = find_checkpoint("siglip2-base")
    ours = classifier.predict_proba(files).argmax(axis=1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.tokenizer().parent)
    texts = [PROMPT.format(words_in(label)) for label in classifier.classes]
    numbers, model = (
        tokenizer(texts, padding="max_length", max_length=64)["input_ids"],
        torch_model(checkpoint),
    )
    pixels = np.stack([read_picture(file, tiled_framing(SIZE, (1, 1), None)) for file in files])
    theirs = (torch_embed(model, pixels) @ torch_texts(model, np.array(numbers)).T).argmax(axis=1)
    truth = [classifier.classes.index(file.parent.name) for file in files]
    print(f"right of {len(files)}: ours {sum(ours == truth)}, transformers {sum(theirs == truth)}")
    print(f"the same label: {sum(ours == theirs)}")


def reference() -> dict[str, Any]:
    """PyTorch's first values for the patterns and texts that the tests also make."""

    def first(rows: np.ndarray) -> list[float]:
        return [round(float(value), 6) for value in rows[:, :REFERENCE_VALUES].ravel()]

    def patterns(model: Any, *sides: int) -> dict[int, list[float]]:
        return {side: first(torch_embed(model, tiny_models.pattern(side))) for side in sides}

    values: dict[str, Any] = {
        "published": {
            name: patterns(torch_model(find_checkpoint(name)), 224, 336)
            for name in ("dinov2-small", "resnet18")
        },
        "tiny": {},
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name in tiny_models.CONFIGS:
            checkpoint = folder_checkpoint(tiny_models.save_tiny_model(name, Path(scratch, name)))
            model = torch_model(checkpoint)
            values["tiny"][name] = patterns(model, 32, 48)
            if reads_text(checkpoint.config):
                numbers = token_numbers(checkpoint, tiny_models.TEXTS, tiny_models.LENGTH)
                values["texts"] = first(torch_texts(model, numbers))
    return values


def earlier_tokenizer(file: str) -> SimpleNamespace:
    """transformers installs a `tokenizers` from before 1.0, which has no step of compiling."""
    return SimpleNamespace(compile=lambda: tokenizers.Tokenizer.from_file(file))


@mock.patch(
    "fewshot_tf.backbones.pretrained.text_tower.Tokenizer", SimpleNamespace(from_file=earlier_tokenizer)
)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="?")
    parser.add_argument("--models", default="siglip2-base,dinov2-small,dinov2-base")
    parser.add_argument("--rounds", type=int, default=2, help="0 only compares the answers")
    parser.add_argument("--reference", type=Path, help="only write the values that the tests compare with")
    parser.add_argument("--names", type=int, help="only compare classifying by names, on N pictures a class")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    if arguments.reference:
        arguments.reference.write_text(json.dumps(reference()) + "\n")
        return
    if arguments.names:
        compare_names(arguments.photos, arguments.names)
        return
    files = picture_files(arguments.photos)
    pictures = np.stack(
        [read_picture(file, Framing(SIZE)) for file in files[:: len(files) // PICTURES][:PICTURES]]
    )
    for name in arguments.models.split(","):
        compare(name, pictures, arguments.rounds)


if __name__ == "__main__":
    main()

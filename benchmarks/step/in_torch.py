"""The PyTorch contestants: `python -m benchmarks.step.in_torch WORKLOAD DATA KIND PRECISION`.

All of them read the same records as ours, a step ahead in a thread, so none pays for decoding JPEGs.
"""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.step.workloads import ENDLESS, MATMUL_SIDE, Turns, workload_config
from fewshot_tf.config.config import Config
from fewshot_tf.runs.folder import records_for
from fewshot_tf.training.samplers import make_samplers


def conv4(tuned: bool) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs in (3, 64, 64, 64):
        ending = [nn.MaxPool2d(2), nn.ReLU(inplace=True)] if tuned else [nn.ReLU(), nn.MaxPool2d(2)]
        layers += [nn.Conv2d(inputs, 64, 3, padding=1, bias=not tuned), nn.BatchNorm2d(64), *ending]
    return nn.Sequential(*layers, nn.MaxPool2d(5), nn.Flatten())


class Residual(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()

        def normed(channels: int, side: int = 3) -> list[nn.Module]:
            return [nn.Conv2d(channels, width, side, padding=side // 2, bias=False), nn.BatchNorm2d(width)]

        leak = nn.LeakyReLU(0.1, inplace=True)
        self.path = nn.Sequential(*normed(inputs), leak, *normed(width), leak, *normed(width))
        self.shortcut = nn.Sequential(*normed(inputs, 1))
        self.ending = nn.Sequential(nn.MaxPool2d(2), leak, nn.Dropout(0.1))

    def forward(self, maps: Tensor) -> Tensor:
        return self.ending(self.path(maps) + self.shortcut(maps))


def resnet12() -> nn.Module:
    blocks = [Residual(*widths) for widths in ((3, 64), (64, 160), (160, 320), (320, 640))]
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten())


class MelrLoss(nn.Module):
    """CEAM, CECR and the prototype loss, for a 1-shot pair of features `[2, support + queries, dim]`."""

    def __init__(self, dim: int, config: Config) -> None:
        super().__init__()
        self.config = config
        self.query, self.key, self.value = (nn.Linear(dim, dim, bias=False) for _ in range(3))
        self.output, self.norm = nn.Sequential(nn.Linear(dim, dim), nn.Dropout(0.5)), nn.LayerNorm(dim)

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        config, way = self.config, self.config.train_way
        features = features.view(2, -1, features.shape[-1])
        keys = features.flip(0)[:, :way]
        parts = self.query(features), self.key(keys), self.value(keys)
        adapted = self.norm(
            features + self.output(functional.scaled_dot_product_attention(*parts, dropout_p=0.1))
        )
        support, queries = adapted[:, :way], adapted[:, way:]
        logits = -torch.cdist(queries, support).square().flatten(0, 1) / config.temperature
        both = -torch.cdist(queries.flatten(0, 1), support).square() / config.consistency_temperature
        teacher = int((both.argmax(-1) == labels).sum(-1).argmax())
        consistency = functional.cross_entropy(both[1 - teacher], both[teacher].softmax(-1).detach())
        return functional.cross_entropy(logits, labels) + config.consistency_weight * consistency


class ClassifierLoss(nn.Linear):
    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(super().forward(features), labels)


def flipped(pictures: Tensor) -> Tensor:
    chosen = torch.rand(len(pictures)) < 0.5
    pictures[chosen] = pictures[chosen].flip(2)
    return pictures.permute(0, 3, 1, 2).float()


def cropped_and_jittered(pictures: Tensor) -> Tensor:
    count, maps = len(pictures), pictures.permute(0, 3, 1, 2).float()
    side, warp = (0.2 + 0.8 * torch.rand(count)).sqrt(), torch.zeros(count, 2, 3)
    warp[:, 0, 0], warp[:, 1, 1] = side * torch.randn(count).sign(), side
    warp[:, :, 2] = (1 - side[:, None]) * (2 * torch.rand(count, 2) - 1)
    maps = functional.grid_sample(
        maps, functional.affine_grid(warp, list(maps.shape), False), align_corners=False
    )
    brightness, contrast, saturation = 0.6 + 0.8 * torch.rand(3, count, 1, 1, 1)
    grey = maps.mean(1, keepdim=True)
    maps = torch.lerp(grey.mean((2, 3), keepdim=True), torch.lerp(grey, maps, saturation), contrast)
    return maps.mul_(brightness).clamp_(0, 255)


def loader(workload: str, config: Config) -> Callable[[int], tuple[Tensor, Tensor]]:
    records = records_for(config)
    sampler: Any = make_samplers(config, records).train
    training_pictures = records.pictures_in("train")

    def load(step: int) -> tuple[Tensor, Tensor]:
        if workload == "pretraining":
            numbers = np.random.default_rng(step).choice(training_pictures, config.pretrain_batch)
            labels, augment = records.labels[numbers] % 64, cropped_and_jittered
        else:
            draw = sampler.draw(step, 1)
            numbers, labels, augment = (
                np.concatenate([draw.support, draw.query], -1),
                draw.query_labels,
                flipped,
            )
        maps = augment(torch.from_numpy(records.read(numbers.ravel())))
        return maps.sub_(115).div_(58), torch.from_numpy(labels.ravel().astype(np.int64))

    return load


def train(workload: str, data: str, kind: str, precision: str) -> None:
    config, tuned = workload_config(workload, data), kind != "feat"
    layout = torch.channels_last if tuned else torch.contiguous_format
    backbone, dim = (resnet12(), 640) if workload == "resnet12" else (conv4(tuned), 64)
    backbone = backbone.to(memory_format=layout)
    loss = ClassifierLoss(dim, 64) if workload == "pretraining" else MelrLoss(dim, config)
    optimiser = torch.optim.SGD if workload == "resnet12" else torch.optim.Adam
    optimizer = optimiser([*backbone.parameters(), *loss.parameters()], 1e-4, fused=tuned)
    embed = torch.compile(backbone) if kind == "compiled" else backbone
    load, turns, reader = loader(workload, config), Turns(), ThreadPoolExecutor(1)
    coming = reader.submit(load, 0)
    for step in ENDLESS:
        (pictures, labels), coming = coming.result(), reader.submit(load, step + 1)
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
            features = embed(pictures.contiguous(memory_format=layout))
        optimizer.zero_grad()
        loss(features.float(), labels).backward()
        optimizer.step()
        turns()


def multiply(precision: str) -> None:
    matrix, turns = torch.randn(MATMUL_SIDE, MATMUL_SIDE, dtype=getattr(torch, precision)), Turns()
    while True:
        torch.mm(matrix, matrix)
        turns()


if __name__ == "__main__":
    multiply(sys.argv[4]) if sys.argv[3] == "matmul" else train(*sys.argv[1:])

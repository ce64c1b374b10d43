"""anomalib's PatchCore on a set in MVTec's layout, to put beside `benchmarks.inspection`.

python benchmarks/patchcore.py FOLDER [--backbone B]

It needs an environment with anomalib, and not this project. The settings are anomalib's defaults.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from anomalib.models import Patchcore
from PIL import Image
from scipy.stats import bootstrap, mannwhitneyu
from torchvision.transforms.v2.functional import pil_to_tensor

PATCHES_ACROSS = 32


def auroc(defects: np.ndarray, good: np.ndarray) -> float:
    return 100 * mannwhitneyu(defects, good).statistic / (len(defects) * len(good))


def hits(anomaly_map: np.ndarray, mask_file: Path) -> tuple[bool, bool]:
    """Whether the strongest place is on the mask, and whether a patch's square around it touches it."""
    mask = np.asarray(Image.open(mask_file).convert("L")) > 127
    place = (np.array(np.unravel_index(anomaly_map.argmax(), anomaly_map.shape)) + 0.5) / anomaly_map.shape
    offsets = np.abs((np.argwhere(mask) + 0.5) / mask.shape - place).max(axis=1)
    row, column = (place * mask.shape).astype(int)
    return mask[row, column], bool((offsets <= 0.5 / PATCHES_ACROSS).any())


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backbone", default="wide_resnet50_2")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    patchcore = Patchcore(backbone=arguments.backbone)

    def batch_of(file: Path) -> torch.Tensor:
        pixels = pil_to_tensor(Image.open(file).convert("RGB"))
        return patchcore.pre_processor.transform(pixels[None] / 255)

    patchcore.model.train()
    for file in sorted(arguments.folder.glob("train/good/*")):
        patchcore.model(batch_of(file))
    patchcore.model.subsample_embedding(patchcore.coreset_sampling_ratio)
    patchcore.model.eval()

    good, defects, places = [], [], []
    for file in sorted(arguments.folder.glob("test/*/*")):
        answer = patchcore.model(batch_of(file))
        if file.parent.name == "good":
            good.append(answer.pred_score.item())
            continue
        defects.append(answer.pred_score.item())
        (mask_file,) = arguments.folder.glob(f"ground_truth/{file.parent.name}/{file.stem}*")
        places.append(hits(answer.anomaly_map.squeeze().numpy(), mask_file))
    scores = np.array(defects), np.array(good)
    low, high = bootstrap(scores, auroc, n_resamples=2000, rng=0).confidence_interval
    caught = 100 * np.mean(scores[0] > np.quantile(good, 0.95, method="higher"))
    exactly, nearly = 100 * np.mean(places, axis=0)
    print(
        f"{len(good)} good, {len(defects)} defects; AUROC {auroc(*scores):.1f} ({low:.1f} to {high:.1f}); "
        f"caught at 5%: {caught:.1f}; place on the defect {exactly:.0f}, its patch {nearly:.0f}"
    )


if __name__ == "__main__":
    main()

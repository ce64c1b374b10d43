"""Inspection on a set in MVTec's layout: with good examples alone, and with two examples of each defect.

python -m benchmarks.inspection FOLDER [--draws N] [--precision P]
"""

import argparse
import copy
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from fewshot_tf.classifier import Classifier, list_examples, picture_inputs, score_pictures
from pipelines.sources.labelled import read_labels

EXAMPLES_OF_A_KIND = 2
PATCHES_ACROSS = 32


def on_the_defect(classifier: Classifier, masks: dict[str, str]) -> tuple[float, float]:
    """How often the strongest place is on the mask, and how often a patch's square around it touches it."""
    hits = []
    answers = classifier.answers(picture_inputs(list(masks)), maps=True)
    for mask_file, answer in zip(masks.values(), answers, strict=True):
        assert answer.place_map
        mask = np.asarray(Image.open(mask_file).convert("L")) > 127
        places = (np.argwhere(mask) + 0.5) / mask.shape
        offsets = np.abs(places - (answer.place_map.y, answer.place_map.x)).max(axis=1)
        row, column = int(answer.place_map.y * mask.shape[0]), int(answer.place_map.x * mask.shape[1])
        hits.append((mask[row, column], (offsets <= 0.5 / PATCHES_ACROSS).any()))
    exactly, nearly = 100 * np.mean(hits, axis=0)
    return exactly, nearly


def report(title: str, classifier: Classifier, tests: list, masks: dict[str, str]) -> None:
    figures = score_pictures(classifier, tests).summary()
    assert figures
    tested = {labelled.picture.name for labelled in tests}
    exactly, nearly = on_the_defect(
        classifier, {path: mask for path, mask in masks.items() if path in tested}
    )
    print(
        f"{title}: {figures['good']} good, {figures['defects']} defects; AUROC {figures['auroc']} "
        f"{figures['auroc_interval']}; caught {figures['caught']} {figures['caught_interval']} with "
        f"{figures['false_alarms']} {figures['false_alarms_interval']} false alarms; caught at 5%: "
        f"{figures['caught_at']['5']}; place on the defect {exactly:.0f}, its patch {nearly:.0f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    masks = {str(file.path): str(file.mask) for file in read_labels(arguments.folder) if file.mask}
    tests = [labelled for labelled in list_examples(arguments.folder, None) if labelled.split == "test"]
    good_alone = Classifier.fit(arguments.folder / "train" / "good", precision=arguments.precision)
    report("good examples alone", good_alone, tests, masks)

    by_kind = defaultdict(list)
    for labelled in tests:
        if labelled.label != "good":
            by_kind[labelled.label].append(labelled.picture.name)
    for draw in range(arguments.draws):
        random = np.random.default_rng(draw)
        shown = {
            kind: random.choice(paths, EXAMPLES_OF_A_KIND, replace=False).tolist()
            for kind, paths in by_kind.items()
        }
        rest = [labelled for labelled in tests if labelled.picture.name not in shown.get(labelled.label, ())]
        taught = copy.copy(good_alone).add(shown)
        report(f"draw {draw}, without its defects", good_alone, rest, masks)
        report(f"draw {draw}, with them", taught, rest, masks)


if __name__ == "__main__":
    main()

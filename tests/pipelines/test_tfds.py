import os

import numpy as np
import pytest

from pipelines.errors import UserError
from pipelines.framing import Framing
from pipelines.preparation import open_records
from pipelines.sources.class_splits import StandardSplit

os.environ.setdefault("NO_GCE_CHECK", "true")
tfds = pytest.importorskip("tensorflow_datasets")
SMALL = Framing(8)


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Build a set in a private TFDS folder, from lists of examples by split."""
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))
    monkeypatch.setattr(tfds, "builder", lambda *_, **__: pytest.fail("this would download"))

    def build(set_name, features, splits, supervised_keys=None, **options):
        class Local(tfds.core.GeneratorBasedBuilder, skip_registration=True):
            name, VERSION = set_name, tfds.core.Version("9.0.0")

            def _info(self):
                columns = tfds.features.FeaturesDict(features)
                return tfds.core.DatasetInfo(builder=self, features=columns, supervised_keys=supervised_keys)

            def _split_generators(self, _):
                return {split: self._generate_examples(examples) for split, examples in splits.items()}

            def _generate_examples(self, examples):
                yield from enumerate(examples)

        builder = Local(data_dir=tmp_path, **options)
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        return builder.data_dir

    return build


def grey(value, channels=3):
    return np.full((8, 8, channels), value, np.uint8)


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_a_local_set_by_name_and_by_folder(build, file_format):
    names = [f"{number:03d}" for number in range(15)]
    features = {
        "scan": tfds.features.Image(shape=(None, None, 1)),
        "kind": tfds.features.ClassLabel(names=names),
    }
    examples = [{"scan": grey(number, 1), "kind": number} for number in range(15)]
    withheld = [{"scan": grey(99, 1), "kind": -1}]
    splits = {"train": examples, "validation": examples, "test": withheld, "extra": examples}
    folder = build("scans", features, splits, file_format=file_format)
    records = open_records("tfds:scans", SMALL)
    assert records.class_counts.tolist() == [2] * 15
    assert records.read(records.class_starts)[:, 0, 0, 2].tolist() == list(map(int, records.class_names))
    assert "more than one split" in records.notes[0]
    assert "extra" in records.notes[1]
    assert open_records(f"tfds:{folder}", SMALL).digest == records.digest


def test_wrong_and_damaged_sets_get_a_message(build, tmp_path):
    build(
        "captions",
        {"image": tfds.features.Image(), "text": tfds.features.Text()},
        {"train": [{"image": grey(0), "text": "a"}]},
    )
    with pytest.raises(UserError, match="one picture and one class label"):
        open_records("tfds:captions")
    with pytest.raises(UserError, match="Did you mean 'cifar100'"):
        open_records("tfds:cifar1000")
    features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(num_classes=2)}
    build("cut", features, {"train": [{"image": grey(0), "label": 0}]})
    os.truncate(next(tmp_path.glob("cut/*/*.tfrecord*")), 30)
    with pytest.raises(UserError, match=r"cut/9\.0\.0 is missing or damaged"):
        open_records("tfds:cut")


def test_cifarfs_from_tfds(build):
    split_of = StandardSplit("cifarfs").split_of
    names = sorted(split_of)
    features = {
        "image": tfds.features.Image(),
        "label": tfds.features.ClassLabel(names=names),
        "coarse_label": tfds.features.ClassLabel(num_classes=20),
    }
    examples = [{"image": grey(number), "label": number, "coarse_label": 0} for number in range(100)]
    build("cifar100", features, {"train": examples, "test": examples}, ("image", "label"))
    records = open_records("cifarfs:tfds", SMALL)
    assert dict(zip(records.class_names, records.class_splits, strict=True)) == split_of
    assert [
        names[value] for value in records.read(records.class_starts + 1)[:, 0, 0, 0]
    ] == records.class_names


def test_omniglot_from_tfds(build):
    characters = list(StandardSplit("omniglot").split_of)
    names = [f"{name[:-12]}_{int(name[-2:]) - 1}" for name in characters]
    features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(names=names)}
    examples = [{"image": grey(number % 256), "label": number} for number in range(len(names))]
    build("omniglot", features, {"train": examples[:964], "test": examples[964:], "small1": examples[:9]})
    records = open_records("omniglot:tfds", SMALL)
    assert len(records) == len(records.class_names) == 4 * 1623
    number = characters.index("Gurmukhi/character42")
    assert records.read(records.pictures_in("test")[0])[0, 0, 0] == number % 256


def test_our_records_are_readable_through_tfds(tmp_path, put_pictures):
    labels = ["007", "Größe", "a", "a ", "fruit/orange", "juice/orange"]
    root = put_pictures(tmp_path, [f"{label}/{number}.png" for label in labels for number in range(20)])
    records = open_records(str(root), SMALL)
    builder = tfds.builder_from_directory(records.folder)
    assert [name.strip('"') for name in builder.info.features["label"].names] == records.class_names
    for split in ("train", "val", "test"):
        examples = list(builder.as_dataset(split).as_numpy_iterator())
        numbers = np.array([records.names.index(example["name"].decode()) for example in examples])
        assert sorted(numbers) == records.pictures_in(split).tolist()
        assert [example["label"] for example in examples] == records.labels[numbers].tolist()
        assert np.array_equal([example["image"] for example in examples], records.read(numbers))
    assert sorted(open_records(f"tfds:{records.folder}", SMALL).hashes) == sorted(records.hashes)

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from pipelines import preparation, workers
from pipelines.errors import UserError
from pipelines.framing import Framing
from pipelines.preparation import open_records, prepare_records
from pipelines.records import Records
from pipelines.sources import DataSpec

SMALL = Framing(8)


def prepared(data, out=None, **options):
    return prepare_records(DataSpec.parse(str(data)), SMALL, out=out, **options)


def assert_holds_its_files(records, root):
    for number, name in enumerate(records.names):
        assert name.startswith(f"{records.class_names[records.labels[number]]}/")
        with Image.open(root / name) as picture:
            assert np.array_equal(records.read(np.array(number)), np.asarray(picture))


def test_records_hold_each_file_under_its_class(tmp_path, put_pictures):
    root = put_pictures(tmp_path, [f"c{c}/{n}.png" for c in range(5) for n in range(20 + c)])
    records = prepared(root)
    assert len(records) == 110
    assert len(records.manifest["shards"]) > 3
    assert_holds_its_files(records, root)


def test_the_digest_follows_content_not_place_time_cores_or_listing(photos, tmp_path, monkeypatch):
    digest = prepared(photos).digest
    moved = shutil.copytree(photos, tmp_path / "moved", copy_function=shutil.copyfile)
    rows = [f"moved/{file.parent.name}/{file.name},{file.parent.name}\n" for file in moved.glob("*/*")]
    (tmp_path / "labels.csv").write_text("".join(rows))
    monkeypatch.setattr(workers, "usable_cores", lambda: 1)
    assert prepared(moved).digest == prepared(tmp_path / "labels.csv").digest == digest
    assert prepared(photos, split_seed=1).digest != digest


def test_unchanged_data_is_not_read_again(photos, monkeypatch):
    first = prepared(photos)
    monkeypatch.delattr(preparation, "write_records")
    assert prepared(photos).folder == first.folder


@pytest.mark.parametrize(
    "change",
    [
        lambda root: Image.new("RGB", (8, 8)).save(root / "c00/0.png"),
        lambda root: Image.new("RGB", (8, 8)).save(root / "c00/new.png"),
        lambda root: (root / "c00/0.png").unlink(),
        lambda root: (root / "c00/0.png").rename(root / "c01/9.png"),
    ],
)
def test_changed_data_is_prepared_again_and_readers_of_the_old_are_told(photos, change):
    old = prepared(photos)
    change(photos)
    assert_holds_its_files(prepared(photos), photos)
    with pytest.raises(UserError, match="changed while in use"):
        old.read(np.arange(len(old)))


def test_unreadable_files_are_all_named_and_can_be_skipped(photos, tmp_path):
    broken = [photos / f"c{c:02d}/bad.jpg" for c in range(12)] + list((photos / "c03").iterdir())
    for file in broken:
        file.write_text("<html>")
    (photos / "c14/gone.jpg").symlink_to("nowhere")
    with pytest.raises(UserError, match="skip_unreadable=True") as refusal:
        prepared(photos, tmp_path / "out")
    assert all(str(file) in str(refusal.value) for file in [*broken, photos / "c14/gone.jpg"])
    assert os.listdir(tmp_path) == ["photos"]
    records = prepared(photos, tmp_path / "out", skip_unreadable=True)
    assert (len(records), len(records.class_names), len(records.manifest["skipped"])) == (42, 14, 16)
    assert "no readable picture: c03" in records.notes[-1]
    assert_holds_its_files(records, photos)


def test_prepared_records_are_data_wherever_they_move(photos, tmp_path):
    digest = prepared(photos, tmp_path / "out").digest
    shutil.rmtree(photos)
    moved = str((tmp_path / "out").rename(tmp_path / "moved"))
    spec = DataSpec.parse(moved)
    assert (spec.framing, spec.benchmark, open_records(moved).digest) == (SMALL, "custom", digest)
    with pytest.raises(UserError, match=r"holds pictures of 8 px .* but 84 px"):
        open_records(moved, Framing(84))


def test_nothing_of_the_users_is_written_to_or_replaced(photos, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="inside the data"):
        prepared(photos, photos / "records")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/manifest.json").write_text("mine")
    prepared(photos, tmp_path / "out")
    (tmp_path / "out/notes.txt").write_text("mine")
    for kept in (tmp_path / "site/manifest.json", tmp_path / "out/notes.txt"):
        with pytest.raises(UserError, match=f"other files .{kept.name}"):
            prepared(photos, kept.parent, split_seed=1)
        assert kept.read_text() == "mine"
    monkeypatch.setenv("FEWSHOT_TF_CACHE", str(photos / "cache"))
    for out in (None, tmp_path / "fresh"):
        with pytest.raises(UserError, match="FEWSHOT_TF_CACHE"):
            prepared(photos, out)
    assert len(os.listdir(photos)) == 15


def test_sizes_past_the_limit_or_the_disk_are_refused_at_once(photos, monkeypatch):
    with pytest.raises(UserError, match="up to 1024 px"):
        open_records(str(photos), Framing(8400))
    usage = shutil.disk_usage(photos)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match="GB free"):
        prepared(photos)


def test_a_flipped_bit_in_a_shard_is_named_when_it_is_read(photos):
    records = prepared(photos)
    shard = records.folder / records.manifest["shards"][1]
    content = bytearray(shard.read_bytes())
    content[100] ^= 1
    shard.write_bytes(content)
    with pytest.raises(UserError, match=f"{shard.name} is damaged"):
        records.read(np.arange(len(records)))


@pytest.mark.parametrize("name", ["manifest.json", "index.npy", "pictures-val.tfrecord-00000-of-00001"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 200)])
def test_cut_or_missing_files_are_named_on_opening_and_the_cache_mends_itself(photos, name, damage):
    folder = prepared(photos).folder
    damage(folder / name)
    with pytest.raises(UserError, match=name):
        open_records(str(folder))
    assert_holds_its_files(prepared(photos), photos)


def test_a_newer_format_is_refused_and_kept(photos, tmp_path):
    records = prepared(photos, tmp_path / "out")
    (records.folder / "manifest.json").write_text(json.dumps({**records.manifest, "format": 99}))
    for use in (lambda: Records(records.folder), lambda: prepared(photos, records.folder)):
        with pytest.raises(UserError, match="Upgrade"):
            use()


def test_opening_tells_of_the_division_and_of_pictures_in_two_splits(photos, caplog):
    for folder in photos.iterdir():
        Image.new("RGB", (8, 8)).save(folder / "placeholder.png")
    open_records(str(photos), SMALL)
    assert "5 train, 5 val, 5 test" in caplog.text
    assert "in more than one split" in caplog.text

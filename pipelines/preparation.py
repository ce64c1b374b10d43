"""Turning a source into records, once."""

import glob
import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from pipelines.duplicates import find_duplicates
from pipelines.errors import UserError
from pipelines.framing import Framing, Tones
from pipelines.outputs import check_folder
from pipelines.progress import log
from pipelines.records import Records, files_of_records, holds_records
from pipelines.sources import DataSpec
from pipelines.storage import PARTIAL_PREFIX, cache_folder, replacing
from pipelines.writing import write_records

# Raised whenever the same files would give other records, so that older ones are made again.
PREPARATION_VERSION = 2
LARGEST_SIZE = 1024


def open_records(
    data: str,
    framing: Framing | None = None,
    *,
    split_seed: int = 0,
    skip_unreadable: bool = False,
    uncropped: bool = False,
) -> Records:
    """The records of `data`, prepared now if they are missing or stale.

    `uncropped` also keeps the training pictures whole, for the augmentation "paper".
    """
    spec = DataSpec.parse(data)
    records = prepare_records(
        spec, framing, split_seed=split_seed, skip_unreadable=skip_unreadable, uncropped=uncropped
    )
    could_be_larger = not (records.manifest.get("uncropped") or records.manifest.get("small_side"))
    if uncropped and spec.kind == "records" and could_be_larger:
        log.warning(
            "%s holds no uncropped pictures, so the crops come from the framed ones. If the originals are "
            "larger, give them as the data, or prepare them again uncropped.",
            records.folder,
        )
    for note in records.notes:
        log.warning("%s", note)
    leaks = find_duplicates(records).across_splits if records.benchmark == "custom" else []
    if leaks:
        log.warning(
            "Some pictures (%d) are in more than one split, which flatters the results. See 'prepare'.",
            len(leaks),
        )
    return records


def prepare_records(
    spec: DataSpec,
    framing: Framing | None = None,
    *,
    out: Path | None = None,
    split_seed: int = 0,
    skip_unreadable: bool = False,
    uncropped: bool = False,
) -> Records:
    """Records in `out`, or else in the cache. Those already there are kept if the source is unchanged."""
    framing = framing or spec.framing
    if spec.kind == "records":
        return _prepared_earlier(Path(spec.location), framing, split_seed, out)
    if not 1 <= framing.size <= LARGEST_SIZE:
        raise UserError(
            f"Records hold pictures of up to {LARGEST_SIZE} px, not {framing.size}. Change `size`."
        )
    split_seed = split_seed if spec.benchmark == "custom" else 0
    if spec.benchmark != "custom":  # the papers' loaders know no colour profiles
        framing = framing.with_tones(Tones(plain=True))
    settings = _key(PREPARATION_VERSION, str(spec), framing.size, float(framing.crop), split_seed)
    if not framing.tones.plain:
        settings = _key(settings, framing.tones.value_range)
    if uncropped:
        settings = _key(settings, "uncropped")
    folder = (out or cache_folder("records") / f"{spec.benchmark}-{framing.size}px-{settings}").resolve()
    cache = cache_folder("records")
    if spec.contains(cache):
        raise UserError(f"{cache} lies inside the data, which is never written to. Move FEWSHOT_TF_CACHE.")
    if spec.contains(folder):
        raise UserError(f"{folder} lies inside the data, which is never written to. Choose another `out`.")
    source = spec.read(split_seed)
    fingerprint = _key(settings, source.fingerprint())
    with _locked(folder):
        records = _still_valid(folder, spec, fingerprint, is_cache=not out)
        if records:
            return records
        if out:
            if folder == Path.cwd():
                raise UserError(f"{folder} is the working folder. Give `out` the name of a new folder.")
            check_folder(folder, written=files_of_records(folder), overwrite=None, is_replaced_whole=True)
        for leftover in folder.parent.glob(f"{PARTIAL_PREFIX}{'?' * 8}-{glob.escape(folder.name)}"):
            shutil.rmtree(leftover, ignore_errors=True)
        origin = {"benchmark": spec.benchmark, "split_seed": split_seed, "fingerprint": fingerprint}
        with replacing(folder) as partial:
            partial.mkdir()
            spool = partial / "spool"
            write_records(partial, source.unpacked(spool), framing, skip_unreadable, origin, uncropped)
            spool.unlink(missing_ok=True)
        return Records(folder)


def _prepared_earlier(folder: Path, framing: Framing, split_seed: int, out: Path | None) -> Records:
    if out and out.resolve() != folder:
        raise UserError(f"{folder} holds records already. Leave out `out`, and copy the folder to move them.")
    records = Records(folder)
    if records.framing != framing.with_tones(records.framing.tones):
        held, wanted = (
            f"{each.size} px (from {each.crop:.0%} of the short side)" for each in (records.framing, framing)
        )
        raise UserError(
            f"{folder} holds pictures of {held}, but {wanted} is needed. "
            f"Give the original pictures as the data, or prepare them again with `size={framing.size}`."
        )
    if framing.tones.value_range not in (None, records.framing.tones.value_range):
        log.warning(
            "%s keeps the range of values that it was prepared with, which is not the model's. "
            "Give the original pictures to have them read as the model reads them.",
            folder,
        )
    if split_seed not in (0, records.manifest.get("split_seed", 0)):
        log.warning(
            "`split_seed` has no effect: the classes of %s were divided when it was prepared.", folder
        )
    return records


def _still_valid(folder: Path, spec: DataSpec, fingerprint: str, is_cache: bool) -> Records | None:
    if not holds_records(folder):
        return None
    try:
        records = Records(folder)
    except UserError as error:
        if not is_cache:
            raise
        log.warning("%s Doing that now.", error)
        return None
    if records.manifest["fingerprint"] != fingerprint:
        log.info("The records in %s no longer match %s; preparing them again.", folder, spec)
        return None
    return records


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The lock lies in the cache, so that nothing is left beside a folder of the user's."""
    lock = FileLock(cache_folder("locks") / f"{_key(str(folder))}.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another process that is preparing %s.", folder)
        lock.acquire()
    except OSError as error:
        raise UserError(
            f"The cache {cache_folder('')} cannot be written ({error.strerror}). "
            "Set FEWSHOT_TF_CACHE to another folder."
        ) from error
    try:
        yield
    finally:
        lock.release()


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

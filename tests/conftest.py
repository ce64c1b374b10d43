import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWSHOT_TF_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The path of a file in the optional `shared` folder beside the checkout; skips without it."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"needs ../shared/{name}, which is not part of the project")
        return SHARED / name

    return find


@pytest.fixture(scope="session")
def unpacked(shared, tmp_path_factory):
    """A data set of the shared folder, unpacked once."""
    folder = tmp_path_factory.mktemp("unpacked")

    def unpack(name):
        if not (folder / name).exists():
            with tarfile.open(shared(f"data/{name}.tar.xz")) as archive:
                archive.extractall(folder, filter="data")
        return folder / name

    return unpack


@pytest.fixture(scope="session")
def demo_records(private_cache):
    from pipelines.preparation import open_records

    return open_records("demo")


@pytest.fixture(scope="session")
def in_new_process():
    """Run `python -m fewshot_tf.VERB ...` as a user would."""

    def run(verb, *arguments, **options):
        command = [sys.executable, "-m", f"fewshot_tf.{verb}", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from filelock import FileLock

from fewshot_tf import UserError  # before TensorFlow, so that tests compute as the commands do
from tests.economy import empty_exports, small_centre_sample

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The tensors are tiny and each core has a worker, so more threads would only wait for each other.
for _threads in ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(_threads, "1")

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)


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


@pytest.fixture(scope="session")
def tiny_flags():
    """Flags that make a demo run last a few seconds."""
    budget = "--pretrain-steps 6 --pretrain-batch 32 --steps 6 --validate-every 3 --precision float32"
    return f"{budget} --train-way 5 --query 4 --episodes 40 --validation-episodes 10".split()


@pytest.fixture(scope="module")
def economy():
    """For modules that train: a smaller sample for the centre, and no SavedModels."""
    with small_centre_sample(), empty_exports():
        yield


@pytest.fixture(scope="session")
def tiny_run(private_cache, tiny_flags, tmp_path_factory):
    """The folder of a finished MELR run, which all workers share. Copy it before changing it."""
    from fewshot_tf.exporting.saved_model import write_saved_model
    from fewshot_tf.train import main

    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "runs" / "melr"
    with FileLock(folder.with_suffix(".lock")), small_centre_sample(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("fewshot_tf.training.testing.write_saved_model", write_saved_model)
        assert (folder / "results.json").exists() or main([*tiny_flags, "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def frozen_run(tiny_run, tmp_path_factory):
    """Train a named run on `tiny_run`'s frozen backbone, once. Its `saved_model` is empty."""
    from fewshot_tf import make_config, train_run

    folder = tmp_path_factory.mktemp("frozen")
    base = {"init": tiny_run, "freeze_backbone": True, "query": 4, "episodes": 40, "validation_episodes": 10}

    def train(name, **settings):
        if not (folder / name).exists():
            with small_centre_sample(), empty_exports():
                train_run(make_config(**base | settings), folder / name)
        return folder / name

    return train


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """Class folders of four blotchy pictures, which any backbone tells apart. One name is a formula."""
    from tests.synthetic import blotches

    folder = tmp_path_factory.mktemp("colours")
    for name, colour in {"=best": "red", "<b>007": "green", "unknown": "blue"}.items():
        (folder / name).mkdir()
        for number in range(4):
            blotches(colour, number).save(folder / name / f"{number}.png")
    return folder


@pytest.fixture(scope="session")
def fitted(colours, tiny_run, tmp_path_factory):
    """The folder of a classifier of `colours`, on `tiny_run`'s backbone and attention block."""
    from fewshot_tf import Classifier

    folder = tmp_path_factory.mktemp("fitted")
    Classifier.fit(colours, backbone=tiny_run).save(folder)
    return folder


@pytest.fixture(scope="session")
def hub_file():
    """A pretrained backbone's weights; skips where they are neither cached nor within reach."""
    from fewshot_tf.backbones.pretrained.hub import find_checkpoint

    def find(name):
        try:
            return find_checkpoint(name).weights()
        except UserError:
            pytest.skip(f"needs the weights of {name} from the model hub")

    return find


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a tiny random "dinov2", "dinov2-swiglu", "siglip" or "vit", which reads 32 px."""
    from tests.tiny_models import save_tiny_model

    root = tmp_path_factory.mktemp("tiny-models")
    return lambda name: root / name if (root / name).exists() else save_tiny_model(name, root / name)


@pytest.fixture
def in_chromium(tmp_path):
    """The document of a page, after the browser has run it."""
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    command = [browser, *BROWSER_FLAGS.split(), f"--user-data-dir={tmp_path / 'browser'}"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    return lambda page: subprocess.check_output([*command, page.as_uri()], text=True, timeout=120)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command that must succeed, in the test's own folder, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, *arguments):
        capsys.readouterr()
        assert command.main([*map(str, arguments)]) == 0
        return capsys.readouterr()

    return run


@pytest.fixture
def refusal(capsys):
    """Run a command that must fail as a user's mistake, and return its one message."""

    def run(command, *arguments):
        capsys.readouterr()
        assert command.main([*map(str, arguments)]) == 2
        out, err = capsys.readouterr()
        assert not out and "Traceback" not in err and err.count("error: ") == 1
        return err[err.index("error: ") :]

    return run

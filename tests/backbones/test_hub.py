"""Finding a model's files, with the hub's client replaced. Nothing here needs TensorFlow."""

import errno
import json
import shutil
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import errors

from fewshot_tf import UserError
from fewshot_tf.backbones import PRETRAINED
from fewshot_tf.backbones.pretrained.hub import find_checkpoint, folder_checkpoint


def answer(kind, status):
    return kind("refused", response=SimpleNamespace(status_code=status, headers={}, request=None))


def not_cached_because(cause):
    error = errors.LocalEntryNotFoundError("not in the cache")
    error.__cause__ = cause
    return error


@pytest.fixture
def hub(monkeypatch):
    """Make the hub serve a folder's files, or fail with an error."""

    def serve(folder=None, error=None):
        def download(repo_id, filename, revision):
            if folder and (folder / filename).exists():
                return str(folder / filename)
            raise error or answer(errors.RemoteEntryNotFoundError, 404)

        monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda **_: None)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)

    return serve


@pytest.fixture
def model(tiny_model, tmp_path):
    return shutil.copytree(tiny_model("dinov2"), tmp_path / "model")


ADVICE = {
    "Accept its terms": [answer(errors.GatedRepoError, 403)],
    "Check the name": [answer(errors.RepositoryNotFoundError, 401)],
    "no revision": [answer(errors.RevisionNotFoundError, 404)],
    "is full": [OSError(errno.ENOSPC, "Full"), RuntimeError("IO Error: No space left on device")],
    "cannot be written": [PermissionError(errno.EACCES, "Permission denied")],
    "status 503": [not_cached_because(answer(errors.HfHubHTTPError, 503))],
    "HF_HUB_OFFLINE": [not_cached_because(errors.OfflineModeIsEnabled())],
    "Check the network": [not_cached_because(ConnectionError()), TimeoutError()],
}


@pytest.mark.parametrize(("advice", "error"), [(text, error) for text in ADVICE for error in ADVICE[text]])
def test_each_failure_gets_its_own_advice_and_no_other(advice, error, hub):
    hub(error=error)
    with pytest.raises(UserError) as refusal:
        find_checkpoint("someone/model")
    assert [text for text in ADVICE if text in str(refusal.value)] == [advice]


def test_without_a_network_the_message_says_how_to_supply_the_pinned_file(hub, caplog):
    hub(error=ConnectionError())
    address = f"dinov2-small/resolve/{PRETRAINED['dinov2-small'].revision}/model.safetensors"
    with caplog.at_level("INFO"), pytest.raises(UserError, match=f"{address}.*`init=FOLDER`"):
        find_checkpoint("facebook/dinov2-small").weights()
    assert "88 MB" in caplog.text


@pytest.mark.parametrize(
    ("file", "cause"), [("model.safetensors.index.json", "shards"), ("pytorch_model.bin", "pickled")]
)
def test_weights_in_another_form_are_refused_by_that_form(file, cause, hub, model):
    (model / "model.safetensors").rename(model / file)
    hub(model)
    with pytest.raises(UserError, match=f"someone/model are .*{cause}.*save_pretrained"):
        find_checkpoint("someone/model").weights()
    with pytest.raises(UserError, match=f"{cause}.*save_pretrained"):
        folder_checkpoint(model)


@pytest.mark.parametrize(
    ("settings", "mean", "deviation"),
    [
        ({"image_mean": [0.1, 0.2, 0.3], "image_std": 0.5}, [0.1, 0.2, 0.3], [0.5] * 3),
        ({"image_mean": 0.5, "image_std": 0.5, "do_normalize": False}, [0] * 3, [1] * 3),
        ({"image_mean": 51, "image_std": 102, "do_rescale": False}, [0.2] * 3, [0.4] * 3),
        ({"image_mean": 1, "image_std": 1, "rescale_factor": 1 / 127.5}, [0.5] * 3, [0.5] * 3),
    ],
)
def test_the_preprocessor_is_honoured_wherever_the_files_are(settings, mean, deviation, hub, model):
    (model / "preprocessor_config.json").write_text(json.dumps(settings))
    hub(model)
    found = [
        find_checkpoint("someone/model"),
        folder_checkpoint(model),
        find_checkpoint("dinov2-small", model),
    ]
    for checkpoint in found:
        assert checkpoint.config["image_mean"] == pytest.approx(mean)
        assert checkpoint.config["image_std"] == pytest.approx(deviation)


def test_a_preprocessor_may_be_absent_but_not_out_of_reach(hub, model):
    hub(model)
    assert find_checkpoint("someone/model").config == folder_checkpoint(model).config
    hub(model, error=ConnectionError())
    with pytest.raises(UserError, match=r"preprocessor_config\.json.*cannot be reached"):
        find_checkpoint("someone/model")

"""LiteRT and ONNX files, and the examples that run them."""

import base64
import itertools
import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tifffile
from PIL import Image
from scipy.optimize import brentq
from starlette.staticfiles import StaticFiles

import fewshot_tf as fs
from fewshot_tf import export
from fewshot_tf.backbones.pretrained import resnet18
from fewshot_tf.backbones.pretrained.hub import folder_checkpoint
from fewshot_tf.backbones.pretrained.vit import pretrained_transformer
from fewshot_tf.backbones.resnet12 import ResNet12
from fewshot_tf.exporting import litert_format, onnx_format
from fewshot_tf.exporting.conversion import write_converted
from fewshot_tf.exporting.exportable import Exportable, open_exportable
from fewshot_tf.exporting.pixel_graph import client_framing, input_shape
from fewshot_tf.web.listening import listen, running
from pipelines.framing import Framing, Tones, WholeFraming
from pipelines.pictures import read_picture
from tests.serving.browser import choose, tab_at, text_when_done
from tests.serving.hard_pictures import DEEP_RANGE, hard_pictures
from tests.synthetic import blotches, encoded, photo
from tests.tiny_models import CONFIGS

EXAMPLES = Path(__file__).parents[2] / "examples"
FORMATS = {"litert": litert_format, "onnx": onnx_format}
WITHOUT_TENSORFLOW = (
    "import runpy, sys; sys.modules.update(tensorflow=None, fewshot_tf=None); runpy.run_path(sys.argv.pop(1))"
)
FRAMINGS = [
    WholeFraming(32, rows=32, columns=48, tones=Tones(DEEP_RANGE)),
    Framing(32, 0.8, tones=Tones(DEEP_RANGE)),
]


def description_of(framing):
    return {"input": {"shape": [1, *input_shape(framing), 3]}, "framing": client_framing(framing)}


def gap_to_predict(pixels, file, framing):
    """In grey levels, on average, after the crop that the model makes inside."""
    pixels = np.reshape(pixels, [*input_shape(framing), 3])
    margin = (len(pixels) - framing.shape[0]) // 2
    cropped = pixels[margin:, margin:][: framing.shape[0], : framing.shape[1]]
    return np.abs(cropped - read_picture(file, framing).astype(float)).mean()


@pytest.fixture(scope="module")
def converted(fitted, strictness, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")

    def convert(runtime, *flags):
        file = folder / "".join([runtime, *flags])
        if not file.exists():
            words = [fitted, "--format", runtime, "--out", file, "--unknown", strictness, *flags]
            assert export.main(list(map(str, words))) == 0
        return file

    return convert


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Of the classes, in several shapes, and of a stranger."""
    folder = tmp_path_factory.mktemp("new")
    for colour, size in {"red": (90, 60), "green": (50, 70), "blue": (64, 64), "white": (40, 40)}.items():
        blotches(colour, 9, size).save(folder / f"{colour}.png")
    return folder


@pytest.fixture(scope="module")
def strictness(fitted, photos):
    """One that turns the stranger away, and no other photo."""
    lowest = sorted(found.familiarity for found in fs.Classifier.load(fitted).predict(photos))[:2]
    rule = open_exportable(fitted)
    return brentq(
        lambda share: rule._replace(strictness=share).unknown_rule["below"] - np.mean(lowest), 1e-9, 1 - 1e-9
    )


@pytest.fixture(scope="module")
def predictions(fitted, photos, strictness):
    found = fs.Classifier.load(fitted).predict(photos, unknown=strictness)
    assert len({prediction.label for prediction in found}) == 4
    return found


@pytest.mark.parametrize("runtime", FORMATS)
@pytest.mark.parametrize(("flags", "tolerance"), [((), 0.002), (("--quantize", "int8"), 0.05)])
def test_the_example_gives_predicts_answers(converted, predictions, runtime, flags, tolerance):
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, EXAMPLES / f"classify_{runtime}.py"]
    command += [converted(runtime, *flags), *(prediction.path for prediction in predictions)]
    printed = subprocess.check_output(command, cwd=EXAMPLES)
    rows = [line.split("\t") for line in printed.decode().splitlines()]
    assert [row[1] for row in rows] == [prediction.label for prediction in predictions]
    np.testing.assert_allclose(
        [float(r[3]) for r in rows], [p.confidence for p in predictions], atol=tolerance
    )
    assert not flags or converted(runtime, *flags).stat().st_size < 0.4 * converted(runtime).stat().st_size


@pytest.mark.parametrize("framing", FRAMINGS)
def test_the_python_examples_read_a_photo_as_predict_does(framing, tmp_path):
    read_photo = runpy.run_path(EXAMPLES / "photos_and_answers.py")["read_photo"]
    for name, file in hard_pictures().items():
        (tmp_path / name).write_bytes(file)
        assert gap_to_predict(read_photo(tmp_path / name, description_of(framing)), file, framing) < 0.1, name
    infrared = np.random.default_rng(0).integers(3000, size=(8, 8, 4), dtype=np.uint16)
    for options in ({"photometric": "rgb", "extrasamples": [2]}, {"photometric": "minisblack"}):
        tifffile.imwrite(tmp_path / "bands.tif", infrared, **options)
        with pytest.raises(ValueError, match="further pages or bands"):
            read_photo(tmp_path / "bands.tif", description_of(framing))
    (tmp_path / "other-units").write_bytes(hard_pictures((0, 4095))["deep-clear.png"])
    with pytest.raises(ValueError, match="would be blank"):
        read_photo(tmp_path / "other-units", description_of(framing))


PIXELS_OF = """async ([digits, about]) => {
  const file = new Blob([Uint8Array.from(atob(digits), digit => digit.charCodeAt())]);
  return pixelsOf(file, about).then(pixels => [...pixels], error => error.message);
}"""


def test_the_browser_example_gives_predicts_pixels_and_answers(converted, predictions, tmp_path):
    if not (EXAMPLES / "browser/node_modules").is_dir():
        pytest.skip("needs ONNX Runtime Web: run npm install in examples/browser")
    for name in ("index.html", "pixels.js", "node_modules"):
        (tmp_path / name).symlink_to(EXAMPLES / "browser" / name)
    for ending in ("", ".json"):
        shutil.copy(f"{converted('onnx', '--quantize', 'int8')}{ending}", tmp_path / f"model.onnx{ending}")
    grain = np.random.default_rng(0).integers(256, size=(150, 100, 3), dtype=np.uint8)
    files = {**hard_pictures(), "grain.png": encoded(Image.fromarray(grain))}

    site = StaticFiles(directory=tmp_path, html=True, follow_symlink=True)
    with running(site, listen(0)) as url, tab_at(url) as tab:
        for prediction in predictions:
            choose(tab, "photo", Path(prediction.path).read_bytes())
            assert re.sub(r" \(\d+%\)", "", text_when_done(tab, "output")) == prediction.label
        for framing, (name, file) in itertools.product(FRAMINGS, files.items()):
            found = tab.evaluate(PIXELS_OF, [base64.b64encode(file).decode(), description_of(framing)])
            if name.startswith("deep"):
                assert re.search("16 bits|could not be decoded", found), name
            else:
                assert gap_to_predict(found, file, framing) < (0.25 if name == "grain.png" else 1), name


def test_int8_keeps_the_sum_of_each_filter():
    kernel = np.random.default_rng(0).normal(size=(16, 8, 3, 3)).astype(np.float32)
    numbers, scales = onnx_format._rounded_kernel(kernel)
    errors = numbers.astype(np.int8) - kernel.reshape(numbers.shape) / scales
    assert np.abs(errors).max() < 1 and np.abs(errors.sum(axis=2)).max() <= 0.501


def test_a_litert_file_names_its_input_and_outputs(converted):
    interpreter = litert_format.Interpreter(str(converted("litert")))
    details = [*interpreter.get_input_details(), *interpreter.get_output_details()]
    assert [tensor["name"] for tensor in details] == ["pixels", "probabilities", "familiarity"]


def test_the_description_names_the_classes_and_the_rule(converted, fitted):
    about = json.loads(Path(f"{converted('onnx')}.json").read_bytes())
    assert about["classes"] == fs.Classifier.load(fitted).classes and about["format"] == 1
    assert about["outputs"] == ["probabilities", about["unknown"]["output"]]
    lenient = converted("onnx", "--unknown", "off")
    outputs = onnx_format.runner(lenient.read_bytes())(np.zeros(about["input"]["shape"], np.uint8))
    assert [output.shape for output in outputs] == [(1, 3)]
    assert json.loads(Path(f"{lenient}.json").read_bytes())["unknown"] is None


def small_backbone(*layers):
    return keras.Sequential([keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(8, 3, 4), *layers])


BACKBONES = {
    "conv4": lambda: fs.backbones.Conv4((32, 32, 32, 32)),
    "resnet12": lambda: ResNet12(widths=(4, 8, 8, 8)),
    "resnet18": resnet18.ResNet18,
    "keras": lambda: small_backbone(keras.layers.BatchNormalization(), keras.layers.Dense(8, "gelu")),
}


@pytest.mark.parametrize("backbone", [*BACKBONES, *CONFIGS])
def test_each_backbone_becomes_an_embedder_with_its_crop_inside(backbone, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(resnet18, "WIDTHS", (4, 4, 8, 8))
    if backbone in CONFIGS:
        layer = pretrained_transformer(folder_checkpoint(tiny_model(backbone)))
    else:
        layer = BACKBONES[backbone]()
    views = {"mirror": True, "zooms": 2, "pooling": "bilinear"} if backbone == "keras" else {}
    views |= {"pooling": "bilinear-fine"} if isinstance(layer, fs.backbones.Conv4) else {}
    model = fs.FewShotModel(backbone=layer, size=32, crop=0.8, **views)
    picture = photo(100, 100)
    expected = model.embed(model.framing.apply(picture)[None])
    for runtime, module in FORMATS.items():
        write_converted(Exportable(model), tmp_path / runtime, runtime)
        (found,) = module.runner((tmp_path / runtime).read_bytes())(
            np.asarray(picture.resize((40, 40)))[None]
        )
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("runtime", FORMATS)
def test_an_op_that_is_not_built_in_is_named(runtime, tmp_path):
    model = fs.FewShotModel(backbone=small_backbone(keras.layers.Activation(tf.math.digamma)), size=16)
    with pytest.raises(fs.UserError, match=r"built-in ops \(.*Digamma"):
        write_converted(Exportable(model), tmp_path / "m", runtime)
    assert not list(tmp_path.iterdir())


def test_a_file_that_answers_otherwise_is_not_published(converted, tiny_run, tmp_path, refusal, monkeypatch):
    def mirrored(content, runner=onnx_format.runner):
        return lambda pixels: runner(content)(pixels[..., ::-1])

    for ending in ("", ".json"):
        shutil.copy(f"{converted('onnx')}{ending}", tmp_path / f"m{ending}")
    monkeypatch.setattr(onnx_format, "runner", mirrored)
    assert "off the model's" in refusal(
        export, tiny_run, "--format", "onnx", "--out", tmp_path / "m", "--overwrite"
    )
    assert (tmp_path / "m").read_bytes() == converted("onnx").read_bytes()


def test_a_users_file_is_not_replaced(fitted, tmp_path, refusal):
    for name in ("a.onnx", "b.onnx.json"):
        (tmp_path / name).write_text('{"mine": 1}')
        message = refusal(export, fitted, "--format", "onnx", "--out", tmp_path / name.removesuffix(".json"))
        assert name in message and "--overwrite" in message
    assert "is none" in refusal(export, fitted, "--format", "litert", "--out", tmp_path)
    assert "Drop --quantize" in refusal(export, fitted, "--quantize", "int8", "--out", tmp_path / "m")


def test_a_missing_library_gives_the_line_that_installs_it(fitted, tmp_path, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    assert "pip install '.[onnx]'" in refusal(export, fitted, "--format", "onnx", "--out", tmp_path / "m")

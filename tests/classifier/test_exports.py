import numpy as np
import pytest
import tensorflow as tf

from fewshot_tf import Classifier
from fewshot_tf.exporting import litert_format, onnx_format
from fewshot_tf.exporting.conversion import write_converted
from fewshot_tf.exporting.exportable import open_exportable
from tests.synthetic import blotches, encoded


def long(colour, seed):
    return blotches(colour, seed).resize((120, 40))


@pytest.mark.parametrize(("backbones", "colours"), [("siglip dinov2", "red blue"), ("vit", "red")])
def test_tiles_names_and_one_class_answer_alike_in_every_export(backbones, colours, tiny_model, tmp_path):
    examples = {colour: [long(colour, n) for n in range(6)] for colour in colours.split()}
    backbone = ",".join(str(tiny_model(name)) for name in backbones.split())
    classifier = Classifier.fit(examples, backbone=backbone, precision="float32")
    classifier.save(tmp_path / "model")
    exportable, picture = open_exportable(tmp_path / "model"), long("red", 9)
    expected = classifier.predict_proba(picture)[0, 0], classifier.predict(picture).familiarity
    for runtime, module in {"litert": litert_format, "onnx": onnx_format}.items():
        write_converted(exportable, tmp_path / runtime, runtime)
        outputs = module.runner((tmp_path / runtime).read_bytes())(np.asarray(picture.resize((96, 32)))[None])
        assert [output.flat[0] for output in outputs] == pytest.approx(expected, abs=2e-3)
    if len(examples) > 1:
        exportable.write_saved_model(tmp_path / "saved")
        loaded = tf.saved_model.load(str(tmp_path / "saved"))
        outputs = loaded.signatures["serving_default"](tf.constant([encoded(picture)]))
        found = [outputs[name].numpy().flat[0] for name in ("probabilities", "familiarities")]
        assert found == pytest.approx(expected, abs=0.01)

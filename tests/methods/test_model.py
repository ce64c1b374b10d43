import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy.special import log_softmax

from fewshot_tf import Config, Episode, FewShotModel, UserError, load_model, make_config
from fewshot_tf.backbones import Conv4
from fewshot_tf.methods.model_file import save_model
from tests.synthetic import class_means, feature_episode, randomised, squared_distances

MELR = Config(size=16, consistency_weight=0.3)


@pytest.mark.parametrize("query", [1, 4])
def test_the_loss_is_melrs_eq_10(query):
    model, (episode, labels) = FewShotModel(MELR), feature_episode(dim=64, query=query, spread=3)
    randomised(model.attention, scale=0.2)
    adapted = model(episode).adapted
    losses = []
    for support, one_hot, queries, truth in zip(
        *(np.asarray(part[0]) for part in (*adapted[:2], adapted.query, labels)), strict=True
    ):
        logits = -squared_distances(queries, class_means(support, one_hot)) / MELR.temperature
        losses.append(-log_softmax(logits, axis=1)[range(len(truth)), truth].mean())
    cecr = float(model.extra_losses[0](adapted, labels, head=model.head)[0])
    episode, labels = Episode(*(part[:1] for part in episode)), labels[:1]
    assert float(model.compute_loss(episode, labels, model(episode))) == pytest.approx(
        np.mean(losses) + 0.3 * cecr, 1e-5
    )


def test_the_backbone_has_its_own_rate_and_decay_is_added_to_the_gradient():
    rng = np.random.default_rng(0)
    episode, labels = feature_episode(tasks=1)
    episode = episode._replace(
        **{
            name: np.float32(rng.uniform(0, 255, (1, 2, n, 16, 16, 3)))
            for name, n in (("support", 6), ("query", 12))
        }
    )

    def moves(backbone_rate, decay):
        keras.utils.set_random_seed(0)
        model = FewShotModel(MELR)
        before = model.snapshot()
        model.compile(
            keras.optimizers.SGD(0.1),
            backbone_optimizer=keras.optimizers.SGD(backbone_rate),
            weight_decay=decay,
        )
        model.train_on_batch(episode, labels)
        names = ("backbone/block1/kernel", "attention/output_kernel")
        return [before[names[0]], *(model.snapshot()[name] - before[name] for name in names)]

    (kernel, backbone, block), doubled, decayed = moves(0.1, 0), moves(0.2, 0), moves(0.1, 0.5)
    assert abs(backbone).max() > 1e-4 < abs(block).max()
    np.testing.assert_allclose(doubled[1], 2 * backbone, atol=1e-6)
    np.testing.assert_allclose(doubled[2], block, atol=1e-6)
    np.testing.assert_allclose(decayed[1], backbone - 0.05 * kernel, atol=1e-6)


def test_plain_keras_loads_the_file(tiny_run):
    loaded = keras.models.load_model(tiny_run / "model.keras").snapshot()
    for name, value in load_model(tiny_run).snapshot().items():
        np.testing.assert_array_equal(loaded[name], value)


def rewritten(folder, change):
    save_model(FewShotModel(MELR), folder / "original.keras")
    with (
        zipfile.ZipFile(folder / "original.keras") as old,
        zipfile.ZipFile(folder / "model.keras", "w") as new,
    ):
        change(config := json.loads(old.read("config.json")))
        for name in old.namelist():
            new.writestr(name, json.dumps(config) if name == "config.json" else old.read(name))
    return folder


def test_the_file_does_not_choose_what_is_run(tmp_path):
    folder = rewritten(
        tmp_path, lambda config: config.update(module="absent", class_name="Other", registered_name="Other")
    )
    assert type(load_model(folder)) is FewShotModel


def test_newer_and_damaged_files_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"format 99.*Upgrade"):
        load_model(rewritten(tmp_path, lambda config: config["config"].update(format=99)))
    (tmp_path / "model.keras").write_bytes(b"PK half a file")
    with pytest.raises(UserError, match="damaged"):
        load_model(tmp_path)


def test_mirrored_features_are_the_mean_of_a_picture_and_its_mirror_image():
    plain, mirrored = (FewShotModel(make_config(size=32, pooling="average", mirror=m)) for m in (False, True))
    mirrored.restore(plain.snapshot())
    pictures = np.random.default_rng(0).uniform(0, 255, (2, 32, 32, 3)).astype("float32")
    both = [plain.backbone(view).numpy().mean((1, 2)) for view in (pictures, pictures[:, :, ::-1])]
    assert np.abs(both[0] - both[1]).max() > 1e-4
    np.testing.assert_allclose(plain.embed(pictures), both[0], atol=1e-6)
    np.testing.assert_allclose(mirrored.embed(pictures), np.mean(both, 0), atol=1e-6)


@pytest.mark.parametrize("mirror", [False, True])
def test_zooms_are_central_crops_of_which_every_other_is_mirrored(mirror):
    model = FewShotModel(backbone=keras.layers.Flatten(), size=32, zooms=2, mirror=mirror)
    picture = np.random.default_rng(0).uniform(0, 255, (32, 32)).astype("float32")
    whole, near, nearer = (
        np.array(
            Image.fromarray(picture[edge : 32 - edge, edge : 32 - edge]).resize((32, 32), Image.BILINEAR)
        )
        for edge in (0, 3, 6)
    )
    views = [whole, whole[:, ::-1], near, nearer[:, ::-1]] if mirror else [whole, near, nearer]
    pictures = np.stack([picture] * 3, axis=-1)[None]
    np.testing.assert_allclose(model.embed(pictures)[0, ::3], np.mean(views, 0).ravel(), atol=0.01)
    np.testing.assert_array_equal(model.embed(pictures, training=True), pictures.reshape(1, -1))


def test_bilinear_pooling_is_the_signed_root_of_the_channels_mean_products():
    maps = 50 * np.random.default_rng(0).normal(size=(2, 4, 4, 3))
    products = np.einsum("nrci,nrcj->nij", maps, maps)[:, *np.tril_indices(3)] / 16
    model = FewShotModel(backbone=keras.layers.Identity(), size=4, pooling="bilinear")
    np.testing.assert_allclose(model.embed(maps), np.sign(products) * np.abs(products) ** 0.5, atol=1e-3)


def test_rms_pooling_is_the_root_of_each_channels_mean_square_and_has_a_gradient_at_zero():
    maps = tf.Variable([[[[3.0, 0.0], [4.0, 0.0]], [[0.0, 0.0], [0.0, 0.0]]]])
    embedding = FewShotModel(backbone=keras.layers.Identity(), size=4, pooling="rms").embedding
    with tf.GradientTape() as tape:
        vectors = embedding.pool(maps)
    np.testing.assert_allclose(vectors, [[2.5, 0]], atol=2e-3)
    assert np.isfinite(tape.gradient(vectors, maps)).all()


@pytest.mark.parametrize("training", [False, True])
def test_fine_pooling_reads_the_last_blocks_input_and_its_output_before_the_pool(training):
    pictures = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3), np.uint8)
    model = FewShotModel(backbone=Conv4(), size=32, pooling="bilinear-fine")
    three_blocks = Conv4((64, 64, 64))
    three_blocks(pictures)
    three_blocks.set_weights(model.backbone.get_weights()[:15])
    before, after = tf.split(model.embedding.maps(tf.constant(pictures), training), 2, axis=-1)
    np.testing.assert_allclose(before, three_blocks(pictures, training=training), atol=1e-4)
    pooled = tf.nn.max_pool2d(after, 2, 2, "VALID")
    np.testing.assert_allclose(pooled, model.backbone(pictures, training=training), atol=1e-3)

    plain = FewShotModel(backbone=keras.layers.Identity(), size=4, pooling="bilinear").embedding
    fine = tf.split(model.embedding.pool(tf.concat([before, after], axis=-1)), 2, axis=-1)
    for got, maps in zip(fine, (before, after), strict=True):
        np.testing.assert_allclose(got, tf.math.l2_normalize(plain.pool(maps), axis=-1), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pooling": "bilinear-fine", "backbone": "resnet12"}, "is for Conv4"),
        ({"method": "bilinear", "backbone": "conv4-512"}, "up to 128 channels"),
        ({"method": "frn", "zooms": 1}, "this method reads maps"),
    ],
)
def test_pooling_that_does_not_fit_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        FewShotModel(make_config(size=16, **settings))

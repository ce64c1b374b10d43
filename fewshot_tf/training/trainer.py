"""The two phases of a run, wired to its data, devices and folder."""

import dataclasses

import keras
import tensorflow as tf

from fewshot_tf.config.config import Config
from fewshot_tf.config.growth import pretraining_sizes
from fewshot_tf.config.settings import DEVICE_SETTINGS
from fewshot_tf.evaluation.features import weights_digest
from fewshot_tf.runs.folder import RunFolder
from fewshot_tf.training import compiling
from fewshot_tf.training.board import Board
from fewshot_tf.training.checkpoints import Checkpoints, Progress
from fewshot_tf.training.devices import choose_devices
from fewshot_tf.training.phase import Phase
from fewshot_tf.training.pretraining import PretrainingClassifier
from fewshot_tf.training.samplers import Samplers
from fewshot_tf.training.starting_weights import new_model
from fewshot_tf.training.validation import Validator
from pipelines.datasets import classification_stream, episode_stream, plain_input_errors
from pipelines.episode import Table
from pipelines.progress import log
from pipelines.records import Records


class Trainer:
    """Builds the model and records the run in a folder that the chief has claimed."""

    def __init__(self, config: Config, records: Records, samplers: Samplers, folder: RunFolder) -> None:
        self.devices = choose_devices(config.precision, config.xla, config.cpu_devices, config.backbone)
        log.info("Training on %s, in %s.", self.devices.names, self.devices.precision)
        self.workers = self.devices.workers
        config = config.with_tones(records.framing.tones)
        self.config = config.changed(tasks=config.tasks or self.devices.replicas)
        batch = config.pretrain_batch if config.pretrain_steps else 0
        self.devices.refuse_unequal_shares(tasks=self.config.tasks, pretrain_batch=batch)
        self.records, self.samplers, self.folder = records, samplers, folder
        with self.devices.strategy.scope():
            self.model = new_model(self.config)
        init_digest = weights_digest(self.model.backbone) if config.init else ""
        folder.refuse_changed("init", init_digest, f"`init={config.init}`")
        settings = self.config.as_settings() | {"data": records.digest, "init": init_digest}
        self.workers.must_agree(
            {f"`{name}`": value for name, value in settings.items() if name not in DEVICE_SETTINGS}
            # The kernels exchange other statistics, so a worker without them would wait for ever.
            | {"having a C++ compiler, or FEWSHOT_TF_KERNELS": self.devices.own_kernels}
        )
        if self.workers.is_chief:
            folder.results_file.unlink(missing_ok=True)  # it would describe a shorter run
            folder.record(self.config, records, init_digest)
        self.validator = Validator(self.model, records, samplers, self.config)

    def pretrain(self) -> Progress:
        config = self.config
        if not config.pretrain_steps:
            return Progress()
        with self.devices.strategy.scope():
            keras.utils.set_random_seed(config.seed)  # so that every method gets the same pre-training
            classes = len(self.records.classes_in("train"))
            embedding = dataclasses.replace(self.model.embedding, pooling=config.pretrain_pooling)
            classifier = PretrainingClassifier(
                embedding, config.size, classes, config.pretrain_head == "cosine"
            )
            compiling.compile_for_pretraining(classifier, config, self.devices)
        sizes = pretraining_sizes(config)

        def batches(steps: range) -> tf.data.Dataset:
            size = sizes[max(first for first in sizes if first <= steps.start)]
            return classification_stream(
                self.records, config.seed, steps, config.pretrain_batch, config.pretrain_augment, size
            )

        return Phase(
            title="Pre-training",
            learner=classifier,
            steps=config.pretrain_steps,
            dataset=batches,
            stage_starts=sizes,
            validate=self.validator.backbone,
            validate_every=config.pretrain_validate_every or config.validate_every,
            checkpoints=Checkpoints(self.folder.checkpoints, "pretrain"),
            board=Board(self.folder.tensorboard / "pretrain"),
            rate_setting="pretrain_learning_rate",
            workers=self.workers,
        ).run()

    def meta_train(self, until: int | None = None) -> Progress:
        """`until` pauses at that step of the whole schedule; a later call goes on from there."""
        config, board = self.config, Board(self.folder.tensorboard / "meta")
        with self.devices.strategy.scope():
            compiling.compile_for_meta_training(self.model, config, self.devices)
        start = self.model.backbone.get_weights() if config.blend else []
        table: Table = self.records
        if config.freeze_backbone and config.steps:  # before the phase, so that it is not timed as a step
            table = self.validator.encoder.split("train")

        def blend() -> None:
            """WiSE-FT (Wortsman et al., 2022)."""
            pairs = zip(self.model.backbone.get_weights(), start, strict=True)
            self.model.backbone.set_weights([last + config.blend * (first - last) for last, first in pairs])

        return Phase(
            title="Meta-training",
            learner=self.model,
            steps=config.steps if until is None else until,
            dataset=lambda steps: self._episodes(table, steps, board),
            validate=self.validator.method,
            validate_every=config.validate_every,
            checkpoints=Checkpoints(self.folder.checkpoints, "meta"),
            board=board,
            rate_setting="learning_rate",
            workers=self.workers,
            last_candidate=blend if config.blend and config.steps else None,
        ).run()

    def _episodes(self, table: Table, steps: range, board: Board) -> tf.data.Dataset:
        config, sampler = self.config, self.samplers.train
        assert sampler is not None
        augmentation = "none" if config.freeze_backbone else config.augment
        if steps.start == 0 and self.workers.is_chief:
            with plain_input_errors():
                episode, labels = next(iter(episode_stream(self.records, sampler, range(1), 1, augmentation)))
            board.episode(episode, labels.numpy())
        return episode_stream(table, sampler, steps, config.tasks, augmentation)

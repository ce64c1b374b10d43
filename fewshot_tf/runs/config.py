"""Everything that defines a run, as one frozen object that flags, recipes and searches fill."""

import dataclasses
import functools
import inspect
import math
from dataclasses import dataclass
from typing import Any, TypeVar

from fewshot_tf.backbones import BACKBONES, backbone_entry
from fewshot_tf.heads import head_entry
from fewshot_tf.methods.registry import METHODS
from fewshot_tf.methods.settings import checked, read_options, setting
from fewshot_tf.methods.spec import SMALLEST_SIZE, MethodSpec
from fewshot_tf.runs.own_parts import find_method
from fewshot_tf.runs.shipped_weights import WEIGHTS
from pipelines.episode import AUGMENTATIONS, EpisodeShape
from pipelines.errors import UserError

# They say where and how fast a run computes, so they may change when it resumes.
DEVICE_SETTINGS = ("precision", "xla", "cpu_devices")


Settings = TypeVar("Settings", bound=type)


def _taking_its_method(cls: Settings) -> Settings:
    """Let a `method` that is passed fill the settings that are not."""
    initialise = cls.__init__  # type: ignore[misc]
    signature, fields = inspect.signature(initialise), cls.__dataclass_fields__  # type: ignore[attr-defined]

    @functools.wraps(initialise)
    def with_method(self: Any, *args: Any, **kwargs: Any) -> None:
        _, *items = signature.bind(self, *args, **kwargs).arguments.items()
        given = dict(items)
        if "method" in given and len(given) < len(fields):
            method = find_method(checked(fields["method"], given["method"]), given.get("cpu_devices", 0))
            settings = method.schedule | method.settings
            head = head_entry(checked(fields["head"], (settings | given).get("head", "prototypes")))
            own = {"temperature": head.temperature or fields["temperature"].default}
            given = own | ({"steps": 0} if head.frozen else {}) | settings | given
        initialise(self, **given)

    cls.__init__ = with_method  # type: ignore[misc]
    return cls


@_taking_its_method
@dataclass(frozen=True)
class Config(MethodSpec):
    """A run's settings in full. `make_config` builds one from the few that a user gives.

    Each is a keyword argument, and a flag of `train`. A `method` that is passed fills those that are not.

    Examples:
        >>> fs.Config(method="ea-tpn").gate
        'printed'
    """

    data: str = setting("demo", "demo, a folder, a CSV, BENCHMARK:PATH or tfds:NAME")
    split_seed: int = setting(0, "divides the classes of data that comes without a split")
    drop_small_classes: bool = setting(False, "leave out classes with too few pictures for an episode")
    skip_unreadable: bool = setting(False, "leave out files that cannot be read as pictures")
    method: str = setting("melr", "what makes the model's parts", choices=METHODS, takes_function=True)

    way: int = setting(5, "classes in an episode", least=2)
    shot: int = setting(1, "support pictures a class", least=1)
    query: int = setting(15, "queries a class", least=1)
    train_way: int = setting(5, "`way` for training episodes", least=2)
    train_query: int = setting(15, "`query` for training episodes", least=1)
    labelled: float = setting(1.0, "the share of the support that has labels", positive=True, most=1)
    use_unlabelled: bool = setting(True, "show the model the support that has no labels")
    query_order: str = setting(
        "shuffled", "'class' lets position tell the label, and marks the run", choices=("shuffled", "class")
    )

    init: str = setting(
        "", f"starting backbone: a run, a .keras or PyTorch .safetensors file, {', '.join(WEIGHTS)}"
    )
    pretrain_steps: int = setting(1000, "steps of supervised pre-training; with `init` the default is 0")
    pretrain_batch: int = setting(128, "pictures in a pre-training step, over all devices", least=2)
    pretrain_learning_rate: float = setting(3e-3, "the peak rate in pre-training", positive=True)
    pretrain_augment: str = setting("strong", "augmentation in pre-training", choices=AUGMENTATIONS)

    steps: int = setting(1000, "steps of meta-training; 0 tests the starting weights")
    tasks: int = setting(0, "tasks in a step, over all devices; 0 is one a device")
    freeze_backbone: bool = setting(False, "train only what follows the backbone, from cached features")
    optimizer: str = setting("adam", "sgd has Nesterov momentum 0.9", choices=("adam", "sgd"))
    learning_rate: float = setting(5e-4, "the backbone's starting rate", positive=True)
    adapter_rate_factor: float = setting(2.0, "everything else learns this much faster", positive=True)
    weight_decay: float = setting(0.0, "added to the gradient, as in PyTorch")
    schedule: str = setting("cosine", "how the rate falls", choices=("cosine", "halve", "constant"))
    halve_every: int = setting(2000, "steps between halvings, for `schedule=halve`", least=1)
    augment: str = setting("flip", "augmentation in meta-training", choices=AUGMENTATIONS)
    seed: int = setting(0, "fixes the starting weights, training episodes, augmentation and dropout")

    validate_every: int = setting(500, "steps between validations", least=1)
    validation_episodes: int = setting(600, "episodes in a validation", least=2)
    episodes: int = setting(2000, "test episodes", least=2)
    episode_seed: int = setting(0, "fixes the validation and test episodes")

    precision: str = setting(
        "auto",
        "of training steps; auto is bfloat16 where it is fast",
        choices=("auto", "float32", "bfloat16"),
    )
    xla: str = setting("auto", "compile the step; auto does so on one GPU", choices=("auto", "on", "off"))
    cpu_devices: int = setting(0, "train on this many logical CPU devices", most=64)

    # New settings go last, where they move no positional argument.
    pretrain_optimizer: str = setting("adam", "muon learns more in a step", choices=("adam", "muon"))
    pretrain_size: int = setting(0, "pre-training starts at this size and grows to `size`; 0 is `size`")
    pretrain_validate_every: int = setting(0, "`validate_every` for pre-training; 0 is the same")
    options: str = setting("", "any other argument of a part, as in head.penalty=2,gate.activation=relu")
    pretrain_head: str = setting("linear", "the classifier in pre-training", choices=("linear", "cosine"))
    protocol: str = setting(
        "balanced", "meta-dataset draws each episode's way and shots", choices=("balanced", "meta-dataset")
    )
    train_shot: int = setting(0, "`shot` for training episodes; 0 is the same")
    blend: float = setting(0.0, "also validate the last backbone with this share of the starting one", most=1)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Config":
        """Exactly these settings, and the plain defaults of any later ones. It calls no user's function."""
        defaults: dict[str, Any] = {field.name: field.default for field in dataclasses.fields(cls)}
        return cls(**defaults | stored)

    def model_arguments(self) -> dict[str, Any]:
        from fewshot_tf.methods.assembly import model_arguments

        return model_arguments(self.model_options(), self.method, self.options)

    @property
    def pretrain_pooling(self) -> str:
        """A classifier on bilinear features leaves a worse backbone, even for those features."""
        return "average" if self.pooling.startswith("bilinear") else self.pooling

    @property
    def leaking(self) -> bool:
        return self.query_order == "class"

    @property
    def test_shape(self) -> EpisodeShape:
        return self._shape(self.way, self.shot, self.query, views=1)

    @property
    def train_shape(self) -> EpisodeShape:
        return self._shape(self.train_way, self.train_shot or self.shot, self.train_query, self.views)

    def differences(self, later: "Config", ignored: tuple[str, ...] = ()) -> list[str]:
        """In words, each setting that `later` changes, devices aside."""
        return [
            f"`{name}` was {old!r}, now {new!r}"
            for name, old in dataclasses.asdict(self).items()
            if (new := getattr(later, name)) != old and name not in (*DEVICE_SETTINGS, *ignored)
        ]

    def _shape(self, way: int, shot: int, query: int, views: int) -> EpisodeShape:
        labelled = round(shot * self.labelled)
        return EpisodeShape(way, labelled, query, views, shot - labelled if self.use_unlabelled else 0)

    def _refuse_senseless_combinations(self) -> None:
        super()._refuse_senseless_combinations()
        read_options(self.options)
        if not math.isclose(self.shot * self.labelled, self.test_shape.shot, rel_tol=0.02):
            raise UserError(
                f"`labelled={self.labelled}` of `shot={self.shot}` is not a whole number of pictures. "
                f"Choose a multiple of {1 / self.shot:.2g}."
            )
        if self.train_shot not in (0, self.shot) and (self.gate == "printed" or self.labelled < 1):
            raise UserError("The printed gate and `labelled` need one `shot` throughout. Drop `train_shot`.")
        same_queries = self.train_query == self.query or self.gate_input == "support"
        if self.gate == "printed" and not (self.train_way == self.way and same_queries):
            raise UserError(
                "The printed gate has a weight for each place in the episode, so it cannot train on "
                f"{self.train_way} classes of {self.train_query} queries and test on {self.way} of "
                f"{self.query}. Drop `train_way` and `train_query`, or pass `gate=order-free`."
            )
        if self.protocol == "meta-dataset" and (self.gate == "printed" or self.labelled < 1 or self.leaking):
            raise UserError(
                "Meta-Dataset's episodes vary in size, are wholly labelled and have shuffled queries. "
                "Drop `protocol`, or drop the printed gate, `labelled` and `query_order`."
            )
        if self.steps and head_entry(self.head).frozen:
            raise UserError(
                f"The {self.head} head needs no meta-training, and none passes through it. Pass `steps=0`, "
                f"or train another method and score its backbone with `evaluate` and `head={self.head}`."
            )
        if self.pretrain_size and backbone_entry(self.backbone).pretrained:
            raise UserError(f"{self.backbone} comes trained at its own size. Drop `pretrain_size`.")
        if self.pretrain_size and not SMALLEST_SIZE <= self.pretrain_size <= self.size:
            raise UserError(
                f"`pretrain_size` must be at least {SMALLEST_SIZE}, and at most `size`, {self.size}."
            )
        if self.freeze_backbone:
            self._refuse_pointless_freezing()

    def _refuse_pointless_freezing(self) -> None:
        is_untrained = self.backbone in BACKBONES and not BACKBONES[self.backbone].pretrained
        if is_untrained and not (self.init or self.pretrain_steps):
            raise UserError("`freeze_backbone` would freeze random weights. Pass `init` or `pretrain_steps`.")
        if self.steps and not has_weights_after_backbone(self.attention, self.gate, self.head):
            raise UserError(
                f"With `freeze_backbone`, {self.method} has nothing to train. Pass `steps=0` to test it."
            )


def has_weights_after_backbone(attention: str, gate: str, head: str) -> bool:
    return attention != "none" or gate != "none" or head_entry(head).learnt

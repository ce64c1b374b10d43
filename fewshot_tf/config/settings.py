"""Everything that defines a run, as plain data. Reading it imports no TensorFlow and runs no user's code."""

import dataclasses
import json
import re
from dataclasses import dataclass
from typing import Any

from fewshot_tf.backbones import BACKBONES
from fewshot_tf.config.aliases import ALIASES
from fewshot_tf.config.fields import Setting, setting
from fewshot_tf.config.shipped_weights import WEIGHTS
from fewshot_tf.heads import HEADS, OWN_HEAD
from fewshot_tf.methods.options import FEATURES, MOST_ZOOMS, POOLINGS, Options
from fewshot_tf.methods.registry import method_names
from pipelines.episode import AUGMENTATIONS, EpisodeShape
from pipelines.errors import UserError, unknown_name

SMALLEST_SIZE = 16
# They say where and how fast a run computes, so they may change when it resumes.
DEVICE_SETTINGS = ("precision", "xla", "cpu_devices")


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The fields of a `Config`, and what follows from them alone."""

    data: str | tuple[str, ...] = setting(
        "demo", "demo, a folder, a CSV, BENCHMARK:PATH or tfds:NAME; repeat it for several", repeats=True
    )
    split_seed: int = setting(0, "divides the classes of data that comes without a split")
    drop_small_classes: bool = setting(False, "leave out classes with too few pictures for an episode")
    skip_unreadable: bool = setting(False, "leave out files that cannot be read as pictures")

    method: str = setting("melr", "what makes the model's parts", choices=method_names(), takes_function=True)
    head: str = setting(OWN_HEAD, "what turns features into logits", choices=(*HEADS, OWN_HEAD))
    options: Options = dataclasses.field(default_factory=dict, hash=False)
    """The value of each `PART.ARGUMENT`."""

    backbone: str = setting(
        "conv4-64", "the network that embeds pictures", choices=BACKBONES, takes_function=True
    )
    size: int = setting(84, "the side of the model's input, in pixels", least=SMALLEST_SIZE, most=1024)
    crop: float = setting(1.0, "the share of a picture's short side that is kept", least=0.1, most=1)
    ink: bool = setting(False, "read pictures as dark ink on white, as for Omniglot")
    features: str = setting("pooled", "pool the backbone's map, or keep all of it", choices=FEATURES)
    pooling: str = setting("own", "the backbone's own (Conv4's is a max), or another", choices=POOLINGS)
    mirror: bool = setting(False, "outside training, average each picture's features with its mirror image's")
    zooms: int = setting(0, "outside training, also average with this many central crops", most=MOST_ZOOMS)

    way: int = setting(5, "classes in an episode", least=2)
    shot: int = setting(1, "support pictures a class", least=1)
    query: int = setting(15, "queries a class", least=1)
    train_way: int = setting(5, "`way` for training episodes", least=2)
    train_shot: int = setting(0, "`shot` for training episodes; 0 is the same")
    train_query: int = setting(15, "`query` for training episodes", least=1)
    views: int = setting(1, "episodes over the same classes in each task", least=1, most=8)
    labelled: float = setting(1.0, "the share of the support that has labels", positive=True, most=1)
    use_unlabelled: bool = setting(True, "show the model the support that has no labels")
    query_order: str = setting(
        "shuffled", "'class' lets position tell the label, and marks the run", choices=("shuffled", "class")
    )
    protocol: str = setting(
        "balanced", "meta-dataset draws each episode's way and shots", choices=("balanced", "meta-dataset")
    )

    init: str = setting(
        "", f"starting backbone: a run, a .keras or PyTorch .safetensors file, {', '.join(WEIGHTS)}"
    )
    pretrain_steps: int = setting(1000, "steps of supervised pre-training; with `init` the default is 0")
    pretrain_batch: int = setting(128, "pictures in a pre-training step, over all devices", least=2)
    pretrain_optimizer: str = setting("adam", "muon learns more in a step", choices=("adam", "muon"))
    pretrain_learning_rate: float = setting(3e-3, "the peak rate in pre-training", positive=True)
    pretrain_augment: str = setting("strong", "augmentation in pre-training", choices=AUGMENTATIONS)
    pretrain_size: int = setting(0, "pre-training starts at this size and grows to `size`; 0 is `size`")
    pretrain_head: str = setting("linear", "the classifier in pre-training", choices=("linear", "cosine"))
    pretrain_validate_every: int = setting(0, "`validate_every` for pre-training; 0 is the same")

    steps: int = setting(1000, "steps of meta-training; 0 tests the starting weights")
    tasks: int = setting(0, "tasks in a step, over all devices; 0 is one a device")
    freeze_backbone: bool = setting(False, "train only what follows the backbone, from cached features")
    optimizer: str = setting(
        "adam",
        "sgd has Nesterov momentum 0.9; muon leaves all but convolutions to AdamW",
        choices=("adam", "sgd", "muon"),
    )
    learning_rate: float = setting(5e-4, "the backbone's starting rate", positive=True)
    adapter_rate_factor: float = setting(2.0, "everything else learns this much faster", positive=True)
    weight_decay: float = setting(0.0, "added to the gradient, as in PyTorch")
    schedule: str = setting("cosine", "how the rate falls", choices=("cosine", "halve", "constant"))
    halve_every: int = setting(2000, "steps between halvings, for `schedule=halve`", least=1)
    augment: str = setting("flip", "augmentation in meta-training", choices=AUGMENTATIONS)
    spoil: float = setting(0.0, "in training, mislabel up to this share of one view's shots", most=0.99)
    blend: float = setting(0.0, "also validate the last backbone with this share of the starting one", most=1)
    seed: int = setting(0, "fixes the starting weights, training episodes, augmentation and dropout")

    validate_every: int = setting(500, "steps between validations", least=1)
    validation_episodes: int = setting(600, "episodes in a validation", least=2)
    episodes: int = setting(2000, "test episodes, for each source", least=2)
    episode_seed: int = setting(0, "fixes the validation and test episodes")

    precision: str = setting(
        "auto",
        "of training steps; auto is bfloat16 where it is fast",
        choices=("auto", "float32", "bfloat16"),
    )
    xla: str = setting("auto", "compile the step; auto does so on one GPU", choices=("auto", "on", "off"))
    cpu_devices: int = setting(0, "train on this many logical CPU devices", most=64)

    def __getattr__(self, name: str) -> Any:
        """An alias, such as `dropout`, reads like a field."""
        if name not in ALIASES:
            raise AttributeError(f"A run has no setting '{name}'.")
        return ALIASES[name].read(self.options)

    def as_settings(self) -> dict[str, Any]:
        """Each field and each `PART.ARGUMENT`, as `Config` takes them."""
        return {name: getattr(self, name) for name in FIELDS} | self.options

    @property
    def sources(self) -> tuple[str, ...]:
        """The `data`, as a tuple even if it is one source."""
        return as_sources(self.data)

    @property
    def pretrain_pooling(self) -> str:
        """The pools that multiply channels do well on a backbone that was pre-trained with an average."""
        return "average" if self.pooling in ("rms", "bilinear", "bilinear-fine") else self.pooling

    @property
    def leaking(self) -> bool:
        return self.query_order == "class"

    @property
    def test_shape(self) -> EpisodeShape:
        return self._shape(self.way, self.shot, self.query, views=1)

    @property
    def train_shape(self) -> EpisodeShape:
        return self._shape(self.train_way, self.train_shot or self.shot, self.train_query, self.views)

    def _shape(self, way: int, shot: int, query: int, views: int) -> EpisodeShape:
        labelled = round(shot * self.labelled)
        unlabelled = shot - labelled if self.use_unlabelled else 0
        return EpisodeShape(way, labelled, query, views, unlabelled)


FIELDS = {field.name: field for field in dataclasses.fields(RunSettings) if field.name != "options"}
PLAIN_DEFAULTS: dict[str, Any] = {name: field.default for name, field in FIELDS.items()}
SETTINGS: dict[str, Setting] = {
    **{name: field.metadata["setting"] for name, field in FIELDS.items()},
    **{name: alias.setting for name, alias in ALIASES.items()},
    "options": Setting(str, "any argument of a part, as in head.penalty=2,gate.activation=relu"),
}
"""Every name that a flag or a recipe can set, except those of the form `PART.ARGUMENT`."""


def as_sources(data: str | tuple[str, ...]) -> tuple[str, ...]:
    return (data,) if isinstance(data, str) else data


def checked_setting(name: str, value: Any) -> Any:
    """The value in the setting's type. A part's own argument is checked when the part is made."""
    if "." in name:
        return value
    if name not in SETTINGS:
        raise unknown_name("setting", name, SETTINGS)
    return SETTINGS[name].checked(name, value)


def spelt_out(settings: dict[str, Any]) -> dict[str, Any]:
    """Checked settings in which every alias, and `options`, has become `PART.ARGUMENT`s."""
    settings = dict(settings)
    # `dataclasses.replace` passes the options of the old config, which all other settings beat.
    spelt = dict(settings.pop("options")) if isinstance(settings.get("options"), dict) else {}
    for name, value in settings.items():
        value = checked_setting(name, value)
        if name in ALIASES:
            spelt |= ALIASES[name].spelt_out(value)
        elif name != "options":
            spelt[name] = value
    return spelt | read_options(settings.get("options", ""))


def read_options(text: str) -> Options:
    """The options in a text such as "head.penalty=2,gate.activation=relu"."""
    options = {}
    for item in filter(None, map(str.strip, text.split(","))):
        found = re.fullmatch(r"(\w+\.[\w-]+)\s*=\s*(.+)", item)
        if not found:
            raise UserError(f"`options` takes PART.ARGUMENT=VALUE, such as head.penalty=2, not '{item}'.")
        options[found[1].replace("-", "_")] = read_option_value(found[2])
    return options


def read_option_value(text: str) -> Any:
    """A number or a truth value if the text is one, and else the text."""
    try:
        return json.loads(text.lower())
    except ValueError:
        return text

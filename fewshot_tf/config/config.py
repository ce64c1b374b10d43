"""`Config`: a run's settings, filled in from the method's parts and checked."""

import copy
import dataclasses
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from fewshot_tf.backbones import BACKBONES
from fewshot_tf.config.aliases import ALIASES, alias_of
from fewshot_tf.config.checks import refuse_senseless_combinations
from fewshot_tf.config.defaults import distance_temperature, with_defaults
from fewshot_tf.config.recipes import for_its_shot
from fewshot_tf.config.settings import (
    DEVICE_SETTINGS,
    FIELDS,
    PLAIN_DEFAULTS,
    RunSettings,
    as_sources,
    checked_setting,
    spelt_out,
)
from fewshot_tf.config.shipped_weights import spelt_init
from fewshot_tf.methods.options import MODEL_OPTIONS, Options
from fewshot_tf.methods.own_code import names_function
from pipelines.framing import UNMEASURED, Framing, Tones
from pipelines.sources import DataSpec

if TYPE_CHECKING:
    from fewshot_tf.methods.assembly import Assembly

# A stored file must never choose these, since they name the code that runs and the files that it reads.
NEVER_TAKEN_FROM_STORAGE = frozenset({"method", "backbone", "data", "init"})


class Config(RunSettings):
    """A run's settings in full. Those that you leave out follow from the method, backbone and `data`.

    Each setting is a keyword argument, an attribute, and a flag of `train`. The setting of a part that
    the method lacks is None.

    Examples:
        >>> fs.Config(method="ea-tpn").gate
        'printed'
    """

    given: frozenset[str]
    """The settings that were chosen, and not left to their defaults."""
    tones: Tones = UNMEASURED
    """How the run reads pictures. It is no setting: training takes it from the records."""

    def __init__(self, **settings: Any) -> None:
        given = spelt_out(for_its_shot(settings))
        fields = {name: value for name, value in given.items() if name in FIELDS}
        options = {name: value for name, value in given.items() if name not in FIELDS}
        if "data" in fields:
            sources = [str(DataSpec.parse(source)) for source in as_sources(fields["data"])]
            fields["data"] = checked_setting("data", list(dict.fromkeys(sources)))
        if fields.get("init"):
            fields["init"] = spelt_init(fields["init"])

        method = _assemble(RunSettings(**fields, options=options))
        values = with_defaults(fields, method)
        values |= {"head": method.head_name, "options": options_in_full(method, options)}
        self._fill(values, given)
        refuse_senseless_combinations(self, method)

    @classmethod
    def from_stored(cls, values: dict[str, Any], given: Collection[str] = ()) -> "Config":
        """Exactly these settings, with the plain defaults of any that are newer. It makes no part."""
        fields = spelt_out({name: value for name, value in values.items() if name != "options"})
        config = cls.__new__(cls)
        config._fill(fields | {"options": dict(values["options"])}, given)
        return config

    def changed(self, **fields: Any) -> "Config":
        """A copy with other values in these fields. No default follows them."""
        return Config.from_stored(dataclasses.asdict(self) | fields, self.given).with_tones(self.tones)

    def with_tones(self, tones: Tones) -> "Config":
        config = copy.copy(self)
        object.__setattr__(config, "tones", tones)
        return config

    @property
    def framing(self) -> Framing:
        return Framing(self.size, self.crop, tones=self.tones)

    def assembly(self) -> "Assembly":
        """The method's parts, newly made."""
        return _assemble(self)

    def model_arguments(self) -> dict[str, Any]:
        """The keyword arguments that make a `FewShotModel` of these settings."""
        from fewshot_tf.methods.assembly import configured_backbone

        method = self.assembly()
        return {
            "backbone": configured_backbone(self.backbone, self.ink, self.options),
            "backbone_name": self.backbone,
            "adapters": method.adapters,
            "head": method.head,
            "extra_losses": method.extra_losses,
            **{name: getattr(self, name) for name in (*MODEL_OPTIONS, "size", "crop", "tones")},
        }

    def differences(self, later: "Config", ignored: Collection[str] = ()) -> list[str]:
        """In words, each setting that `later` changes.

        One that both leave to its default is no change, even if a new release has another default.
        """
        chosen = (self.given | later.given | NEVER_TAKEN_FROM_STORAGE) - {*DEVICE_SETTINGS, *ignored}
        before = self
        if (self.method, self.backbone) == (later.method, later.backbone):
            before = self.with_all_options()
        old, new = before.as_settings(), later.as_settings()
        changed = [name for name in old | new if name in chosen and old.get(name) != new.get(name)]
        sentences = []
        for name in dict.fromkeys(map(alias_of, changed)):
            if name in ALIASES:
                old[name], new[name] = getattr(before, name), getattr(later, name)
            sentences.append(f"`{name}` was {old.get(name)!r}, now {new.get(name)!r}")
        return sentences

    def with_all_options(self) -> "Config":
        """The same settings, with any argument of a part that they were stored without."""
        method = self.assembly()
        return self.changed(head=method.head_name, options=options_in_full(method, self.options))

    def resumed_by(self, later: "Config") -> "Config":
        """These stored settings, on the devices that `later` names. First see to `differences`."""
        return self.with_all_options().changed(**{name: getattr(later, name) for name in DEVICE_SETTINGS})

    def _fill(self, values: dict[str, Any], given: Collection[str]) -> None:
        super().__init__(**values)
        object.__setattr__(self, "given", frozenset(given))


def make_config(**settings: Any) -> Config:
    """A whole `Config` from a few settings, as `train` makes it. Without `data`, it is for the demo.

    Args:
        **settings: any of `Config`'s, and `PART.ARGUMENT` for any other argument of a part.

    Returns:
        The settings in full, checked.

    Examples:
        >>> config = fs.make_config(method="melr", shot=5)
        >>> config.views, config.temperature
        (2, 16.0)
    """
    return Config(**{"data": PLAIN_DEFAULTS["data"]} | settings)


def options_in_full(method: "Assembly", options: Options) -> Options:
    """Every argument of the method's parts, so that a stored run outlives a change of their defaults."""
    of_backbone = {name: value for name, value in options.items() if name.startswith("backbone.")}
    return method.options() | of_backbone


def _assemble(settings: RunSettings) -> "Assembly":
    from fewshot_tf.config.strategy import choose_strategy
    from fewshot_tf.methods.assembly import Assembly

    if names_function(settings.method) or settings.backbone not in BACKBONES:
        # A user's part may make a variable at once, after which the devices cannot be chosen.
        choose_strategy(settings.cpu_devices)
    method = Assembly(settings.method, shot=settings.shot, spoil=settings.spoil)
    method.use_head(settings.head)
    method.suggest_temperature(distance_temperature(settings.backbone, settings.shot))
    method.apply(settings.options)
    return method

"""Between settings and parts: a setting reaches the argument of the part that it belongs to."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import keras

from fewshot_tf import heads, layers, losses
from fewshot_tf.backbones import BACKBONES, make_backbone
from fewshot_tf.layers.part import plain_names
from fewshot_tf.methods.own_code import own_function
from fewshot_tf.methods.registry import METHODS, Method, Parts
from fewshot_tf.methods.settings import read_options
from fewshot_tf.methods.spec import MethodSpec
from pipelines.errors import UserError, one_of

MODEL_OPTIONS = ("pooling", "features", "mirror", "zooms")


class Slot(NamedTuple):
    """A kind of part that has settings of its own."""

    name: str
    among: str
    kind: type
    absent: tuple[str, Any]
    """The setting and the value that mean that there is no such part."""
    arguments: dict[str, str]
    """The setting that holds each argument."""
    switches: dict[str, tuple[str, str, str]]
    """For each boolean argument: its setting, and that setting's words for True and False."""

    def arguments_from(self, spec: MethodSpec) -> dict[str, Any]:
        plain = {argument: getattr(spec, name) for argument, name in self.arguments.items()}
        return plain | {arg: getattr(spec, name) == yes for arg, (name, yes, _) in self.switches.items()}

    def settings_from(self, part: keras.Layer) -> dict[str, Any]:
        plain = {name: getattr(part, argument) for argument, name in self.arguments.items()}
        return plain | {
            name: yes if getattr(part, arg) else no for arg, (name, yes, no) in self.switches.items()
        }

    def find(self, parts: Parts) -> Any:
        return next((part for part in parts[self.among] if isinstance(part, self.kind)), None)


SLOTS = (
    Slot(
        "gate",
        "adapters",
        layers.EpisodeGate,
        ("gate", "none"),
        {"activation": "gate_activation"},
        {"order_free": ("gate", "order-free", "printed"), "sees_queries": ("gate_input", "all", "support")},
    ),
    Slot(
        "attention",
        "adapters",
        layers.EpisodeAttention,
        ("attention", "none"),
        {name: f"attention_{name}" for name in ("keys", "targets", "block", "merge")}
        | {"attention_dropout": "attention_dropout", "output_dropout": "dropout"},
        {"across_views": ("attention", "cross", "intra")},
    ),
    Slot(
        "consistency",
        "extra_losses",
        losses.Consistency,
        ("consistency", "none"),
        {"kind": "consistency", "weight": "consistency_weight", "temperature": "consistency_temperature"},
        {"standardise": ("consistency_scale", "standard", "raw")},
    ),
    Slot(
        "contrastive",
        "extra_losses",
        losses.Contrastive,
        ("contrastive_weight", 0),
        {"weight": "contrastive_weight", "temperature": "contrastive_temperature"},
        {},
    ),
)


def model_arguments(spec: MethodSpec, method: str = "protonet", options: str = "") -> Parts:
    """`FewShotModel`'s keyword arguments: the method's parts, as the settings change them."""
    backbone = (
        make_backbone(spec.backbone, spec.ink) if spec.backbone in BACKBONES else own_backbone(spec.backbone)
    )
    parts = parts_of(method)
    for slot in SLOTS:
        _fill(slot, parts, spec)
    if spec.head != heads.OWN_HEAD and type(parts["head"]) is not heads.head_class(spec.head):
        parts["head"] = heads.head_class(spec.head)()
    parts["head"] = changed(parts["head"], temperature=spec.temperature)
    parts |= {
        "backbone": backbone,
        **{name: getattr(spec, name) for name in (*MODEL_OPTIONS, "size", "crop")},
    }
    for (part, argument), value in read_options(options).items():
        _set_option(parts, part, argument, value)
    return parts


def parts_of(method: str) -> Parts:
    """What a listed method's function returns, or a user's own, with the blanks filled."""
    parts = (METHODS[method].parts if method in METHODS else own_function(method))()
    known = ("adapters", "head", "extra_losses", *MODEL_OPTIONS)
    if not isinstance(parts, dict) or not set(parts) <= set(known):
        found = sorted(parts) if isinstance(parts, dict) else f"a {type(parts).__name__}"
        raise UserError(f"{method} must return a dict with any of the keys {', '.join(known)}, not {found}.")
    if not isinstance(head := parts.get("head") or heads.Prototypes(), heads.Head):
        raise UserError(f"The head of {method} must be a fewshot_tf.heads.Head, not {head!r}.")
    return parts | {"head": head} | {key: list(parts.get(key, ())) for key in ("adapters", "extra_losses")}


def own_backbone(name: str) -> keras.Layer:
    if not isinstance(backbone := own_function(name)(), keras.Layer):
        raise UserError(f"{name} must return a Keras model, not a {type(backbone).__name__}.")
    return backbone


def described(method: str) -> Method:
    """A method with the settings that its parts amount to, so that no default overwrites them."""
    parts = parts_of(method)
    everything = [*parts["adapters"], parts["head"], *parts["extra_losses"]]
    settings = {"head": heads.OWN_HEAD, "temperature": parts["head"].temperature}
    settings |= {name: parts[name] for name in MODEL_OPTIONS if name in parts}
    settings |= {"views": 2} if _any_is("needs_pairs", everything) else {}
    for slot in SLOTS:
        settings |= slot.settings_from(part) if (part := slot.find(parts)) else {}
    return Method(lambda: parts_of(method), settings, trains_as_tested=_any_is("fixed_size", everything))


def changed(part: keras.Layer, **arguments: Any) -> keras.Layer:
    """The part, made again if it has other arguments."""
    if not (new := {name: value for name, value in arguments.items() if getattr(part, name, None) != value}):
        return part
    try:
        return type(part).from_config(part.get_config() | new)
    except TypeError as error:
        raise UserError(f"{type(part).__name__} does not take {', '.join(new)}. Give it **kwargs.") from error


def _fill(slot: Slot, parts: Parts, spec: MethodSpec) -> None:
    among, found = parts[slot.among], slot.find(parts)
    place = among.index(found) if found else 0 if slot.name == "gate" else len(among)
    if found:
        among.remove(found)
    if getattr(spec, slot.absent[0]) != slot.absent[1]:
        among.insert(place, changed(found or slot.kind(), **slot.arguments_from(spec)))
        among[place].name = slot.name


def _set_option(parts: Parts, name: str, argument: str, value: Any) -> None:
    places: dict[str, tuple[Any, Any]] = {key: (parts, key) for key in ("backbone", "head")}
    for among in (parts["adapters"], parts["extra_losses"]):
        places |= {own: (among, place) for place, own in enumerate(plain_names(among))}
    holder, key = places[one_of("part", name, places)]
    known = [own for own in holder[key].get_config() if own not in ("name", "dtype")]
    holder[key] = changed(holder[key], **{one_of(f"argument of the {name}", argument, known): value})


def _any_is(trait: str, parts: Iterable[keras.Layer]) -> bool:
    return any(getattr(part, trait, False) for part in parts)

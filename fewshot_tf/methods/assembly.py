"""A method's parts, as its function returns them and a run's options change them."""

import inspect
from typing import Any

import keras

from fewshot_tf import heads, layers, losses
from fewshot_tf.backbones import BACKBONES, make_backbone
from fewshot_tf.layers.part import plain_names
from fewshot_tf.methods.options import MODEL_OPTIONS, ROLES, Options
from fewshot_tf.methods.own_code import own_function
from fewshot_tf.methods.registry import Parts, find_method
from pipelines.errors import UserError, one_of

KEYS = ("adapters", "head", "extra_losses", *MODEL_OPTIONS, "defaults", "trains_as_tested")
ROLE_CLASSES = {
    "gate": layers.EpisodeGate,
    "attention": layers.EpisodeAttention,
    "consistency": losses.Consistency,
    "contrastive": losses.Contrastive,
}
KERAS_ARGUMENTS = ("name", "dtype", "trainable")


class Assembly:
    """Calls a method's function, with any of the `offered` settings that the function names."""

    def __init__(self, method: str, **offered: Any) -> None:
        parts = _call_method(method, offered)
        self.adapters: list[keras.Layer] = list(parts.get("adapters", ()))
        self.head: heads.Head = parts.get("head") or heads.Prototypes()
        self.extra_losses: list[keras.Layer] = list(parts.get("extra_losses", ()))
        self.trains_as_tested = bool(parts.get("trains_as_tested"))
        self.defaults = {name: parts[name] for name in MODEL_OPTIONS if name in parts}
        self.defaults |= parts.get("defaults", {})
        self.has_untrainable_head = self.defaults.get("steps") == 0
        if not isinstance(self.head, heads.Head):
            raise UserError(f"The head of {method} must be a fewshot_tf.heads.Head, not {self.head!r}.")

    @property
    def head_name(self) -> str:
        """The head's listed name, if it has one."""
        for name, entry in heads.HEADS.items():
            kind = type(self.head)
            if entry.path.endswith(f":{kind.__name__}") and heads.head_class(name) is kind:
                return name
        return heads.OWN_HEAD

    @property
    def reads_vectors(self) -> bool:
        first_part = [*self.adapters, self.head][0]
        return getattr(first_part, "reads", "vectors") == "vectors"

    def named_parts(self) -> dict[str, keras.Layer]:
        """Each part by the name that options call it."""
        self._name_roles()
        return {
            **dict(zip(plain_names(self.adapters), self.adapters, strict=True)),
            "head": self.head,
            **dict(zip(plain_names(self.extra_losses), self.extra_losses, strict=True)),
        }

    def declaring(self, trait: str) -> dict[str, keras.Layer]:
        """The parts that declare a trait, such as `fixed_size`."""
        return {name: part for name, part in self.named_parts().items() if getattr(part, trait, False)}

    def can_train(self, is_backbone_frozen: bool) -> bool:
        if self.has_untrainable_head:
            return False
        has_own_weights = bool(self.adapters) or heads.head_entry(self.head_name).learnt
        return has_own_weights or not is_backbone_frozen

    def options(self) -> Options:
        """Which roles are filled, and each argument of a part that is a plain value."""
        parts = self.named_parts()
        options: Options = {f"{role}.used": role in parts for role in ROLES}
        for name, part in parts.items():
            for argument, value in _arguments_of(part).items():
                if isinstance(value, bool | int | float | str | None):
                    options[f"{name}.{argument}"] = value
        return options

    def use_head(self, name: str) -> None:
        """Put a listed head in the place of the method's own."""
        if name in (heads.OWN_HEAD, self.head_name):
            return
        if self.has_untrainable_head:
            del self.defaults["steps"]
        self.head = heads.head_class(name)()
        self.has_untrainable_head = heads.head_entry(name).frozen

    def suggest_temperature(self, temperature: float) -> None:
        """Give this τ to a head whose τ depends on the features, unless the method has stated one."""
        depends_on_features = self.head_name in heads.HEADS and not heads.HEADS[self.head_name].temperature
        if depends_on_features and self.head.get_config()["temperature"] is None:
            self.head = _changed("head", self.head, {"temperature": temperature})

    def apply(self, options: Options) -> None:
        """Add, drop and change parts. The arguments of a role that is not filled are passed over."""
        arguments_by_part = _by_part(options)
        arguments_by_part.pop("backbone", None)
        for role in ROLES:
            is_used = arguments_by_part.get(role, {}).pop("used", None)
            if is_used is not None:
                self._fill_role(role, is_used)
        parts = self.named_parts()
        for name, arguments in arguments_by_part.items():
            if name in parts or name not in ROLES:
                one_of("part", name, [*parts, "backbone"])
                self._replace(parts[name], _changed(name, parts[name], arguments))

    def _name_roles(self) -> None:
        for role, kind in ROLE_CLASSES.items():
            of_this_kind = [part for part in self.adapters + self.extra_losses if isinstance(part, kind)]
            if of_this_kind:
                of_this_kind[0].name = role

    def _fill_role(self, role: str, is_used: bool) -> None:
        kind, present = ROLE_CLASSES[role], self.named_parts().get(role)
        parts = self.extra_losses if issubclass(kind, losses.EpisodeLoss) else self.adapters
        if present is not None and not is_used:
            parts.remove(present)
        elif present is None and is_used:
            # A gate scales the backbone's own features, so it comes before other adapters.
            parts.insert(0 if role == "gate" else len(parts), kind())

    def _replace(self, old: keras.Layer, new: keras.Layer) -> None:
        self.adapters = [new if part is old else part for part in self.adapters]
        self.extra_losses = [new if part is old else part for part in self.extra_losses]
        self.head = new if self.head is old else self.head


def configured_backbone(name: str, ink: bool, options: Options) -> keras.Layer:
    """A listed backbone or a user's own, with the `backbone.ARGUMENT` options."""
    backbone = make_backbone(name, ink) if name in BACKBONES else own_backbone(name)
    arguments = _by_part(options).get("backbone")
    return _changed("backbone", backbone, arguments) if arguments else backbone


def own_backbone(name: str) -> keras.Layer:
    backbone = own_function(name)()
    if not isinstance(backbone, keras.Layer):
        raise UserError(f"{name} must return a Keras model, not a {type(backbone).__name__}.")
    return backbone


def fixed_side(backbone: keras.Layer) -> int | None:
    """The side of the pictures that a backbone takes, if it takes only one."""
    for layer in (backbone, *getattr(backbone, "layers", ())):
        if hasattr(layer, "input_shape"):
            shape = layer.input_shape
            return shape[1] if len(shape) == 4 and shape[3] == 3 else None
    return None


def _call_method(method: str, offered: dict[str, Any]) -> Parts:
    function = find_method(method)
    named = inspect.signature(function).parameters
    parts = function(**{name: value for name, value in offered.items() if name in named})
    if not isinstance(parts, dict) or not set(parts) <= set(KEYS):
        found = sorted(parts) if isinstance(parts, dict) else f"a {type(parts).__name__}"
        raise UserError(f"{method} must return a dict with any of the keys {', '.join(KEYS)}, not {found}.")
    return parts


def _by_part(options: Options) -> dict[str, dict[str, Any]]:
    arguments_by_part: dict[str, dict[str, Any]] = {}
    for option, value in options.items():
        part, _, argument = option.partition(".")
        arguments_by_part.setdefault(part, {})[argument] = value
    return arguments_by_part


def _arguments_of(part: keras.Layer) -> dict[str, Any]:
    arguments = {name: value for name, value in part.get_config().items() if name not in KERAS_ARGUMENTS}
    if isinstance(part, heads.Head):
        arguments["temperature"] = part.temperature
    return arguments


def _changed(name: str, part: keras.Layer, arguments: dict[str, Any]) -> keras.Layer:
    """The part, made again if it has other arguments."""
    present = _arguments_of(part) | {"trainable": part.trainable}
    for argument in arguments:
        one_of(f"argument of the {name}", argument, present)
    new = {argument: value for argument, value in arguments.items() if present[argument] != value}
    if not new:
        return part
    try:
        return type(part).from_config(part.get_config() | new)
    except TypeError as error:
        raise UserError(f"{type(part).__name__} does not take {', '.join(new)}. Give it **kwargs.") from error

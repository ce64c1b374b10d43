"""Short names for the arguments of parts. `dropout=0.2` means `attention.output_dropout=0.2`."""

from dataclasses import dataclass
from typing import Any

from fewshot_tf.config.fields import Setting
from fewshot_tf.methods.options import Options


@dataclass(frozen=True)
class ArgumentAlias:
    """Another name for one option."""

    option: str
    setting: Setting
    switch: str = ""
    """The `PART.used` option that a value of 0 turns off, and any other value turns on."""

    @property
    def options(self) -> set[str]:
        return {self.option}

    def spelt_out(self, value: Any) -> Options:
        if self.switch:
            return {self.switch: bool(value), self.option: value}
        return {self.option: value}

    def read(self, options: Options) -> Any:
        """None if the method has no such part."""
        return options.get(self.option)


@dataclass(frozen=True)
class WordAlias:
    """A choice of words, each of which stands for some options."""

    description: str
    meanings: dict[str, Options]

    @property
    def setting(self) -> Setting:
        return Setting(str, self.description, tuple(self.meanings))

    @property
    def options(self) -> set[str]:
        return {option for meaning in self.meanings.values() for option in meaning}

    def spelt_out(self, word: str) -> Options:
        return dict(self.meanings[word])

    def read(self, options: Options) -> str | None:
        """None if the method has no such part."""
        for word, meaning in self.meanings.items():
            if meaning.items() <= options.items():
                return word
        return None


def _number(option: str, description: str, switch: str = "", **limits: Any) -> ArgumentAlias:
    return ArgumentAlias(option, Setting(float, description, **limits), switch)


def _choice(option: str, description: str, *choices: str) -> ArgumentAlias:
    return ArgumentAlias(option, Setting(str, description, choices))


ALIASES: dict[str, ArgumentAlias | WordAlias] = {
    "temperature": _number("head.temperature", "τ, which divides the head's scores", positive=True),
    "attention": WordAlias(
        "attend across episodes (CEAM) or within each (IEAM)",
        {
            "none": {"attention.used": False},
            "cross": {"attention.used": True, "attention.across_views": True},
            "intra": {"attention.used": True, "attention.across_views": False},
        },
    ),
    "attention_keys": _choice(
        "attention.keys", "what is attended to", "support", "prototypes", "all", "all-in-training"
    ),
    "attention_targets": _choice(
        "attention.targets", "what attention updates", "all", "query", "support", "prototypes"
    ),
    "attention_block": _choice(
        "attention.block",
        "the block that MELR's parameter counts imply, or its printed one",
        "feat",
        "printed",
    ),
    "attention_merge": _choice(
        "attention.merge", "how over two episodes combine: MELR Eq. 15 or 16", "mean", "concat"
    ),
    "attention_dropout": _number(
        "attention.attention_dropout", "dropout on the attention weights", most=0.99
    ),
    "dropout": _number("attention.output_dropout", "dropout on the attention block's output", most=0.99),
    "gate": WordAlias(
        "EAEN's episode adaptive module",
        {
            "none": {"gate.used": False},
            "printed": {"gate.used": True, "gate.order_free": False},
            "order-free": {"gate.used": True, "gate.order_free": True},
        },
    ),
    "gate_input": WordAlias(
        "what the gate reads", {"all": {"gate.sees_queries": True}, "support": {"gate.sees_queries": False}}
    ),
    "gate_activation": _choice(
        "gate.activation", "the gate's σ", "softplus", "sigmoid", "relu", "leaky_relu", "elu"
    ),
    "consistency": WordAlias(
        "CECR's loss",
        {
            "none": {"consistency.used": False},
            "kd": {"consistency.used": True, "consistency.kind": "kd"},
            "negcos": {"consistency.used": True, "consistency.kind": "negcos"},
            "l2": {"consistency.used": True, "consistency.kind": "l2"},
            "symkl": {"consistency.used": True, "consistency.kind": "symkl"},
        },
    ),
    "consistency_weight": _number("consistency.weight", "λ, CECR's weight"),
    "consistency_temperature": _number(
        "consistency.temperature", "T, CECR's temperature; by default it is τ", positive=True
    ),
    "consistency_scale": WordAlias(
        "what T divides: the head's scores, or each query's standardised ones",
        {"raw": {"consistency.standardise": False}, "standard": {"consistency.standardise": True}},
    ),
    "contrastive_weight": _number(
        "contrastive.weight", "the weight of FEAT's contrastive loss", switch="contrastive.used"
    ),
    "contrastive_temperature": _number(
        "contrastive.temperature", "the temperature of FEAT's contrastive loss", positive=True
    ),
}


def alias_of(option: str) -> str:
    """The short name that sets this option, or else the option's own name."""
    for name, alias in ALIASES.items():
        if option in alias.options:
            return name
    return option

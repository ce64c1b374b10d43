"""The settings that make a model's parts."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from fewshot_tf.backbones import BACKBONES
from fewshot_tf.heads import HEADS, OWN_HEAD, head_entry
from fewshot_tf.methods.settings import checked, setting
from pipelines.errors import UserError
from pipelines.framing import Framing

SMALLEST_SIZE, MOST_ZOOMS = 16, 4
POOLINGS = ("own", "average", "max", "bilinear", "bilinear-fine")


@dataclass(frozen=True)
class MethodSpec:
    """A model's options. The defaults are a prototypical network on Conv4-64."""

    backbone: str = setting(
        "conv4-64", "the network that embeds pictures", choices=BACKBONES, takes_function=True
    )
    size: int = setting(84, "the side of the model's input, in pixels", least=SMALLEST_SIZE, most=1024)
    crop: float = setting(1.0, "the share of a picture's short side that is kept", least=0.1, most=1)
    ink: bool = setting(False, "read pictures as dark ink on white, as for Omniglot")
    features: str = setting("pooled", "pool the backbone's map, or keep all of it", choices=("pooled", "map"))

    attention: str = setting(
        "none", "attend across episodes (CEAM) or within each (IEAM)", choices=("none", "cross", "intra")
    )
    attention_keys: str = setting(
        "support", "what is attended to", choices=("support", "prototypes", "all", "all-in-training")
    )
    attention_targets: str = setting(
        "all", "what attention updates", choices=("all", "query", "support", "prototypes")
    )
    attention_block: str = setting(
        "feat",
        "the block that MELR's parameter counts imply, or its printed one",
        choices=("feat", "printed"),
    )
    attention_merge: str = setting(
        "mean", "how over two episodes combine: MELR Eq. 15 or 16", choices=("mean", "concat")
    )
    attention_dropout: float = setting(0.1, "dropout on the attention weights", most=0.99)
    dropout: float = setting(0.5, "dropout on the attention block's output", most=0.99)

    gate: str = setting("none", "EAEN's episode adaptive module", choices=("none", "printed", "order-free"))
    gate_input: str = setting("all", "what the gate reads", choices=("all", "support"))
    gate_activation: str = setting(
        "softplus", "the gate's σ", choices=("softplus", "sigmoid", "relu", "leaky_relu", "elu")
    )

    head: str = setting("prototypes", "what turns features into logits", choices=(*HEADS, OWN_HEAD))
    temperature: float = setting(16.0, "τ, which divides the head's scores", positive=True)

    views: int = setting(1, "episodes over the same classes in each task", least=1, most=8)
    consistency: str = setting("none", "CECR's loss", choices=("none", "kd", "negcos", "l2", "symkl"))
    consistency_weight: float = setting(0.1, "λ, CECR's weight")
    consistency_temperature: float = setting(128.0, "T, CECR's temperature", positive=True)
    contrastive_weight: float = setting(0.0, "the weight of FEAT's contrastive loss")
    contrastive_temperature: float = setting(
        16.0, "the temperature of FEAT's contrastive loss", positive=True
    )

    # Keywords only, so that they move none of `Config`'s positional arguments.
    pooling: str = setting(
        "own",
        "the backbone's own (Conv4's is a max), or another",
        choices=POOLINGS,
        keyword_only=True,
    )
    mirror: bool = setting(
        False, "outside training, average each picture's features with its mirror image's", keyword_only=True
    )
    consistency_scale: str = setting(
        "raw",
        "what T divides: the head's scores, or each query's standardised ones",
        choices=("raw", "standard"),
        keyword_only=True,
    )
    zooms: int = setting(
        0, "outside training, also average with this many central crops", most=MOST_ZOOMS, keyword_only=True
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, checked(field, getattr(self, field.name)))
        self._refuse_senseless_combinations()

    @property
    def framing(self) -> Framing:
        return Framing(self.size, self.crop)

    def model_options(self) -> "MethodSpec":
        """These settings alone, without a `Config`'s others."""
        return MethodSpec(
            **{field.name: getattr(self, field.name) for field in dataclasses.fields(MethodSpec)}
        )

    def model_arguments(self) -> dict[str, Any]:
        """The parts and options that make a `FewShotModel` of these settings."""
        from fewshot_tf.methods.assembly import model_arguments

        return model_arguments(self)

    def _refuse_senseless_combinations(self) -> None:
        if self.views == 1 and self.consistency != "none":
            raise UserError(
                "CECR compares the classifiers of two episodes, but `views` is 1. "
                "Pass `views=2`, or `consistency=none`."
            )
        if self.views == 1 and self.attention == "cross":
            raise UserError(
                "CEAM attends to another episode, but `views` is 1. Pass `views=2`, or `attention=intra`."
            )
        for name in ("mirror", "zooms"):
            if getattr(self, name) and self.features == "map":
                raise UserError(f"`{name}` averages pooled features. Drop it, or pass `features=pooled`.")
        if self.contrastive_weight and self.attention == "none":
            raise UserError(
                "The contrastive loss trains the attention block, and there is none. "
                "Pass `attention=intra`, or `contrastive_weight=0`."
            )
        if head_entry(self.head).frozen and (self.attention != "none" or self.gate != "none"):
            raise UserError(
                f"The {self.head} head is made for the backbone's own features, and cannot follow "
                "attention or a gate. Pass `head=prototypes`, or a method without them."
            )

"""What `fit` may choose among. Commands read this to answer `--help` at once."""

AUTO = "auto"
# Each head's penalties where it is cross-validated, the most often best one first.
PENALTIES = {
    "prototypes": (0.0,),
    "whitened": (3.0, 10.0, 1.0, 0.3),
    "ridge": (1.0, 3.0, 0.3),
    "logistic": (1.0, 0.1),
}
HEAD_NAMES = (AUTO, *PENALTIES)
LEAST_TO_ESTIMATE = 10

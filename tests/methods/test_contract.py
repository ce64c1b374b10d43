"""What every registered method must do. A newly registered one is covered without more."""

from fewshot_tf.methods.registry import method_names
from fewshot_tf.testing import MethodContract
from tests.tiny import BACKBONE

CONTRACTS = {name: {"method": name, "settings": {"backbone": BACKBONE}} for name in method_names()} | {
    "melr": {"method": "melr"},
    "melr-with-spoilt-shots": {"method": "melr", "settings": {"backbone": BACKBONE, "spoil": 0.5}},
    "ceam-with-the-gate": {"method": "ceam", "settings": {"backbone": BACKBONE, "gate": "order-free"}},
    "cecr-with-tpn": {"method": "tpn", "settings": {"backbone": BACKBONE, "views": 2, "consistency": "kd"}},
}
for name in ("maml", "maml-first-order"):
    CONTRACTS[name]["settings"]["options"] = "head.steps=2"
    CONTRACTS[name]["steps"] = 200
globals().update({f"Test-{name}": type(name, (MethodContract,), body) for name, body in CONTRACTS.items()})

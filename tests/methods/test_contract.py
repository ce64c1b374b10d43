"""What every registered method must do. A newly registered one is covered without more."""

import pytest

from fewshot_tf import Config, make_config
from fewshot_tf.methods.assembly import described
from fewshot_tf.methods.registry import METHODS
from fewshot_tf.testing import MethodContract
from tests.tiny import BACKBONE

CONTRACTS = {name: {"method": name, "settings": {"backbone": BACKBONE}} for name in METHODS} | {
    "melr": {"method": "melr"},
    "ceam-with-the-gate": {"method": "ceam", "settings": {"backbone": BACKBONE, "gate": "order-free"}},
    "cecr-with-tpn": {"method": "tpn", "settings": {"backbone": BACKBONE, "views": 2, "consistency": "kd"}},
}
for name in ("maml", "maml-first-order"):
    CONTRACTS[name]["settings"]["options"] = "head.steps=2"
    CONTRACTS[name]["steps"] = 200
globals().update({f"Test-{name}": type(name, (MethodContract,), own) for name, own in CONTRACTS.items()})


@pytest.mark.parametrize("name", METHODS)
def test_a_methods_settings_are_those_of_its_parts(name):
    config, of_parts = Config(method=name), described(name).settings
    parts = METHODS[name].parts()
    assert {key: getattr(config, key) for key in of_parts if key != "head"} == {
        key: value for key, value in of_parts.items() if key != "head"
    }
    made = make_config(method=name, size=16).model_arguments()
    for key in ("adapters", "extra_losses"):
        assert list(map(type, made[key])) == list(map(type, parts.get(key, [])))
    assert type(made["head"]) is type(parts["head"])

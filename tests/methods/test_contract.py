"""What every registered method must do. A newly registered one is covered without more."""

import pytest

from fewshot_tf import Config, make_config
from fewshot_tf.methods.assembly import described
from fewshot_tf.methods.registry import METHODS
from fewshot_tf.testing import MethodContract

CONTRACTS = {name: {"method": name} for name in METHODS} | {
    "ceam-with-the-gate": {"method": "ceam", "settings": {"gate": "order-free"}},
    "cecr-with-tpn": {"method": "tpn", "settings": {"views": 2, "consistency": "kd"}},
}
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

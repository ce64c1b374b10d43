"""A module for each paper. None imports TensorFlow until one of its functions is called."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

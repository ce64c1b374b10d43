"""Hyper-parameter search. It starts runs through `fewshot_tf`, which never imports it."""

__all__: list[str] = []

"""Pictures to TFRecords to episodes. Users import what is public from `fewshot_tf`."""

__all__: list[str] = []

"""The `fewshot-tf` command, which starts each verb by its module's name."""

import importlib
import sys
from collections.abc import Sequence
from importlib import metadata

from pipelines.errors import unknown_name

VERBS = {
    "train": ("fewshot_tf.train", "train, test and export a few-shot method"),
    "prepare": ("fewshot_tf.prepare", "turn pictures into records, and summarise them"),
    "evaluate": ("fewshot_tf.evaluate", "score runs on the same episodes, or test and compare classifiers"),
    "audit": ("fewshot_tf.audit", "look for leaks in a run's result"),
    "report": ("fewshot_tf.report", "write runs' tables and figures as one page"),
    "reproduce": ("fewshot_tf.reproduce", "run a paper's table, and print ours beside it"),
    "tune": ("tuning.__main__", "search λ, T or other settings on validation classes"),
    "fit": ("fewshot_tf.fit", "make a classifier from a few photos a class"),
    "predict": ("fewshot_tf.predict", "label pictures with a classifier"),
    "add": ("fewshot_tf.add", "teach a classifier more examples and corrections, or go back"),
    "calibrate": ("fewshot_tf.calibrate", "find which answers need no checking, with a proven error rate"),
    "label": ("fewshot_tf.label", "label a folder of photos in your browser, with a classifier's help"),
    "suggest": ("fewshot_tf.suggest", "pick the pictures that are most worth labelling"),
    "embed": ("fewshot_tf.embed", "write pictures' features as arrays"),
    "export": ("fewshot_tf.export", "publish a model for TF Serving, a phone or a browser"),
    "serve": ("fewshot_tf.serve", "answer TF Serving's REST requests, and show a page to drop a photo on"),
}


def main(argv: Sequence[str] | None = None) -> int:
    verb, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if verb in VERBS:
        return importlib.import_module(VERBS[verb][0]).main(rest)
    if verb == "--version":
        print(metadata.version("fewshot-tf"))
    elif verb in ("-h", "--help"):
        print("usage: fewshot-tf COMMAND [--help]\n")
        print(*(f"  {name:<11}{summary}" for name, (_, summary) in VERBS.items()), sep="\n")
    else:
        print(f"error: {unknown_name('command', verb, VERBS)}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())

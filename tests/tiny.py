"""A backbone whose graph is half of Conv4's, since tracing is most of a small test's time."""

import fewshot_tf as fs

BACKBONE = "tests.tiny:backbone"


def backbone():
    return fs.backbones.Conv4(widths=(16, 16))

"""Progress bars and notes. They are silent until a command, or the caller, turns the logger up."""

import logging
import sys

from tqdm import tqdm

log = logging.getLogger("fewshot_tf")


def progress_bar(title: str, total: int, unit: str, done: int = 0) -> tqdm:
    """A bar with time left on stderr; in a log file it is redrawn twice a minute."""
    on_screen = sys.stderr.isatty()
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        disable=not log.isEnabledFor(logging.INFO),
        mininterval=0.2 if on_screen else 30,
        maxinterval=10 if on_screen else 60,
        delay=1,
        smoothing=0.02,
        dynamic_ncols=True,
        leave=False,
    )

"""The library's messages name arguments, as `way` or `way=3`. A command shows them as its flags."""

import re
from collections.abc import Collection

from fewshot_tf.config.settings import SETTINGS

_ARGUMENT = re.compile(r"`([a-z][a-z_]*)(?:=([^`]+))?`")


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def with_flags(message: str, flags: Collection[str] = ()) -> str:
    """The message with each of these flags' arguments, and each of `train`'s settings, spelt as a flag."""

    def spelt(found: re.Match[str]) -> str:
        name, value = found.groups()
        flag = flag_of(name)
        if flag not in flags and name not in SETTINGS:
            return found[0]
        if value in (None, "True"):
            return flag
        if value == "False":
            return flag.replace("--", "--no-")
        return flag + " " + value.strip('"')

    return _ARGUMENT.sub(spelt, message)

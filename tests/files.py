"""Folders of small files, for tests that list pictures without reading them."""


def touch(root, *names):
    return write(root, dict.fromkeys(names, ""))


def write(root, contents):
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root

import errno
from pathlib import Path

import pytest

from pipelines.errors import UserError
from pipelines.storage import remove_partials, replacing


@pytest.mark.parametrize("can_undo", [True, False])
def test_a_failed_second_rename_keeps_the_old_folder(tmp_path, monkeypatch, can_undo):
    def failing(*_):
        if not can_undo:
            monkeypatch.setattr(Path, "rename", failing)
        raise OSError(errno.EIO, "Input/output error")

    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").touch()
    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(UserError, match="Could not write") as raised, replacing(tmp_path / "out") as partial:
        partial.mkdir()
    remove_partials(tmp_path)
    [kept] = tmp_path.iterdir()
    assert (kept / "old").exists() and str(kept) in str(raised.value) and (kept.name == "out") == can_undo

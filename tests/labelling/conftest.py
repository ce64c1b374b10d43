import pytest

from tests.synthetic import blotches


@pytest.fixture
def heap(tmp_path, monkeypatch):
    """Twenty pictures of each of three colours, which their names tell."""
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "heap").mkdir()
    for colour in ("red", "green", "blue"):
        for number in range(20):
            blotches(colour, 100 + number).save(folder / f"{colour}-{number:02}.png")
    return folder

import subprocess
import sys

import pytest

from fewshot_tf import export
from tests.synthetic import photo


@pytest.fixture(scope="session")
def version(fitted, tmp_path_factory):
    """`fitted`, exported once."""
    base = tmp_path_factory.mktemp("saved_models") / "my-classifier"
    assert export.main([str(fitted), "--out", str(base)]) == 0
    return base / "1"


@pytest.fixture(scope="session")
def photo_forms(shared, tmp_path_factory):
    """One photo as cameras and editors save it, in `forms`; beside it, `broken` files and `litter`."""
    folder = tmp_path_factory.mktemp("forms")
    photo().save(folder / "photo.png")
    maker = shared("tools/make_photo_forms.py")
    subprocess.run([sys.executable, maker, folder / "photo.png", folder], check=True)
    return folder

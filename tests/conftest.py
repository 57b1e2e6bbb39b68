import hashlib
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

SOURCE = Path(__file__).parents[1] / "src"

# Numba's cache goes stale when a callee in another file changes, so the kernels' text names it.
_texts = [path.read_bytes() for path in sorted(SOURCE.rglob("*.py"))]
_digest = hashlib.sha256(
    b"".join(text for text in _texts if b"numerics.jit" in text or b"numba" in text)
).hexdigest()
os.environ.setdefault("NUMBA_CACHE_DIR", f"{tempfile.gettempdir()}/freerun-{_digest[:16]}")
os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def records():
    """The folder of real records, which the project does not ship."""
    folder = os.environ.get("FREERUN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FREERUN_DATA does not name the folder of real records")
    return Path(folder)

"""The environments that the peers run in, each installed when it is first needed."""

import subprocess
import sys
import venv
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
ROOT = FOLDER.parent


def with_peers():
    """The Python that has freerun and all its peers but one."""
    return _python("peers", "-e", ROOT, also=(ROOT / "pyproject.toml").read_bytes())


def with_jax():
    """The Python that has jax-sysid, which pins an old NumPy."""
    return _python("peers-jax")


def _python(name, *more, also=b""):
    """Install what `name`.txt lists, unless these very requirements already are."""
    # The name .venv keeps it out of git, and out of the linters' way.
    folder, listed = FOLDER / ".venv" / name, FOLDER / f"{name}.txt"
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    wanted, installed = listed.read_bytes() + also, folder / "installed"
    if not (installed.exists() and installed.read_bytes() == wanted):
        print(f"Installing {listed.name} into {folder}", flush=True)
        venv.create(folder, clear=True, with_pip=True)
        if subprocess.call([python, "-m", "pip", "install", "--quiet", "-r", listed, *more]):
            sys.exit("the peers could not be installed; pip says why above")
        installed.write_bytes(wanted)
    return python

"""Run the races, all or those named, beside the peers in an environment of their own.

python -m benchmarks [race ...]
"""

import argparse
import subprocess
import sys
import venv
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
ROOT = FOLDER.parent
# The name .venv keeps it out of git, and out of the linters' way.
ENVIRONMENT = FOLDER / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
PEERS = FOLDER / "peers.txt"


def install():
    """Install freerun and the peers, unless these very requirements already are."""
    wanted = PEERS.read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    installed = ENVIRONMENT / "installed"
    if installed.exists() and installed.read_bytes() == wanted:
        return
    print(f"Installing the peers into {ENVIRONMENT}", flush=True)
    venv.create(ENVIRONMENT, clear=True, with_pip=True)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "-e", ROOT, "-r", PEERS]):
        sys.exit("the peers could not be installed; pip says why above")
    installed.write_bytes(wanted)


def main():
    races = sorted(path.stem.removeprefix("race_") for path in FOLDER.glob("race_*.py"))
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__.splitlines()[0])
    parser.add_argument("race", nargs="*", help=f"any of: {', '.join(races)}")
    chosen = [name.removeprefix("race_") for name in parser.parse_args().race] or races
    if unknown := [name for name in chosen if name not in races]:
        parser.error(f"no race is named {', '.join(unknown)}; there are: {', '.join(races)}")
    install()
    failed = []
    for name in chosen:
        print(f"\n== {name} ==", flush=True)
        if subprocess.call([PYTHON, "-m", f"benchmarks.race_{name}"], cwd=ROOT):
            failed.append(name)
    if failed:
        sys.exit(f"\nfailed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

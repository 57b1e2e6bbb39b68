"""Set freerun up in .venv, then run its demonstration or its checks.

python3 run.py demo
python3 run.py test [arguments for pytest]
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(*arguments: object, python: object = PYTHON) -> int:
    return subprocess.run([str(part) for part in (python, *arguments)], cwd=ROOT).returncode


def install(target: str) -> None:
    """Install `target` into .venv, unless that was done for today's requirements."""
    wanted = f"{ROOT}\n{(ROOT / 'pyproject.toml').read_text(encoding='utf-8')}"
    receipt = VENV / f"installed{target}.txt"
    if PYTHON.exists() and receipt.exists() and receipt.read_text(encoding="utf-8") == wanted:
        return
    print(f"Installing freerun and its dependencies into {VENV}", flush=True)
    if run("-m", "venv", VENV, python=sys.executable):
        sys.exit("Could not create .venv. On Debian and Ubuntu, install python3-venv first.")
    if run("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", target):
        sys.exit("The installation failed; pip's message is above.")
    receipt.write_text(wanted, encoding="utf-8")


def demo() -> int:
    install(".")
    return run(ROOT / "examples" / "demo.py")


def test(pytest_arguments: list[str]) -> int:
    """Run every check, so that one failure does not hide the next."""
    install(".[test]")
    checks = [
        ["ruff", "check"],
        ["ruff", "format", "--check"],
        ["mypy"],
        ["mkdocs", "build", "--quiet"],
        ["pytest", "-n", "2", *pytest_arguments],
    ]
    failed = []
    for check in checks:
        print("$", *check, flush=True)
        if run("-m", *check):
            failed.append(" ".join(check))
    print(f"Failed: {', '.join(failed)}" if failed else "All checks passed.")
    return 1 if failed else 0


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (this script may be started by any Python)
        sys.exit("freerun needs Python 3.11 or later.")
    if arguments == ["demo"]:
        return demo()
    if arguments[:1] == ["test"]:
        return test(arguments[1:])
    sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Run the races, all or those named, beside the peers in an environment of their own.

python -m benchmarks [race ...]
"""

import argparse
import os
import subprocess
import sys
import time

from benchmarks.environments import FOLDER, ROOT, with_peers


def main():
    races = sorted(path.stem.removeprefix("race_") for path in FOLDER.glob("race_*.py"))
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__.splitlines()[0])
    parser.add_argument("race", nargs="*", help=f"any of: {', '.join(races)}")
    chosen = [name.removeprefix("race_") for name in parser.parse_args().race] or races
    if unknown := [name for name in chosen if name not in races]:
        parser.error(f"no race is named {', '.join(unknown)}; there are: {', '.join(races)}")
    python, failed = with_peers(), []
    environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ}
    for name in chosen:
        print(f"\n== {name} ==", flush=True)
        began = time.perf_counter()
        if subprocess.call([python, "-m", f"benchmarks.race_{name}"], cwd=ROOT, env=environment):
            failed.append(name)
        print(f"({time.perf_counter() - began:.0f} s)")
    if failed:
        sys.exit(f"\nfailed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

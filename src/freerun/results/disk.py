"""Reading and replacing the user's files, with every failure as a `DataError`."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from freerun.errors import DataError


def read_start(path: str | os.PathLike[str], most_bytes: int) -> bytes:
    """The file, or its beginning if it is longer."""
    source = _as_path(path)
    try:
        with source.open("rb") as file:
            return file.read(most_bytes)
    except (OSError, ValueError) as error:
        raise DataError(f"cannot read {path}: {_cause(error)}") from error


def write_whole(path: str | os.PathLike[str], text: str, action: str) -> None:
    """As UTF-8. `action` completes "cannot ... to the path" in the message of a failure."""
    with replacing(path, action) as file:
        file.write(text.encode())


@contextmanager
def replacing(path: str | os.PathLike[str], action: str) -> Iterator[BinaryIO]:
    """Write beside `path` and then rename, so that no reader or crash meets half a file."""
    with _drafting(path, action) as (draft, target):
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def require_replaceable(path: str | os.PathLike[str], action: str) -> None:
    """Fail now as `replacing` would later, and leave the file as it is."""
    with _drafting(path, action) as (draft, _):
        draft.touch(exist_ok=False)


def located(path: str | os.PathLike[str]) -> Path:
    """The file that a path leads to, through any links."""
    return Path(os.path.realpath(_as_path(path)))


@contextmanager
def _drafting(path: str | os.PathLike[str], action: str) -> Iterator[tuple[Path, Path]]:
    """A name for a draft, which does not outlive the block, and the file that it is for."""
    given = _as_path(path)
    try:
        target = located(given)
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise OSError("it is there already, and is no file that can be written")
        draft = target.with_name(f".freerun-{secrets.token_hex(8)}.tmp")
        try:
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)
    except (OSError, ValueError) as error:
        # Windows replaces no file that another program has open.
        advice = "; close it if it is open elsewhere" * isinstance(error, PermissionError)
        raise DataError(f"cannot {action} to {path}: {_cause(error)}{advice}") from error


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise DataError(f'a path is needed, such as "model.json"; got {type(path).__name__}')
    return Path(path).expanduser()


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)

"""Reading and replacing the user's files, with every failure as a `DataError`."""

import os
import secrets
import shutil
from pathlib import Path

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
    target = _as_path(path)
    try:
        _replace(Path(os.path.realpath(target)), text.encode())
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


def _replace(path: Path, content: bytes) -> None:
    """Write beside `path` and then rename, so that no reader or crash meets half a file."""
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise OSError("it is there already, and is no file that can be written")
    draft = path.with_name(f".freerun-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

"""A tree of plain data as a zip: one JSON header, and an entry for each array in it."""

import io
import json
import os
import secrets
import shutil
import zipfile
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

HEADER = "header.json"


def _as_json(value: Any, **layout: Any) -> bytes:
    def refuse(item: object) -> NoReturn:
        raise ValueError(f"cannot save {item!r}: a model file holds only numbers, text and arrays")

    return json.dumps(value, default=refuse, **layout).encode()


def _set_aside(value: Any, name: str, entries: dict[str, bytes]) -> Any:
    """The value as JSON holds it, with each array moved into `entries`."""
    if isinstance(value, dict):
        return {key: _set_aside(item, f"{name}/{key}", entries) for key, item in value.items()}
    if isinstance(value, list):
        return [_set_aside(item, f"{name}/{i}", entries) for i, item in enumerate(value)]
    if not isinstance(value, np.ndarray):
        return value.item() if isinstance(value, np.generic) else value
    if value.dtype.hasobject:
        # NumPy would pickle these, and its fixed-width text pads every name to the longest.
        name, content = f"{name[1:]}.json", _as_json(value.tolist(), separators=(",", ":"))
    else:
        buffer = io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        name, content = f"{name[1:]}.npy", buffer.getvalue()
    entries[name] = content
    return {"entry": name}


def write(tree: dict[str, Any], path: Path) -> None:
    """Whole or not at all. The same tree gives the same bytes."""
    entries: dict[str, bytes] = {}
    header = _as_json(_set_aside(tree, "", entries), indent=1)
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is a folder or a device, not a file")
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            with zipfile.ZipFile(file, "w") as archive:
                for name, content in ({HEADER: header} | entries).items():
                    # Fitted floats hardly shrink, so deflating them would only cost time.
                    is_floats = b"'descr': '<f" in content[:32]
                    method = zipfile.ZIP_STORED if is_floats else zipfile.ZIP_DEFLATED
                    archive.writestr(zipfile.ZipInfo(name), content, method, compresslevel=1)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def read_header(archive: zipfile.ZipFile) -> Any:
    return json.loads(archive.read(HEADER)) if HEADER in archive.namelist() else None


def with_arrays(value: Any, archive: zipfile.ZipFile) -> Any:
    """A part of the header, with each reference to an entry replaced by its array."""
    if isinstance(value, list):
        return [with_arrays(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() != {"entry"}:
        return {key: with_arrays(item, archive) for key, item in value.items()}
    # Reading an entry whole verifies its checksum before anything is parsed.
    content = archive.read(value["entry"])
    if value["entry"].endswith(".json"):
        return np.array(json.loads(content), dtype=object)
    return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)

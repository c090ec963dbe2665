"""A wrapper's file: a zip, whose checksum shows damage, around a pickle of builtins, NumPy arrays and tensors."""

import io
import os
import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from sb3_explore import _checks
from sb3_explore._files import replacing
from sb3_explore.state.formats.unpickling import DataUnpickler, read_tensors, with_tensors

_MEMBER = "sb3_explore_bonus.pickle"
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, EOFError, ValueError, TypeError, LookupError,
    AttributeError, ImportError, MemoryError, OverflowError, NotImplementedError, RuntimeError,
)  # fmt: skip


def write(path: Any, state: dict[str, Any]) -> None:
    """A path without a suffix gets ``.pkl``."""
    with replacing(path, ".pkl") as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_MEMBER, with_tensors(state).data)


def read(path: Any) -> Any:
    """What ``write`` was given, or what a release that wrote a bare pickle was."""
    if isinstance(path, str | os.PathLike):
        data = Path(path if os.path.isfile(path) or not os.path.isfile(f"{path}.pkl") else f"{path}.pkl").read_bytes()
    else:
        data = path.read()
    try:
        if data.startswith(b"PK"):
            return read_tensors(np.frombuffer(zipfile.ZipFile(io.BytesIO(data)).read(_MEMBER), np.uint8))
        return DataUnpickler(io.BytesIO(data)).load()
    except _checks.UntrustedError:
        raise
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged or cut short, or was not written by a bonus wrapper's save().") from error

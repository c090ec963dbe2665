"""Writing a file so that an interruption cannot cost the one that was there before."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


@contextmanager
def replacing(path: Any, suffix: str = "") -> Iterator[IO[bytes]]:
    """A binary file that takes the place of ``path`` once the block has ended without an error.

    :param path: A path, whose folder is made if need be; or an open file, which is written to as it is.
    :param suffix: Added to a path that has none, as SB3's ``save`` does.
    """
    if not isinstance(path, str | os.PathLike):
        yield path
        return
    target = Path(path)
    target = (target if target.suffix else target.with_name(target.name + suffix)).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

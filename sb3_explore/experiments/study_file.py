"""Reading YAML: a study file, or the value of a flag."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from sb3_explore import _checks


class _Loader(yaml.SafeLoader):
    """Safe YAML that reads ``3e-4`` and ``1e5`` as numbers and refuses a repeated key instead of dropping one."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_exponent(self, node: yaml.ScalarNode) -> float:
        number = float(node.value)
        return int(number) if number.is_integer() else number  # SB3 needs an int for `buffer_size: 1e5`


_Loader.add_implicit_resolver("!exponent", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789"))
_Loader.add_constructor("!exponent", _Loader.construct_exponent)


def parse_yaml(source: str | bytes, where: str) -> Any:
    """The data in ``source``. Bytes may be UTF-8, or UTF-16 with a byte-order mark. ``where`` opens error messages."""
    try:
        return yaml.load(source, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        pasted = error.problem_mark and "\xa0" in (error.problem_mark.buffer or "")
        mend = " The text has no-break spaces, as from a web page; type plain ones." if pasted else ""
        raise ValueError(f"{where}{line}: invalid YAML: {error.problem}.{mend}") from error
    except yaml.reader.ReaderError as error:
        raise ValueError(f"{where}: unreadable text at position {error.position}. Save it as UTF-8.") from error


def read_study_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arguments of ``Study`` that a file holds."""
    settings = parse_yaml(Path(path).read_bytes(), str(path))
    if not isinstance(settings, dict):
        raise ValueError(f"{path} must hold a mapping with the keys `envs` and `methods`; got {settings!r:.60}.")
    if (version := _checks.integer("format", settings.pop("format", 1), at_least=1)) > 1:
        raise ValueError(f"{path} has format {version!r}, and this version reads format 1. Upgrade sb3_explore.")
    return settings

"""Reading YAML: a study file, or the value of a flag."""

import inspect
import os
import re
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from sb3_explore import _checks

_COUNT = re.compile(r"^n_|(steps|seeds|episodes|size|starts|horizon|length|interval|freq)$")
#: A number that was put in quotes.
NUMBER = r"[-+.\d][-+.\deE]*"
_WORDS = {"true": True, "false": False, "none": None, "null": None}


class SettingError(ValueError):
    """A bad value, with what a study file needs to find its line."""

    def __init__(self, key: str, value: str, problem: str) -> None:
        super().__init__(f"`{key}` {problem}")
        self.key, self.value = key, value


def refuse_separator(key: str, value: Any) -> Any:
    """``value``, unless it is a count such as ``100.000``, which half of the world reads as 100,000, or has a
    decimal comma.
    """
    if (
        isinstance(value, str)
        and _COUNT.search(key)
        and re.fullmatch(r"[1-9]\d{0,2}([.,]000)+|[1-9]\d{0,2}(,\d{3})+", value)
    ):
        raise SettingError(key, value, f"is {value}. Write it without a separator: {re.sub('[.,]', '', value)}.")
    if isinstance(value, str) and key != "label" and re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", value):
        raise SettingError(key, value, f"is {value}. Write a number with a point: {value.replace(',', '.')}.")
    return value


def as_meant(function: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Arguments without text where ``function`` expects a number, a flag or None: any text would count as true."""
    defaults: dict[str, Any] = {}
    for owner in reversed(function.__mro__[:-1]) if isinstance(function, type) else [function]:
        with suppress(TypeError, ValueError):  # compiled code may have no signature
            defaults |= {name: item.default for name, item in inspect.signature(owner).parameters.items()}
    meant = dict(kwargs)
    for key, value in kwargs.items():
        if isinstance(defaults.get(key), int | float):
            refuse_separator(key, value)
        if isinstance(value, str) and type(defaults.get(key)) is float and not re.fullmatch(NUMBER, value):
            raise SettingError(key, value, f"must be a number; got {value!r}.")
        if isinstance(value, str) and isinstance(defaults.get(key), bool):
            if value.lower() not in _WORDS:
                raise SettingError(key, value, f"must be true or false; got {value!r}.")
            meant[key] = _WORDS[value.lower()]
        elif isinstance(value, str) and value == "None" and defaults.get(key, "") is None:
            meant[key] = None
    return meant


class _Loader(yaml.SafeLoader):
    """Safe YAML that reads what was typed: ``3e-4``, ``010`` and ``None``. It refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
            if node.flow_style and str(key.value).isdigit() and value.value == "":
                problem = f"a comma before {key.value} splits a number in two. Write it with a point, and no separators"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            try:
                if not getattr(value, "style", None):  # what is in quotes may be text
                    refuse_separator(str(key.value), value.value)
            except SettingError as error:
                raise yaml.MarkedYAMLError(problem=str(error).rstrip("."), problem_mark=value.start_mark) from None
        return super().construct_mapping(node, deep)

    def construct_integer(self, node: yaml.ScalarNode) -> int | str:
        """YAML 1.1 would read 010 as 8, and 1:30 as 90."""
        if ":" in node.value:
            return node.value
        digits = node.value.replace("_", "")
        return int(digits) if digits.lstrip("+-").isdigit() else self.construct_yaml_int(node)

    def construct_exponent(self, node: yaml.ScalarNode) -> float:
        number = float(node.value)
        return int(number) if number.is_integer() else number  # SB3 needs an int for `buffer_size: 1e5`


_Loader.add_implicit_resolver("!exponent", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789"))
_Loader.add_constructor("!exponent", _Loader.construct_exponent)
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("None$"), ["N"])
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"[-+]?0\d+$"), list("-+0"))
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_integer)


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


def line_of(path: str | os.PathLike[str], error: SettingError) -> int | None:
    """The first line of a file that gives this key this value."""
    tokens = yaml.scan(Path(path).read_bytes())
    scalars: list[Any] = [token for token in tokens if isinstance(token, yaml.ScalarToken)]
    lines = (b.start_mark.line + 1 for a, b in pairwise(scalars) if (a.value, b.value) == (error.key, error.value))
    return next(lines, None)


def read_study_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arguments of ``Study`` that a file holds."""
    settings = parse_yaml(Path(path).read_bytes(), str(path))
    if not isinstance(settings, dict):
        raise ValueError(f"{path} must hold a mapping with the keys `envs` and `methods`; got {settings!r:.60}.")
    if (version := _checks.integer("format", settings.pop("format", 1), at_least=1)) > 1:
        raise ValueError(f"{path} has format {version!r}, and this version reads format 1. Upgrade sb3_explore.")
    return settings

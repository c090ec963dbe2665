"""A MkDocs hook that fills api.md with an entry for every public name, so that a new export needs no edit there."""

import argparse
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import gymnasium as gym

import sb3_explore
from sb3_explore import cli

MARKER = "<!-- reference -->"
#: An entry goes under the first heading whose package holds it.
HEADINGS = {
    "callbacks": "Callbacks",
    "diagnosis": "Diagnosis",
    "wrappers": "Wrappers",
    "integration": "EnvPool",
    "bonuses": "Bonuses",
    "observations": "Bonuses",
    "representations": "Representations",
    "agents.tabular": "Tabular agents",
    "agents.kernel": "Kernel agents",
    "kernels": "Kernel agents",
    "agents.lsvi": "LSVI agents",
    "agents": "AWR, and the base of the provable agents",
    "mdp": "Models",
    "planners": "Planners",
    "envs": "Envs",
    "experiments": "Experiments",
}
#: What is public without being in an ``__all__`` or being a registered env.
UNEXPORTED = [
    "agents.tabular.base.TabularAgent",
    "agents.tabular.reward_free.RewardFreeAgent",
    "agents.lsvi.base.LSVIAgent",
    "envs.twin_rooms.room_invariant",
    "experiments.study.Study",
    "experiments.suites.suite_study",
    "experiments.runner.run_jobs",
    "experiments.runner.results",
    "experiments.statistics.interquartile_mean",
    "experiments.statistics.bootstrap_interval",
    "experiments.statistics.bootstrap_difference",
    "experiments.reproductions.reproduce",
    "kernels.bounds",
    "kernels.coverings.covering_number",
    "kernels.coverings.covering_dimension",
    "mdp.bounds",
    "planners.base.Planner",
]


def on_page_markdown(markdown: str, **_: Any) -> str:
    """MkDocs calls this with each page."""
    return markdown.replace(MARKER, reference()) if MARKER in markdown else markdown


def reference() -> str:
    """The entries in mkdocstrings' syntax, and then the command line's help."""
    entries = public_names()
    sections: dict[str, list[str]] = {heading: [] for heading in HEADINGS.values()}
    for item, path in entries.items():
        module = _identifier(item).removeprefix("sb3_explore.")
        heading = next(heading for package, heading in HEADINGS.items() if module.startswith(f"{package}."))
        sections[heading].append(_entry(item, path, entries))
    parts = [f"## {heading}\n\n" + "\n".join(texts) for heading, texts in sections.items()]
    return "\n".join([*parts, "## The command line\n", *_commands()])


def public_names() -> dict[Any, str]:
    """Each public class, function and module, and each base that describes their options, with its shortest path."""
    packages = [each.name for each in pkgutil.walk_packages(sb3_explore.__path__, "sb3_explore.") if each.ispkg]
    paths = [
        f"{package}.{name}"
        for package in ["sb3_explore", *packages]
        for name in getattr(import_module(package), "__all__", [])
    ]
    paths += [spec.entry_point for spec in gym.registry.values() if spec.namespace == "Explore"]
    entries: dict[Any, str] = {}
    for path in [*paths, *(f"sb3_explore.{path}" for path in UNEXPORTED)]:
        entries.setdefault(pkgutil.resolve_name(path), path.replace(":", "."))
    for item in list(entries):
        for owner in described_in(item).values():
            if owner is not None:
                entries.setdefault(owner, _identifier(owner))
    return entries


def described_in(item: Any) -> dict[str, Any]:
    """For each of an entry's arguments, the class or function whose docstring has it as ``:param``, or None."""
    if inspect.ismodule(item) or not _is_ours(item.__init__ if inspect.isclass(item) else item):
        return {}
    owners = list(_relatives(item, set()))
    return {
        name: next((owner for owner in owners if f":param {name}:" in _docstring(owner)), None)
        for name, parameter in inspect.signature(item).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) and not name.startswith("_")
    }


def _relatives(item: Any, seen: set[Any]) -> Iterator[Any]:
    """The item, its bases, and then the public classes that their docstrings name."""
    family = [each for each in getattr(item, "__mro__", [item]) if _is_ours(each) and each not in seen]
    seen.update(family)
    yield from family
    for name in re.findall(r"``(\w+)``", " ".join(map(_docstring, family))):
        if name in sb3_explore.__all__:
            yield from _relatives(getattr(sb3_explore, name), seen)


def _entry(item: Any, path: str, entries: dict[Any, str]) -> str:
    lines = [f"::: {_identifier(item)}"]
    if inspect.isclass(item):
        members = ", ".join(_members(item, entries))
        lines.append(f"    options: {{members: [{members}], inherited_members: [{members}]}}")
    ids = [spec.id for spec in gym.registry.values() if str(spec.entry_point).replace(":", ".") == path]
    notes = [f'Make it with `gym.make("{ids[0]}")`.' if ids else f"Import it from `{path.rpartition('.')[0]}`."]
    borrowed: dict[Any, list[str]] = {}
    for name, owner in described_in(item).items():
        if owner not in (item, None):
            borrowed.setdefault(owner, []).append(f"`{name}`")
    notes += [f"For {', '.join(names)}, see {_link(owner)}." for owner, names in borrowed.items()]
    if bases := [base for base in getattr(item, "__mro__", [])[1:] if base in entries]:
        notes.append(f"It extends {_link(bases[0])}.")
    heading = f"### {path.rpartition('.')[2]} {{#{_identifier(item)}}}"
    return "\n".join([heading, "", _signature(item), " ".join(notes), "", *lines, ""])


def _signature(item: Any) -> str:
    if not described_in(item):
        return ""
    signature = inspect.signature(item)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    call = f"{item.__name__}{signature.replace(parameters=bare, return_annotation=signature.empty)}"
    call = re.sub(r"<(?:class|function) '?([\w.]+)[^>]*>", r"\1", call)
    return f"```python\n{textwrap.fill(call, 90, subsequent_indent='    ', break_on_hyphens=False)}\n```\n"


def _members(item: type, entries: dict[Any, str]) -> list[str]:
    """Its documented methods and properties, with those of the bases that have no entry of their own."""
    covered = {base for each in item.__mro__[1:] if each in entries for base in each.__mro__}
    owners = [each for each in item.__mro__ if _is_ours(each) and each not in covered]
    members = {
        name: None
        for owner in owners
        for name, member in vars(owner).items()
        if not name.startswith("_") and _is_ours(getattr(member, "fget", None) or getattr(item, name, None))
        if not inspect.isclass(member) and (getattr(member, "fget", None) or getattr(item, name)).__doc__
    }
    return list(members)


def _commands() -> Iterator[str]:
    (commands,) = (action for action in cli._parser()._actions if isinstance(action, argparse._SubParsersAction))
    for name, parser in commands.choices.items():
        parser.formatter_class = lambda prog: argparse.HelpFormatter(prog, width=100)
        yield f"### sb3-explore {name}\n\n```text\n{parser.format_help()}```\n"


def _is_ours(item: Any) -> bool:
    return (getattr(item, "__module__", None) or "").startswith("sb3_explore")


def _docstring(item: Any) -> str:
    return item.__doc__ or ""


def _identifier(item: Any) -> str:
    return item.__name__ if inspect.ismodule(item) else f"{item.__module__}.{item.__qualname__}"


def _link(item: Any) -> str:
    return f"[`{item.__name__}`](#{_identifier(item)})"

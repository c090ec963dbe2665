"""Run a figure's jobs, draw it, and judge the paper's claims."""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from sb3_explore import _checks
from sb3_explore._files import replacing
from sb3_explore.experiments import figures
from sb3_explore.experiments.runner import fingerprint, results, run_jobs

# Settings are tuned on lower seeds.
_FIRST_SEED = 100


def reproduce(
    name: str,
    scale: str = "quick",
    folder: str | os.PathLike[str] = "results",
    *,
    overrides: Mapping[str, Any] | None = None,
    n_jobs: int = 1,
    address: str | None = None,
    progress: bool = True,
) -> list[figures.Verdict]:
    """Reproduce a figure: print its verdicts, and write them and the picture into ``folder/figures``.

    :param name: As in ``sb3-explore list``.
    :param scale: ``"quick"`` or ``"paper"``.
    :param folder: Root of the output. Finished runs are kept in ``runs`` beneath it, and reused.
    :param overrides: Changes to the scale, such as ``{"seeds": 4}``.
    :param n_jobs: Number of joblib processes; -1 is one per core.
    :param address: Address of a Dask scheduler, to be used instead of joblib.
    :param progress: Show a progress bar.
    """
    module = import_module(f"{figures.__name__}.{figures.FIGURES[_checks.choice('figure', name, figures.FIGURES)][0]}")
    preset = module.SCALES[_checks.choice("scale", scale, module.SCALES)]
    settings = preset | {key: _like(key, value, preset) for key, value in (overrides or {}).items()}
    seeds = range(_FIRST_SEED, _FIRST_SEED + settings["seeds"])
    jobs = module.jobs(**settings | {"seeds": seeds})
    records = run_jobs(module.run, jobs, Path(folder, "runs"), n_jobs=n_jobs, address=address, progress=progress)
    results(records)

    figure = Figure(figsize=(9, 4), layout="constrained")
    verdicts: list[figures.Verdict] = module.draw(figure, records)
    stem = f"{name}-{scale}" + ("" if settings == preset else f"-{fingerprint(settings)[:8]}")
    picture = Path(folder, "figures", f"{stem}.png")
    with replacing(picture) as file:
        figure.savefig(file, dpi=110, format="png")
    shown = settings | {"seeds": f"{seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else seeds[0]}
    lines = [f"Figure {name} ({'; '.join(f'{key} {value}' for key, value in shown.items())})"]
    lines += [f"{'held' if held else 'NOT HELD'}: {claim}\n    {evidence}" for claim, held, evidence in verdicts]
    with replacing(picture.with_suffix(".txt")) as file:
        file.write("\n".join([*lines, ""]).encode())
    print(*lines, f"Wrote {picture}", sep="\n")
    return verdicts


def _like(key: str, value: Any, preset: Mapping[str, Any]) -> Any:
    """``value`` as a replacement for ``preset[key]``: every whole number in a scale is a positive count."""
    usual = preset[_checks.choice("setting", key, preset)]
    if isinstance(usual, list | tuple):
        values = value if isinstance(value, list | tuple) and value else [value]
        return [_like(key, item, {key: usual[0]}) for item in values]
    if isinstance(usual, dict) and not isinstance(value, dict):
        raise ValueError(f"`{key}` must be a mapping, like {usual}; got {value!r}.")
    if isinstance(usual, bool):
        return _checks.flag(key, value)
    if isinstance(usual, int):
        return _checks.integer(key, value, at_least=1)
    return _checks.number(key, value) if isinstance(usual, float) else value

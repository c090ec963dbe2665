"""Reading the kernel agents' bonus and forgetting arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sb3_explore import _checks

NAMED_BONUSES = ("anytime", "mild", "simplified")
_MILD_ROOT = 0.05
_BANDIT_ARMS = [1 - 2.0**-j for j in (6, 8, 10, 12, 14)]

#: lambda, several among which a bandit chooses, or ``"bandit"`` for a standard set.
Forgetting = float | Sequence[float] | str
#: A function, or its dotted path, from a point to whether its data is forgotten: one flag, or one for each action.
Region = Callable[[np.ndarray], Any] | str


def optional(check: Callable[..., Any], name: str, value: Any, **bounds: float) -> Any:
    """None, or a value that passes ``check``."""
    return None if value is None else check(name, value, **bounds)


def checked_bonus(bonus: str | Sequence[float]) -> str | list[float]:
    if isinstance(bonus, str):
        return _checks.choice("bonus", bonus, NAMED_BONUSES)
    if np.shape(bonus) != (3,):
        raise ValueError(
            f"`bonus` must be one of {NAMED_BONUSES} or the three kappas of equation (4.3); got {bonus!r}."
        )
    return [_checks.number("bonus", kappa, at_least=0) for kappa in bonus]


def bonus_terms(
    bonus: str | Sequence[float], scale: float, regularization: float, horizon: int
) -> tuple[float, float, float, float]:
    """The bonus as ``root / sqrt(C) + (flat + staged * (H - h + 1)) / C + bias``: equations (4.3) and (4.9)."""
    if isinstance(bonus, str):
        root, staged = (1.0, 1.0) if bonus == "simplified" else (_MILD_ROOT, regularization)
        return scale * root, 0.0, float(staged), 0.0
    return scale * bonus[0] * horizon, bonus[1] * regularization * horizon, 0.0, bonus[2]


def checked_forgetting(forgetting: Forgetting) -> float | list[float]:
    """One factor, or a list of the bandit's arms."""
    if isinstance(forgetting, str) and forgetting == "bandit":
        return list(_BANDIT_ARMS)
    factors = [_checks.number("forgetting", x, above=0, at_most=1) for x in np.ravel(forgetting).tolist() or [None]]
    return factors if len(factors) > 1 else factors[0]


def checked_region(region: Region | None, n_actions: int) -> Callable[[np.ndarray], np.ndarray] | None:
    """The user's function, with a check of what it returns."""
    function = _checks.imported("forgetting_region", region)
    if function is None:
        return None
    if not callable(function):
        raise ValueError(f"`forgetting_region` must be a function or its dotted path; got {region!r}.")

    def checked(point: np.ndarray) -> np.ndarray:
        flags = np.asarray(function(point))
        if flags.dtype != bool or flags.shape not in ((), (n_actions,)):
            raise ValueError(f"`forgetting_region` must give True or False, or {n_actions} of them; got {flags!r}.")
        return flags

    return checked


def refuse_real_time(forgets: bool, options: dict[str, Any]) -> None:
    """Section 4.6.2: real-time values can only fall, and forgetting has to raise them."""
    if forgets and options.get("real_time"):
        raise ValueError(
            "Real-time planning cannot be combined with forgetting: its values only fall, so the agent would never "
            "explore again. Leave `real_time` out, or use an agent that does not forget."
        )

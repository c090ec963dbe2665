"""What a run's history says has gone wrong. Each rule waits for evidence over much of the run, not over a moment."""

import math

import numpy as np

from sb3_explore.diagnosis.history import History
from sb3_explore.diagnosis.report import Finding
from sb3_explore.diagnosis.visits import Visits

# Under this share of rewarded episodes, the task is not being solved.
_UNSOLVED = 0.02
# The bonus is too small under this share of the task's reward, and too large over this multiple.
_SMALL, _LARGE = 0.01, 10
# A mean return over fewer episodes may be luck.
_EPISODES = 20
_LOST_ADVICE = (
    "If it was found only a few times, train for longer. If it had been learnt, lower the learner's `learning_rate` "
    "or the bonus's `weight`, and keep the best model with SB3's `EvalCallback`."
)


def symptoms(history: History, visits: Visits, finished: bool) -> list[Finding]:
    """The findings that hold now.

    :param finished: Training has ended, so that what has not happened yet will not.
    """
    if history.total("hidden"):
        # The learner is not shown the task's reward, so nothing can be concluded from that.
        return [finding] if (finding := _all_new(history, visits)) else []
    never = history.total("rewarded") == 0
    # Until the end, a reward that has been seen may yet be learnt.
    unsolved = never or (finished and rewarded_share(history, 0.75) < _UNSOLVED)
    flat = finished and _returns_are_flat(history)
    found = [
        (_all_new(history, visits) or _stalled(history, visits)) if unsolved else None,
        _too_small(history) if unsolved or flat else None,
        _too_large(history) if flat and not never else None,
        None if never else _lost(history, finished) or _collapsed(history, finished),
        _no_reward(history) if finished and never else None,
    ]
    return [finding for finding in found if finding is not None]


def rewarded_share(history: History, start: float = 0.0, end: float = 1.0) -> float:
    """The share of rewarded episodes between two shares of the run. If none ended, whether any step was rewarded."""
    share = history.mean("successes", start, end, per="episodes")
    return share if math.isfinite(share) else float(history.total("rewarded", start, end) > 0)


def _returns_are_flat(history: History) -> bool:
    """Whether the last quarter's returns are about the first's, and well short of the best episode's."""
    worst, best = history.extremes("return")
    at_first, lately = (history.mean("return", *span, per="episodes") for span in [(0, 0.25), (0.75, 1)])
    return lately <= at_first + 0.1 * (best - worst) and lately < worst + 0.75 * (best - worst)


def _all_new(history: History, visits: Visits) -> Finding | None:
    score, at_first = history.mean("score", 0.5), history.mean("score", 0, 0.1)
    flat = score > 0 and history.deviation("score", 0.5) < 0.1 * score and score > 0.9 * at_first
    if not (flat and visits.unrepeated_share() > 0.8):
        return None
    return Finding(
        "all_new",
        f"Every state looks new to the bonus: after {history.steps:,} steps its score is still about {score:.3g} "
        "everywhere, so it points nowhere.",
        "Run `diagnose(env)` to find clocks and noise, and give the bonus only the coordinates that matter, with "
        "`observation_keys` or `feature_fn`.",
    )


def _stalled(history: History, visits: Visits) -> Finding | None:
    if history.total("new", 0.5) > 0:
        return None
    return Finding(
        "stalled",
        f"Nothing new has been found in the last {history.total('steps', 0.5):,.0f} steps: the agent has seen "
        f"{visits.states:,} states, and is not being rewarded.",
        "If there are more states, raise the learner's own randomness (`ent_coef`, or `exploration_final_eps`), or "
        "let episodes run longer. If that is all of them, check that the reward can be reached, and that the "
        "observation shows progress towards it.",
    )


def _too_small(history: History) -> Finding | None:
    # The first half, since a weight may fade in the second.
    bonus, task = history.deviation("bonus", 0.1, 0.5), math.sqrt(history.mean("task_squared", 0.1, 0.5))
    if history.mean("stated") < 1 or not 0 < bonus < _SMALL * task:
        return None
    return Finding(
        "bonus_too_small",
        f"The bonus is too small to matter: it varies by {bonus:.2g} a step, beside task rewards of size {task:.2g}.",
        f"Leave `weight` out so that it is set for you, or make it about {_rounded(0.3 * task / bonus)} times larger.",
    )


def _too_large(history: History) -> Finding | None:
    worst, best = history.extremes("return")
    # VecNormalize may have scaled the task's rewards before the bonus was added.
    spread = (best - worst) * math.sqrt(history.total("task_squared") / (history.total("task_reward_squared") or 1))
    bonus = math.sqrt(history.mean("bonus_return_squared", 0.5, per="episodes"))
    if history.mean("stated") < 1 or not bonus > _LARGE * spread > 0:
        return None
    return Finding(
        "bonus_too_large",
        f"The bonus drowns the task: it adds about {bonus:.3g} to an episode, while the task's best and worst "
        f"episodes differ by {spread:.3g}, and returns are not rising.",
        f"Leave `weight` out so that it is set for you, or make it about {_rounded(bonus / spread)} times smaller.",
    )


def _lost(history: History, finished: bool) -> Finding | None:
    """Rewarded episodes have all but stopped."""
    lately = rewarded_share(history, 0.75 if finished else 0.5)
    if finished and history.total("rewarded", 0.75) == 0 and history.total("successes") < _EPISODES:
        step = history.sums("steps").cumsum()[np.flatnonzero(history.sums("rewarded"))[-1]]
        message = f"Reward was found and then lost: no step has been rewarded since step {step:,.0f}."
        return Finding("reward_lost", message, _LOST_ADVICE)
    peak, step = _peak(history, "successes")
    # While training goes on, a few lucky episodes are no success that could be lost.
    if not (peak > (0 if finished else 0.5) and lately < min(peak / 10, _UNSOLVED)):
        return None
    return Finding(
        "reward_lost",
        f"Reward was found and then lost: {100 * peak:.3g}% of episodes were rewarded around step {step:,.0f}, and "
        f"{100 * lately:.2g}% are now.",
        _LOST_ADVICE,
    )


def _collapsed(history: History, finished: bool) -> Finding | None:
    """Returns rose by half of their whole range, and have ended about where they began."""
    worst, best = history.extremes("return")
    at_first, lately = (history.mean("return", *span, per="episodes") for span in [(0, 0.05), (0.9, 1)])
    peak, step = _peak(history, "return")
    if not (finished and peak - at_first > (best - worst) / 2 > 0 and lately < at_first + (peak - at_first) / 5):
        return None
    message = f"Reward was found and then lost: the mean return was {peak:.3g} around step {step:,.0f}"
    return Finding("reward_lost", f"{message}, and is now {lately:.3g}.", _LOST_ADVICE)


def _peak(history: History, name: str) -> tuple[float, float]:
    """The highest mean per episode over a tenth of the run with enough episodes, and the step in its middle."""
    steps = history.sums("steps").cumsum()
    window = np.ones(max(1, len(steps) // 10))
    sums, episodes = (np.convolve(history.sums(each), window, "same") for each in (name, "episodes"))
    means = np.where(episodes >= _EPISODES, sums / np.maximum(episodes, 1), -np.inf)
    return float(means.max()), float(steps[means.argmax()])


def _no_reward(history: History) -> Finding:
    advice = "Run `diagnose(env)` to check the env, and look at where the agent went with `callback.report()`."
    if history.total("new", 0.75) > 0:
        advice = f"It was still finding new states at the end, so train for longer. {advice}"
    return Finding("no_reward", f"In {history.steps:,} steps, none earned more than the usual reward.", advice)


def _rounded(factor: float) -> str:
    return f"{float(f'{factor:.1g}'):,.0f}"

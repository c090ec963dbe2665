"""Figure 5.4 of Domingues (2022): states seen and visit entropy without rewards. Figures 5.5 and 5.6 use its runs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch as th
from matplotlib.figure import Figure
from scipy.stats import entropy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from sb3_explore import _checks
from sb3_explore.agents.awr import AWR
from sb3_explore.agents.tabular import RFUCRL, RFExpress
from sb3_explore.bonuses import ThesisAKBX
from sb3_explore.callbacks import BonusCallback, CoverageCallback
from sb3_explore.envs.nine_rooms import NineRooms
from sb3_explore.experiments.figures import Verdict
from sb3_explore.experiments.figures._nine_rooms import ENV_ID
from sb3_explore.experiments.plots import plot_curves
from sb3_explore.experiments.runner import Record
from sb3_explore.mdp import FiniteMDP
from sb3_explore.wrappers import RewardFreeWrapper

AKBX_HALF, AKBX_ONE, RND = "AKBX, alpha 1/2", "AKBX, alpha 1", "RND"
#: Not in the thesis: AKBX_HALF with one change, a bandwidth that follows the scale of the embedding in place of 1.
FITTED = "AKBX, fitted bandwidth"
#: Not in the thesis: AWR and AKBX as this package sets them, which tells a fault of the code from one of the constants.
DEFAULTS = "AKBX, our defaults"
_AKBX_CHANGES: dict[str, dict[str, Any]] = {AKBX_HALF: {}, AKBX_ONE: {"alpha": 1.0}, FITTED: {"bandwidth": None}}
_TABULAR = {"RF-UCRL": RFUCRL, "RF-Express": RFExpress}
#: ``shortcut`` divides the bonuses' numbers of gradient steps and multiplies their learning rates. The same
#: hurts AWR, so without ``thesis_awr`` it has this package's defaults instead of Table 5.3.
SIZES = {
    "quick": {"seeds": 1, "steps": 120_000, "room_size": 3, "shortcut": 20, "thesis_awr": False},
    "paper": {"seeds": 4, "steps": 1_500_000, "room_size": 5, "shortcut": 1, "thesis_awr": True},
}
_METHODS = [*_TABULAR, RND, AKBX_HALF, AKBX_ONE, FITTED, DEFAULTS]
SCALES = {scale: {**size, "methods": _METHODS} for scale, size in SIZES.items()}
_CHECKPOINTS = 50
_N_ENVS = 16


def jobs(seeds: range, methods: Iterable[str] = _METHODS, **scale: Any) -> list[dict[str, Any]]:
    return jobs_of([_checks.choice("methods", method, _METHODS) for method in methods], False, seeds, **scale)


def jobs_of(methods: Iterable[str], rewards: bool, seeds: range, **scale: Any) -> list[dict[str, Any]]:
    return [{"method": method, "rewards": rewards, "seed": seed, **scale} for method in methods for seed in seeds]


def run(
    method: str, rewards: bool, seed: int, steps: int, room_size: int, shortcut: int, thesis_awr: bool
) -> dict[str, Any]:
    """At each checkpoint, the visits to each state so far and, with rewards, the exact value of the policy."""
    envs = make_vec_env(
        ENV_ID,
        n_envs=1 if method in _TABULAR else _N_ENVS,
        env_kwargs={"room_size": room_size},
        wrapper_class=None if rewards else RewardFreeWrapper,
    )
    checkpoints = _Checkpoints(NineRooms(room_size), steps, rewards)
    callbacks: list[BaseCallback] = [checkpoints.coverage, checkpoints]
    model: BaseAlgorithm
    if method in _TABULAR:
        model = _TABULAR[method]("TabularPolicy", envs, seed=seed, untried="uniform")
    elif method == DEFAULTS:
        model = AWR("MlpPolicy", envs, seed=seed, device="cpu")
        callbacks.append(BonusCallback("akbx", fade=rewards))
    else:
        model = AWR("MlpPolicy", envs, seed=seed, device="cpu", **AWR.THESIS if thesis_awr else {})
        callbacks.append(_thesis_bonus(method, shortcut))
    model.learn(steps, callbacks)
    return {"visits": checkpoints.visits, "values": checkpoints.values}


def by_method(records: list[Record], name: str) -> dict[str, np.ndarray]:
    """Each method's ``name``, with the seeds on axis 0 and the checkpoints on axis 1."""
    grouped: dict[str, list[Any]] = {}
    for record in records:
        grouped.setdefault(record["settings"]["method"], []).append(record["result"][name])
    return {method: np.array(results) for method, results in grouped.items()}


def checkpoint_steps(steps: int) -> np.ndarray:
    return np.linspace(0, steps, _CHECKPOINTS + 1)[1:]


def draw(figure: Figure, records: list[Record]) -> list[Verdict]:
    left, right = figure.subplots(1, 2)
    steps, visits = checkpoint_steps(records[0]["settings"]["steps"]), by_method(records, "visits")
    seen = {method: np.count_nonzero(counts, axis=2) for method, counts in visits.items()}
    entropies = {method: entropy(counts, axis=2) for method, counts in visits.items()}
    for method in visits:
        plot_curves(left, steps, seen[method], method)
        plot_curves(right, steps, entropies[method], method)
    left.set(xlabel="steps", ylabel="states seen")
    right.set(xlabel="steps", ylabel="entropy of the visits (nats)")
    figure.legend(handles=left.lines, loc="outside upper center", ncols=4, fontsize="small")
    n_states = next(iter(visits.values())).shape[2]

    def summary(method: str) -> str:
        complete = seen[method].min(axis=0) == n_states
        reach = f"all by {steps[complete][0]:,.0f} steps" if complete.any() else f"{seen[method][:, -1].mean():.0f}"
        return f"{method}: {reach}, entropy {entropies[method][:, -1].mean():.2f}"

    def verdict(claim: str, methods: list[str], least_entropy: float) -> Verdict:
        held = all(
            seen[method][:, -1].min() == n_states and entropies[method][:, -1].mean() >= least_entropy
            for method in methods
        )
        scale = f"{n_states} states, entropy at most {np.log(n_states):.2f}"
        return Verdict(claim, held, "; ".join([scale, *map(summary, methods)]))

    high = 0.9 * np.log(n_states)
    claims = [
        ("RF-UCRL and RF-Express see all states and keep a high entropy (90% of the most).", [*_TABULAR], high),
        ("RND sees all states.", [RND], 0),
        ("AKBX sees all states.", [AKBX_HALF, AKBX_ONE], 0),
        ("It does with a fitted bandwidth, and no other change.", [FITTED], 0),
        ("So does AKBX at this package's defaults.", [DEFAULTS], 0),
    ]
    return [
        verdict(claim, ran, least)
        for claim, methods, least in claims
        if (ran := [method for method in methods if method in visits])
    ]


def _thesis_bonus(method: str, shortcut: int) -> BonusCallback:
    """Section 5.4.3: the raw bonus, at a constant weight of 1."""
    akbx = ThesisAKBX()
    settings = {
        name: getattr(akbx, name) for name in ("learning_rate", "gradient_steps", "update_every", "memory_size")
    }
    if method == RND:
        name = "rnd"
        settings |= {"net_arch": [256, 256], "learning_rate": 1e-5, "recent_share": 0, "whiten": False}
    else:
        name = "akbx_thesis"
        settings |= _AKBX_CHANGES[method]
    settings["gradient_steps"] = max(settings["gradient_steps"] // shortcut, 1)
    settings["learning_rate"] *= shortcut
    return BonusCallback(name, 1.0, settings, scaling=None, fade=False)


class _Checkpoints(BaseCallback):
    def __init__(self, rooms: NineRooms, steps: int, evaluate: bool) -> None:
        super().__init__()
        self.coverage = CoverageCallback(interval=steps)
        self.visits: list[np.ndarray] = []
        self.values: list[float] = []
        self._rooms, self._due = rooms, list(checkpoint_steps(steps))
        self._mdp = FiniteMDP.from_env(rooms) if evaluate else None

    @th.no_grad()
    def _on_step(self) -> bool:
        while self._due and self.num_timesteps >= self._due[0]:
            del self._due[0]
            self.visits.append(self.coverage.visit_map()[self._rooms.grid >= 0])
            if self._mdp is not None:
                policy: Any = self.model.policy
                logits = policy.get_distribution(th.arange(len(self._rooms.cells))).distribution.logits
                self.values.append(self._mdp.evaluate(logits.double().softmax(1).numpy(), self._rooms.horizon))
        return True

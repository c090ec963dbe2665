"""Figure 5.3 of Domingues (2022): AKBX's bonus against the number of visits, with Tables 5.1 and 5.2."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import spearmanr

from sb3_explore.envs.nine_rooms import NineRooms
from sb3_explore.experiments.figures import Verdict
from sb3_explore.experiments.figures._nine_rooms import akbx_on_random_walks, draw_map, log_visits
from sb3_explore.experiments.runner import Record

#: As many neighbours as a batch has points gives the plain target of (5.4).
SCALES = {
    "quick": {"seeds": 1, "blocks": 10, "block_steps": 500, "bonus_kwargs": {"neighbours": 256}},
    "paper": {"seeds": 1, "blocks": 30, "block_steps": 500, "bonus_kwargs": {"neighbours": 256}},
}
_ALPHAS = (0.5, 1.0)
_EPISODES = 500


def jobs(seeds: range, bonus_kwargs: dict[str, Any], **scale: Any) -> list[dict[str, Any]]:
    return [{"alpha": alpha, "seed": seed, **scale, **bonus_kwargs} for seed in seeds for alpha in _ALPHAS]


def run(alpha: float, seed: int, blocks: int, block_steps: int, **bonus_kwargs: Any) -> dict[str, Any]:
    bonus, states = akbx_on_random_walks(_EPISODES, False, seed, alpha=alpha, **bonus_kwargs)
    for _ in range(blocks):
        bonus.train(block_steps)
    n_states = len(NineRooms().cells)
    return {"counts": np.bincount(states, minlength=n_states), "bonuses": bonus.novelty(np.arange(n_states))}


def draw(figure: Figure, records: list[Record]) -> list[Verdict]:
    figure.set_size_inches(9, 5.6)
    correlations, slopes, extremes = {}, {}, {}
    for alpha, (left, middle, right) in zip(_ALPHAS, figure.subplots(2, 3, width_ratios=[1, 1, 1.4]), strict=True):
        runs = [record["result"] for record in records if record["settings"]["alpha"] == alpha]
        pairs = [_visited(**result) for result in runs]
        correlations[alpha] = [spearmanr(bonuses, 1 / counts).statistic for counts, bonuses in pairs]
        slopes[alpha] = np.mean([np.polyfit(np.log(counts), np.log(bonuses), 1)[0] for counts, bonuses in pairs])

        counts, bonuses = pairs[0]
        draw_map(left, log_visits(runs[0]["counts"]))
        draw_map(middle, np.where(runs[0]["counts"], runs[0]["bonuses"], np.nan))
        reference = np.sort(counts) ** -alpha
        reference *= np.exp(np.log(bonuses).mean() - np.log(reference).mean())
        right.loglog(counts, bonuses, ".", label="AKBX")
        right.loglog(np.sort(counts), reference, label=rf"$\propto 1/n^{{{alpha:g}}}$")
        left.set(title="visits (log)", ylabel=rf"$\alpha = {alpha:g}$")
        middle.set(title="bonus")
        right.set(xlabel="visits n", ylabel="bonus")
        right.legend()
        extremes[alpha] = f"{bonuses.min():.4g} to {bonuses.max():.4g}"

    ranks = "; ".join(f"{', '.join(f'{r:.2f}' for r in correlations[alpha])} for alpha {alpha:g}" for alpha in _ALPHAS)
    fitted = "log-log slope " + " and ".join(f"{slopes[alpha]:.2g} for alpha {alpha:g}" for alpha in _ALPHAS)
    return [
        Verdict(
            "The bonus ranks the visited states as 1/n does (rank correlation of 0.8 or more).",
            np.min(list(correlations.values())) >= 0.8,
            f"rank correlation {ranks}",
        ),
        Verdict("It falls faster in n for alpha = 1 than for 1/2.", slopes[1.0] < slopes[0.5] < 0, fitted),
        Verdict(
            "It behaves as 1/n^alpha (slope within a third of -alpha).",
            all(abs(slope + alpha) <= alpha / 3 for alpha, slope in slopes.items()),
            f"{fitted}; the bonus spans {' and '.join(extremes.values())}",
        ),
    ]


def _visited(counts: list[int], bonuses: list[float]) -> tuple[np.ndarray, np.ndarray]:
    states = np.flatnonzero(counts)
    return np.array(counts, dtype=float)[states], np.array(bonuses)[states]

"""Figure 5.2 of Domingues (2022): the representation that (5.10) learns of nine rooms, with Table 5.1."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from sklearn.manifold import TSNE

from sb3_explore.bonuses.embedding import EmbeddingBonus
from sb3_explore.envs.nine_rooms import NineRooms
from sb3_explore.experiments.figures import Verdict
from sb3_explore.experiments.figures._nine_rooms import akbx_on_random_walks
from sb3_explore.experiments.runner import Record

SCALES = {"quick": {"seeds": 1, "gradient_steps": 5000}, "paper": {"seeds": 1, "gradient_steps": 15_000}}
_EPISODES = 500


def jobs(seeds: range, gradient_steps: int) -> list[dict[str, Any]]:
    return [{"seed": seed, "gradient_steps": gradient_steps} for seed in seeds]


def run(seed: int, gradient_steps: int) -> dict[str, Any]:
    bonus, _ = akbx_on_random_walks(_EPISODES, True, seed)
    states = np.arange(len(NineRooms().cells))
    before = bonus.embed(states)
    EmbeddingBonus._train(bonus, gradient_steps, None)  # f alone: AKBX's own step would fit g as well
    return {"before": before, "after": bonus.embed(states)}


def draw(figure: Figure, records: list[Record]) -> list[Verdict]:
    figure.set_size_inches(10, 3.5)
    cells = NineRooms().cells
    colours = np.c_[cells / cells.max(), np.full(len(cells), 0.5)]
    panels = {"true positions": cells[:, ::-1] * (1, -1)}
    for when in ("before", "after"):
        panels[f"t-SNE {when} training"] = TSNE(random_state=0).fit_transform(np.array(records[0]["result"][when]))
    for axes, (title, points) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.scatter(*points.T, c=colours, s=18)
        axes.set(title=title, xticks=[], yticks=[])

    moves = shortest_path(squareform(pdist(cells, "cityblock") == 1))
    before, after = (
        np.mean([_agreement(np.array(record["result"][when]), moves) for record in records], axis=0)
        for when in ("before", "after")
    )
    return [
        Verdict(
            "The embedding captures adjacency (for 80% of the states or more, the nearest one is a move away).",
            after[0] >= 0.8,
            f"{after[0]:.0%} after training and {before[0]:.0%} before; rank correlation of distances with "
            f"shortest paths {after[1]:.2f} after and {before[1]:.2f} before",
        )
    ]


def _agreement(embeddings: np.ndarray, moves: np.ndarray) -> tuple[float, float]:
    """The share of states whose nearest embedding is adjacent, and the rank correlation of all distances."""
    distances = pdist(embeddings)
    nearest = (squareform(distances) + np.diag(np.full(len(moves), np.inf))).argmin(axis=1)
    return (moves[np.arange(len(moves)), nearest] == 1).mean(), spearmanr(distances, squareform(moves)).statistic

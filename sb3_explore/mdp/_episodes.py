"""Many episodes of one policy at once, at a cost that does not grow with their number."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from sb3_explore.mdp.finite import FiniteMDP

#: (state, action, reward, successor, terminated, stage, how many of the episodes took this step)
Step = tuple[int, int, float, int, bool, int, int]


class EpisodeSampler:
    """Splits the episodes that are in a state among its outcomes, with one multinomial draw.

    The steps then have the same distribution as those of episodes played one by one.
    """

    def __init__(self, mdp: FiniteMDP) -> None:
        self._mdp = mdp
        self.first_states: list[int] = np.flatnonzero(mdp.start).tolist()
        self._start = mdp.start[self.first_states] / mdp.start.sum()
        self._rows: dict[int, tuple[np.ndarray, list[tuple[float, int, bool]]]] = {}

    def play(self, policy: np.ndarray, n_episodes: int, rng: np.random.Generator) -> Iterator[Step]:
        """The distinct steps of ``n_episodes`` episodes, given actions of shape (H, S)."""
        mdp = self._mdp
        present = dict(zip(self.first_states, _split(n_episodes, self._start, rng), strict=True))
        for stage in range(len(policy)):
            following: Counter[int] = Counter()
            for state, n in present.items():
                action = policy.item(stage, state)
                row = ((stage if mdp.horizon else 0) * mdp.n_states + state) * mdp.n_actions + action
                probabilities, outcomes = self._rows.get(row) or self._read_row(row)
                for (reward, successor, terminated), times in zip(outcomes, _split(n, probabilities, rng), strict=True):
                    if times:
                        yield state, action, reward, successor, terminated, stage, times
                        if not terminated:
                            following[successor] += times
            present = following

    def _read_row(self, row: int) -> tuple[np.ndarray, list[tuple[float, int, bool]]]:
        entries, outcomes = slice(*self._mdp._model.offsets[row : row + 2]), self._mdp._outcomes
        columns = (column[entries].tolist() for column in (outcomes.rewards, outcomes.successors, outcomes.terminated))
        self._rows[row] = outcomes.probabilities[entries], list(zip(*columns, strict=True))
        return self._rows[row]


def _split(n: int, probabilities: np.ndarray, rng: np.random.Generator) -> list[int]:
    return [n] if len(probabilities) == 1 else rng.multinomial(n, probabilities).tolist()

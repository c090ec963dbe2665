"""An episode without its detours, which is a better example than the lucky walk that it was cut from."""

import numpy as np


def without_loops(states: np.ndarray, pays: np.ndarray) -> np.ndarray:
    """The steps that remain if the episode goes on from each state as it did on its last visit (Lawler 1980).

    :param states: A hash of the observation before each step.
    :param pays: Whether the task rewarded each step. A loop with such a step is no detour, and stays.
    """
    keys = list(zip(states.tolist(), (np.cumsum(pays) - pays).tolist(), strict=True))
    last_visit = {key: step for step, key in enumerate(keys)}
    steps = [last_visit[keys[0]]]
    while steps[-1] + 1 < len(keys):
        steps.append(last_visit[keys[steps[-1] + 1]])
    return np.array(steps)

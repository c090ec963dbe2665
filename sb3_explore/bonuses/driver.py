"""Runs a bonus for an attachment: shows it the episodes, checks its scores, and queues what it is to learn from."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces

from sb3_explore.bonuses.episodes import Episodes, EpisodicBonus
from sb3_explore.bonuses.registry import BonusSpec, make_bonus
from sb3_explore.observations.batches import Observations
from sb3_explore.observations.transitions import Transitions
from sb3_explore.observations.view import View
from sb3_explore.state.snapshots import snapshot, unchanged_on_error

# Up to this many states are scored sooner all at once than one by one between two updates.
_TABULATED_STATES = 1024


class Driver:
    """Everything that an attachment does with its bonus goes through here."""

    def __init__(self, spec: BonusSpec, kwargs: dict[str, Any] | None) -> None:
        self.bonus = bonus = make_bonus(spec, kwargs)
        # A bonus with declared settings checks them on loading; another would silently get the saved ones.
        given = {} if bonus._declares_state() and bonus._fields() else kwargs or {}
        self._kwargs = {key: value for key, value in given.items() if type(value) in (bool, int, float, str)}
        self._queue: list[Transitions] = []
        self._queued, self.n_envs = 0, 1
        self._table: np.ndarray | None = None
        self._episodes: Episodes | None = None

    @property
    def is_unused(self) -> bool:
        """Whether the bonus has learnt nothing, here or elsewhere."""
        return self.bonus._untouched

    @property
    def states_weight(self) -> bool:
        """A user's class that sets a default weight has stated one, in the task's own units."""
        own = [vars(owner) for owner in type(self.bonus).__mro__ if not owner.__module__.startswith("sb3_explore.")]
        return any({"default_weight", "default_off_policy_weight"} & each.keys() for each in [vars(self.bonus), *own])

    def bind(self, view: View, action_space: spaces.Space, seed: Any, device: th.device | str) -> None:
        """Tell the bonus its spaces. One that has already learnt is only checked against them."""
        self.bonus._bind(view, action_space, seed, device)
        #: The view that the bonus was last given.
        self.view, self._table = view, None

    def start_episodes(self, n_envs: int) -> None:
        """Forget the running episodes."""
        self.n_envs = n_envs
        self.bonus._note_envs(n_envs)
        self._episodes = Episodes(self.bonus, n_envs) if isinstance(self.bonus, EpisodicBonus) else None

    def tracked(self, batch: Transitions, learn: bool) -> Transitions:
        """New transitions with their episodic terms. Their rows go through the envs, step after step."""
        if self._episodes is None:
            return batch
        ends, terms = (batch.terminated, batch.truncated), self._episodes.track(batch, learn)
        return Transitions(batch.observations, batch.actions, batch.next_observations, *ends, terms)

    def score(self, batch: Transitions) -> np.ndarray:
        """The bonus's scores, which are one finite number for each transition."""
        if len(parts := batch.parts()) > 1:
            return np.concatenate([self.score(part) for part in parts])
        size = len(batch)
        scores, name = np.array(self.bonus.score(batch), dtype=np.float64), type(self.bonus).__name__
        if scores.shape not in ((size,), (size, 1)):
            raise ValueError(f"{name}.score must give an array of shape ({size},); got shape {scores.shape}.")
        if np.count_nonzero(np.isfinite(scores)) < size:
            raise ValueError(
                f"{name}.score gave a bonus that is not finite (NaN or infinity). "
                "Check it for a division by zero, or lower its learning rate."
            )
        return scores.ravel()

    def looked_up(self, batch: Transitions) -> np.ndarray:
        """The same for a few rows, from a table of all states where there are few."""
        space = self.bonus.observation_space
        if not (self.bonus._scores_state_reached and type(space) is spaces.Discrete and space.n <= _TABULATED_STATES):
            return self.score(batch)
        if self._table is None:
            steps = batch[np.zeros(space.n, int)]
            self._table = self.score(replace(steps, next_observations=space.start + np.arange(space.n)))
        rows = batch.next_observations - space.start
        return self._table[rows] if all(0 <= row < space.n for row in rows.tolist()) else self.score(batch)

    def novelty(self, observations: Observations) -> np.ndarray:
        """``Bonus.novelty``, for observations that have been through its view."""
        return self.bonus._novelty(observations)

    def is_due(self, more: int) -> bool:
        """Whether so many more transitions would make the bonus learn."""
        return self.bonus._wants_update(self._queued + more)

    def enqueue(self, batch: Transitions) -> None:
        """Let the bonus learn from new transitions, once it has enough."""
        self.bonus._untouched = False
        self._queue.append(batch)
        self._queued += len(batch)
        if self.is_due(0):
            self.flush()

    def flush(self) -> None:
        """Let it learn from those that are queued."""
        if self._queue:
            batch, self._queue, self._queued, self._table = Transitions.concatenate(self._queue), [], 0, None
            with th.inference_mode(False), th.enable_grad():
                self.bonus.update(batch)

    def state_dict(self) -> dict[str, Any]:
        """The bonus's part of an attachment's stored state."""
        return {
            "name": type(self.bonus).__name__,
            "spaces": self.bonus._spaces(),
            "kwargs": self._kwargs,
            "bonus": self.bonus.state_dict(),
            "queue": snapshot(vars(Transitions.concatenate(self._queue))) if self._queue else None,
        }

    def check(self, state: dict[str, Any]) -> None:
        """Refuse a state of other spaces or settings."""
        self.bonus._check_spaces(state["spaces"], "The saved bonus")
        if self._kwargs and self._kwargs != state["kwargs"]:
            raise ValueError(f"The saved bonus has other settings: {state['kwargs']}. Give the same in `bonus_kwargs`.")

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up that part, or refuse it and change nothing."""
        queue = [] if state["queue"] is None else [Transitions(**state["queue"])]
        with unchanged_on_error(self.bonus):
            self.bonus.load_state_dict(state["bonus"])
        self._queue, self._queued, self._kwargs = queue, sum(map(len, queue)), state["kwargs"]
        self.bonus._untouched, self._table = False, None
        self.start_episodes(self.n_envs)

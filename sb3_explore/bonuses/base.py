"""The plug-in point: what a bonus is given, and what it must answer."""

import io
import pickle
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import torch as th
from gymnasium import spaces

from sb3_explore.bonuses.observations import Observations, View, batch_size, concatenate, describe, map_leaves, take


@dataclass(frozen=True, eq=False)
class Transitions:
    """A batch of steps, as raw env values: not encoded, not normalised, actions in the env's units.

    :param observations: Shape (batch, *space.shape), or a dict of such arrays for a Dict space.
    :param actions: Shape (batch, *space.shape).
    :param next_observations: The true successors; at the end of an episode, its last observation.
    :param terminated: Booleans of shape (batch,).
    :param truncated: Booleans of shape (batch,).
    :param episodic: For a bonus with episodic memory, the term that each step earned when it was collected.
    """

    observations: Observations
    actions: np.ndarray
    next_observations: Observations
    terminated: np.ndarray
    truncated: np.ndarray
    episodic: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.terminated)

    def __getitem__(self, rows: Any) -> "Transitions":
        fields: list[Any] = [None if field is None else take(field, rows) for field in vars(self).values()]
        return Transitions(*fields)

    @staticmethod
    def concatenate(batches: Sequence["Transitions"]) -> "Transitions":
        """Several batches as one."""
        if len(batches) == 1:
            return batches[0]
        fields = zip(*(vars(batch).values() for batch in batches), strict=True)
        joined: list[Any] = [None if any(part is None for part in field) else concatenate(field) for field in fields]
        return Transitions(*joined)


class Bonus:
    """An exploration bonus. A subclass needs only ``score``; the attachments add scaling, weight, logs and saving.

    It is built with no arguments. From ``setup`` on it has ``observation_space``, ``action_space``, ``device``
    and ``rng``, a NumPy generator of its own that leaves the learner's random stream alone.
    """

    #: The scaling that attachments use unless told otherwise.
    default_scaling: str | None = "standardize"
    #: The weight that attachments use unless told otherwise.
    default_weight: float = 0.1
    #: The callback's default weight with an off-policy learner, if it differs.
    default_off_policy_weight: float | None = None
    #: Transitions are queued until ``update`` can be given at least this many.
    update_every: int = 1

    observation_space: spaces.Space
    action_space: spaces.Space
    device: th.device
    rng: np.random.Generator
    _view: View | None = None
    #: Whether building it again, from another seed, would lose nothing.
    _untouched = True

    def setup(self) -> None:
        """Build whatever depends on the spaces. Networks made here are seeded privately."""

    def score(self, batch: Transitions) -> np.ndarray:
        """One finite number per transition, higher where there is more to explore. It must change nothing."""
        raise NotImplementedError(f"{type(self).__name__} must define score(self, batch).")

    def update(self, batch: Transitions) -> None:
        """Learn. Each collected transition comes here once, after it was scored; replayed ones never do."""

    def diagnostics(self) -> dict[str, float]:
        """Figures to log under ``explore/``."""
        return {}

    def novelty(self, observations: Observations) -> np.ndarray:
        """A read-only query: one float per observation, higher where less visited.

        :param observations: A batch in the env's own format.
        """
        if self._view is None:
            raise RuntimeError("This bonus has not met an env yet. Call learn() with its callback; learn(0) will do.")
        batch = self._view(observations)
        size = batch_size(batch)
        chunks = [self._novelty(take(batch, slice(start, start + 1024))) for start in range(0, size, 1024)]
        return np.concatenate([np.empty(0), *chunks], axis=None)

    def attach(
        self,
        observation_space: spaces.Space | View,
        action_space: spaces.Space,
        seed: Any = None,
        device: th.device | str = "cpu",
    ) -> None:
        """Tell the bonus its spaces and run ``setup``. Attachments do this; call it only to use a bonus on its own."""
        view = observation_space if isinstance(observation_space, View) else View(observation_space)
        self.observation_space, self.action_space = view.space, action_space
        self.device = th.device(device)
        self.rng = np.random.default_rng(seed)
        with th.random.fork_rng(devices=[]), th.inference_mode(False):
            th.default_generator.manual_seed(int(self.rng.integers(2**63)))
            self.setup()
        self._view, self._untouched = view, False

    def state_dict(self) -> dict[str, Any]:
        """What to store, as builtins and NumPy arrays. By default all attributes are pickled."""
        stream = io.BytesIO()
        attributes = {key: value for key, value in vars(self).items() if key not in ATTACHED}
        th.save({key: value for key, value in attributes.items() if _can_pickle(key, value)}, stream, cloudpickle)
        return {"pickled": np.frombuffer(stream.getvalue(), np.uint8)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up what ``state_dict`` gave. It is called after ``setup``."""
        vars(self).update(th.load(io.BytesIO(state["pickled"].tobytes()), self.device, weights_only=False))
        self._untouched = False

    def _bind(self, view: View, action_space: spaces.Space, seed: Any, device: th.device | str) -> None:
        """Attach the bonus, or if that would wipe what it has learnt, only check the spaces."""
        if self._untouched:
            self.attach(view, action_space, seed, device)
            self._untouched = True
        else:
            self._check_spaces(f"{describe(view.space)} and {describe(action_space)}", "This env")

    def _spaces(self) -> str:
        return f"{describe(self.observation_space)} and {describe(self.action_space)}"

    def _check_spaces(self, other: str, owner: str) -> None:
        if other != self._spaces():
            raise ValueError(
                f"{owner} has the observation and action spaces {other}, but this bonus has {self._spaces()}. "
                "A bonus serves one kind of env, behind the same wrappers."
            )

    def _wants_update(self, queued: int) -> bool:
        return queued >= self.update_every

    def _novelty(self, observations: Observations) -> np.ndarray:
        """The score of staying in place, with an all-zero action."""
        size = batch_size(observations)
        actions = map_leaves(lambda space: np.zeros((size, *space.shape), space.dtype), self.action_space)
        never = np.zeros(size, dtype=bool)
        return self.score(Transitions(observations, actions, observations, never, never))


#: Attributes that belong to the attachment, and so are not stored.
ATTACHED = frozenset({"observation_space", "action_space", "device", "_view", "_untouched"})


def _can_pickle(name: str, value: Any) -> bool:
    """An error in the middle of SB3's ``save`` would cost the user the model, and the file that was there before."""
    try:
        cloudpickle.dumps(value)
    except (TypeError, pickle.PicklingError) as error:
        warnings.warn(
            f"The bonus's attribute {name!r} is not saved ({error}). If it matters, define state_dict and "
            "load_state_dict.",
            stacklevel=2,
        )
        return False
    return True

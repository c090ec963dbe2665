"""A lifelong bonus times, or plus, an episodic one."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from sb3_explore.bonuses.base import Bonus, Transitions
from sb3_explore.bonuses.episodes import Episode, EpisodicBonus
from sb3_explore.bonuses.observations import Observations, View
from sb3_explore.bonuses.registry import make_bonus
from sb3_explore.bonuses.settings import BuiltInBonus, Positive


def _part(name: str, spec: Any) -> Bonus:
    bonus = make_bonus(spec)
    if isinstance(bonus, EpisodicBonus) != (name == "episodic"):
        raise ValueError(
            f"`{name}` cannot be {type(bonus).__name__}: `lifelong` takes a bonus without episodic memory, such as "
            "'rnd' or 'count', and `episodic` one with it, such as 'e3b' or 'episodic_count'."
        )
    return bonus


@dataclass(kw_only=True, eq=False)
class Product(BuiltInBonus, EpisodicBonus):
    """A lifelong bonus times an episodic one.

    :param lifelong: A name, ``{name: kwargs}`` or an instance.
    :param episodic: Likewise.
    """

    lifelong: Annotated[Any, _part] = "count"
    episodic: Annotated[Any, _part] = "episodic_count"

    def setup(self) -> None:
        self.update_every = max(self.lifelong.update_every, self.episodic.update_every)
        for part, rng in zip((self.lifelong, self.episodic), self.rng.spawn(2), strict=True):
            part._bind(View(self.observation_space), self.action_space, rng, self.device)

    def score(self, batch: Transitions) -> np.ndarray:
        return np.ravel(self.lifelong.score(batch)) * np.ravel(self.episodic.score(batch))

    def update(self, batch: Transitions) -> None:
        for part in (self.lifelong, self.episodic):
            part._untouched = False
            part.update(batch)

    def episode_points(self, observations: Observations) -> np.ndarray:
        return self.episodic.episode_points(observations)

    def new_episode(self) -> Episode:
        return self.episodic.new_episode()

    def diagnostics(self) -> dict[str, float]:
        episodic = {f"episodic_{name}": value for name, value in self.episodic.diagnostics().items()}
        return self.lifelong.diagnostics() | episodic

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "lifelong": self.lifelong.state_dict(), "episodic": self.episodic.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.lifelong.load_state_dict(state["lifelong"])
        self.episodic.load_state_dict(state["episodic"])

    def _novelty(self, observations: Observations) -> np.ndarray:
        return self.lifelong.novelty(observations)


@dataclass(kw_only=True, eq=False)
class Sum(Product):
    """A lifelong bonus plus an episodic one. Their raw scores are added, and the sum is scaled.

    :param episodic_weight: The factor on the episodic score.
    """

    episodic_weight: Positive = 1.0

    def score(self, batch: Transitions) -> np.ndarray:
        return np.ravel(self.lifelong.score(batch)) + self.episodic_weight * np.ravel(self.episodic.score(batch))

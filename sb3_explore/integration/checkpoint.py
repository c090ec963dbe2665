"""The bonus's state inside the model's zip."""

from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_explore.rewards.intrinsic import IntrinsicReward

_ATTRIBUTE = "explore_state"


class _LiveState:
    """Sits on the model, and turns into a builtin dict at the moment it is saved, which plain SB3 can load."""

    __slots__ = ("reward",)  # SB3 would write the attributes in a __dict__ out as text

    def __init__(self, reward: IntrinsicReward) -> None:
        self.reward = reward

    def __reduce__(self) -> Any:
        return dict, (self.reward.state_dict(),)


def save_with(model: BaseAlgorithm, reward: IntrinsicReward) -> None:
    """From now on, every save of the model holds the bonus's state of that moment."""
    setattr(model, _ATTRIBUTE, _LiveState(reward))


def carries_state(model: BaseAlgorithm) -> bool:
    """Whether the model was ever trained with a bonus callback."""
    return hasattr(model, _ATTRIBUTE)


def resume_from(model: BaseAlgorithm, reward: IntrinsicReward) -> None:
    """Take up the state that the model was loaded with, or that an earlier callback left on it, if any."""
    state = getattr(model, _ATTRIBUTE, None)
    if state is None:
        return
    try:
        reward.load_state_dict(state.reward.state_dict() if isinstance(state, _LiveState) else state)
    except ValueError as error:
        raise ValueError(f"{error} To start a new bonus on this model instead, pass resume=False.") from None

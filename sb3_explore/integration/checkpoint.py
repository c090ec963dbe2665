"""The bonus's state inside the model's zip."""

from collections.abc import Callable
from functools import partial
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_explore._files import replacing
from sb3_explore.rewards.intrinsic import IntrinsicReward

_ATTRIBUTE = "explore_state"
_OVERRIDES = ("save", "_sample_action", "_excluded_save_params")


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
    override(model, "save", partial(_save_whole, model))


def override(model: BaseAlgorithm, name: str, method: Callable[..., Any]) -> None:
    """Replace one of the methods that ``_OVERRIDES`` lists, on this model alone and not in its zip."""
    vars(model).update({name: method, "_excluded_save_params": partial(_excluded, model)})


def _excluded(model: BaseAlgorithm) -> list[str]:
    return [*type(model)._excluded_save_params(model), *_OVERRIDES]


def _save_whole(model: BaseAlgorithm, path: Any, *args: Any, **kwargs: Any) -> None:
    """SB3 empties the earlier file before it asks for the bonus's state, so a failure there would cost both."""
    with replacing(path, ".zip") as file:
        type(model).save(model, file, *args, **kwargs)  # type: ignore[arg-type]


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

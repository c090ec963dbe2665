"""An agent's learned state as the tensors and plain data that SB3's zip file takes back with ``weights_only``."""

import inspect
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import recursive_getattr, recursive_setattr

from sb3_explore._files import replacing
from sb3_explore.agents._own_state import dump_own, family, load_own, own_names
from sb3_explore.agents._reading import RewardRange

ANY_POLICY = "Policy"


def pack(value: Any) -> Any:
    """A copy of nested dicts, lists and tuples of plain values, arrays, tensors and NumPy generators."""
    if isinstance(value, np.ndarray):
        return {":array:": th.from_numpy(value.copy())}
    if isinstance(value, np.random.Generator):
        return {":generator:": value.bit_generator.state}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, th.Tensor):
        return value.detach().clone()
    if isinstance(value, dict):
        return {pack(key): pack(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(pack, value))
    if value is None or isinstance(value, int | float | str):
        return value
    raise TypeError(f"Cannot save a {type(value).__name__} as learned state: name its arrays instead.")


def unpack(value: Any) -> Any:
    """The inverse of :func:`pack`."""
    if isinstance(value, list | tuple):
        return type(value)(map(unpack, value))
    if isinstance(value, th.Tensor):
        return value.cpu().clone()
    if not isinstance(value, dict):
        return value
    if ":array:" in value:
        return value[":array:"].cpu().numpy().copy()
    if ":generator:" in value:
        generator = np.random.default_rng()
        generator.bit_generator.state = value[":generator:"]
        return generator
    return {key: unpack(item) for key, item in value.items()}


def _has_odd_keys(value: Any) -> bool:
    return isinstance(value, dict) and not all(isinstance(key, str) for key in value)


class SavableAgent(BaseAlgorithm):
    """The half of :class:`~sb3_explore.agents.base.EpisodicAgent` that says what a file holds and how it is loaded."""

    #: The one name that ``policy`` may be, except that this default admits any.
    _policy_name: ClassVar[str] = ANY_POLICY
    _format_version: ClassVar[int] = 1
    #: What is saved of all that ``_build`` makes: names of attributes, which may be dotted.
    _learned: ClassVar[tuple[str, ...]] = ()
    #: Attributes that shape the learned state, and so cannot be changed on loading.
    _fixed: ClassVar[tuple[str, ...]] = ()

    horizon: int
    n_actions: int
    reward_range: tuple[float, float] | None
    _format: list[Any]
    _unsaved: list[str]
    #: The attributes of the learn loop, those that ``_build`` made, and those that it found.
    _inherited: set[str]
    _built: set[str]
    _preset: set[str]
    _rewards: RewardRange

    @classmethod
    def load(
        cls,
        path: Any,
        env: Any = None,
        device: Any = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """As SB3's ``load``, but ``kwargs`` are checked as the constructor's are. The RL Zoo passes YAML's text."""
        try:
            inspect.signature(cls).bind(policy=None, env=None, device=None, _init_setup_model=False)
        except TypeError as error:
            raise TypeError(
                f"{cls.__name__} cannot be loaded: {error}. Its constructor must begin with `policy` and `env`, give "
                "every other argument a default, and pass `**kwargs` on to `super().__init__`."
            ) from error
        checked = cls(cls._policy_name, None, _init_setup_model=False, **kwargs)  # type: ignore[call-arg]
        kwargs = {name: getattr(checked, name, value) for name, value in kwargs.items()}
        agent = super().load(path, env, device, custom_objects, print_system_info, force_reset, **kwargs)
        # Loading seeds the env, which would send one that changes over its episodes back to the first.
        if agent.env is not None and (episodes := agent._next_episodes()):
            saved = vars(agent).get("_env_episodes") or [0]
            agent.env.set_options([{"episode": max(episode, *saved)} for episode in episodes])
        return agent

    def save(self, path: Any, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None) -> None:
        """As SB3's ``save``, but an earlier file is replaced only once the new one is whole."""
        self._env_episodes = self._next_episodes() or vars(self).get("_env_episodes")
        # What the constructor set also stays among SB3's settings, for `_build` to read, if JSON can hold its keys.
        apart = [name for name in own_names(self) if name not in self._preset or _has_odd_keys(vars(self)[name])]
        with replacing(path, ".zip") as file:
            super().save(file, [*(exclude or ()), *apart], include)  # type: ignore[arg-type]

    def _next_episodes(self) -> list[int]:
        counts_episodes = self.env is not None and not getattr(self.env, "closed", False)
        return self.env.get_attr("next_episode") if counts_episodes and self.env.has_attr("next_episode") else []  # type: ignore[union-attr]

    @abstractmethod
    def _build(self) -> None:
        """Make all that the agent learns or derives, empty but ready for ``_predict``. It also runs before loading."""

    def _get_policy_from_name(self, policy_name: str) -> Any:
        # `policy_class` stays a name, so that saved files refer to none of this package's classes.
        return policy_name

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *self._unsaved]

    def _get_state(self) -> dict[str, Any]:
        """What is saved: nested dicts, lists and tuples of plain values, arrays, tensors and NumPy generators."""
        names = ["_rng", "_predict_rng", "_n_updates", "stopped", "_rewards.has_terminated", *self._learned]
        return {name: recursive_getattr(self, name) for name in names} | {"rewards_seen": self._rewards.ends}

    def _set_state(self, state: dict[str, Any]) -> None:
        """Take back what ``_get_state`` gave, just after ``_build``."""
        self._rewards.ends = state.pop("rewards_seen")
        for name, value in state.items():
            recursive_setattr(self, name, value)
        self._episode_begins = True

    def _own_format(self) -> list[Any]:
        return [family(self).__name__, self._format_version]

    def _check_format(self, saved: list[Any]) -> None:
        (name, version), (own_name, own_version) = saved, self._own_format()
        if name != own_name:
            raise ValueError(f"This file holds a {name}, not a {own_name}. Load it with `{name}.load`.")
        if version > own_version:
            raise ValueError(
                f"This file has format {version}, and this release reads {own_version}. Upgrade sb3_explore."
            )


class AgentPolicy:
    """What SB3 finds at ``model.policy``: it predicts, and holds the state to save. The agent does the work."""

    def __init__(self, agent: SavableAgent) -> None:
        self._agent = agent
        self.predict = agent.predict

    def set_training_mode(self, mode: bool) -> None:
        """There are no layers to switch."""

    def state_dict(self) -> dict[str, Any]:
        agent = self._agent
        own = {"own": dump_own(agent, names)} if (names := own_names(agent)) else {}
        return pack({"format": agent._format, "problem": self._problem(), "state": agent._get_state(), **own})

    def load_state_dict(self, state_dict: dict[str, Any], strict: bool = True) -> None:
        self._agent._check_format(state_dict["format"])
        changed = {key: value for key, value in state_dict["problem"].items() if value != self._problem()[key]}
        # Not ValueErrors, which SB3's `load` takes for an old DQN file.
        if changed:
            raise RuntimeError(f"The saved agent learnt with {changed}, which cannot be changed. Start a new agent.")
        ends = state_dict["state"]["rewards_seen"]
        if not all(map(self._agent._rewards.allows, ends)):
            raise RuntimeError(
                f"The saved agent learnt from rewards in {ends}, which reward_range={self._agent.reward_range} does "
                "not cover. Pass a `reward_range` that does."
            )
        self._agent._build()
        self._agent._set_state(unpack(state_dict["state"]))
        if "own" in state_dict:
            load_own(self._agent, unpack(state_dict["own"]))

    def _problem(self) -> dict[str, Any]:
        agent = self._agent
        sizes = {"n_actions": agent.n_actions, "observation_shape": agent.observation_space.shape}
        return pack(sizes | {name: getattr(agent, name) for name in ("horizon", *agent._fixed)})

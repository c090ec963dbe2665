"""Saving and loading an agent, whose learnt state is declared in ``saved`` as a bonus's is."""

import copy
import inspect
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import recursive_setattr

from sb3_explore._files import replacing
from sb3_explore.agents._own_state import dump_own, family, load_own, own_names
from sb3_explore.agents._reading import RewardRange
from sb3_explore.state.formats.agents import FORMAT_VERSION, upgraded, with_arrays, with_tensors
from sb3_explore.state.snapshots import Names, Stateful

ANY_POLICY = "Policy"


def _has_odd_keys(value: Any) -> bool:
    return isinstance(value, dict) and not all(isinstance(key, str) for key in value)


class SavableAgent(BaseAlgorithm, Stateful):
    """The half of :class:`~sb3_explore.agents.base.EpisodicAgent` that says what a file holds and how it is loaded."""

    #: The one name that ``policy`` may be, except that this default admits any.
    _policy_name: ClassVar[str] = ANY_POLICY
    saved: ClassVar[Names] = ("_rng", "_predict_rng", "_n_updates", "stopped", "_rewards")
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

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up what ``state_dict`` gave, and plan before the next step."""
        self._build()
        super().load_state_dict(state)
        self._episode_begins = True

    def _own_format(self) -> list[Any]:
        return [family(self).__name__, FORMAT_VERSION]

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
        return with_tensors({"format": agent._format, "problem": self._problem(), "state": agent.state_dict(), **own})

    def load_state_dict(self, state_dict: dict[str, Any], strict: bool = True) -> None:
        agent = self._agent
        agent._check_format(state_dict["format"])
        changed = {key: value for key, value in state_dict["problem"].items() if value != self._problem()[key]}
        # Not ValueErrors, which SB3's `load` takes for an old DQN file.
        if changed:
            raise RuntimeError(f"The saved agent learnt with {changed}, which cannot be changed. Start a new agent.")
        try:
            self._take_up(with_arrays(state_dict))
        except ValueError as error:
            raise RuntimeError(str(error)) from error

    def _take_up(self, stored: dict[str, Any]) -> None:
        agent, state = self._agent, stored["state"]
        undeclared: dict[str, Any] = {}
        if stored["format"][1] < FORMAT_VERSION:
            (twin := copy.copy(agent))._build()
            state, undeclared = upgraded(state, twin.state_dict())
        if not all(map(agent._rewards.allows, ends := state["_rewards"]["ends"])):
            raise ValueError(
                f"The saved agent learnt from rewards in {ends}, which reward_range={agent.reward_range} does "
                "not cover. Pass a `reward_range` that does."
            )
        agent.load_state_dict(state)
        for name, value in undeclared.items():
            recursive_setattr(agent, name, value)
        if "own" in stored:
            load_own(agent, stored["own"])

    def _problem(self) -> dict[str, Any]:
        agent = self._agent
        sizes = {"n_actions": agent.n_actions, "observation_shape": agent.observation_space.shape}
        return with_tensors(sizes | {name: getattr(agent, name) for name in ("horizon", *agent._fixed)})

"""An agent's learned state as the tensors and plain data that SB3's zip file takes back with ``weights_only``."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch as th

if TYPE_CHECKING:
    from sb3_explore.agents.base import EpisodicAgent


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


class AgentPolicy:
    """What SB3 finds at ``model.policy``: it predicts, and holds the state to save. The agent does the work."""

    def __init__(self, agent: "EpisodicAgent") -> None:
        self._agent = agent
        self.predict = agent.predict

    def set_training_mode(self, mode: bool) -> None:
        """There are no layers to switch."""

    def state_dict(self) -> dict[str, Any]:
        return pack({"format": self._agent._format, "problem": self._problem(), "state": self._agent._get_state()})

    def load_state_dict(self, state_dict: dict[str, Any], strict: bool = True) -> None:
        self._agent._check_format(state_dict["format"])
        changed = {key: value for key, value in state_dict["problem"].items() if value != self._problem()[key]}
        if changed:
            # Not a ValueError, which SB3's `load` takes for an old DQN file.
            raise RuntimeError(f"The saved agent learnt with {changed}, which cannot be changed. Start a new agent.")
        self._agent._build()
        self._agent._set_state(unpack(state_dict["state"]))

    def _problem(self) -> dict[str, Any]:
        agent = self._agent
        sizes = {"n_actions": agent.n_actions, "observation_shape": agent.observation_space.shape}
        return pack(sizes | {name: getattr(agent, name) for name in ("horizon", *agent._fixed)})

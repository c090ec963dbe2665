"""EnvPool's compiled tasks as SB3 vector envs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecMonitor

from sb3_explore import _checks

_BOOKKEEPING = ("env_id", "players")


def make_envpool_env(env_id: str, n_envs: int, seed: int | None = None, **options: Any) -> VecEnv:
    """An EnvPool task as a monitored SB3 ``VecEnv``, with true last observations and timeouts.

    It needs the ``envpool`` extra.

    :param env_id: EnvPool's name for the task.
    :param n_envs: The number of copies that step together.
    :param seed: The first copy's seed. A model with a seed of its own replaces it, as it does in any ``VecEnv``.
    :param options: EnvPool's, such as ``max_episode_steps`` or ``num_threads``.
    """
    return VecMonitor(_EnvPoolVecEnv(env_id, _checks.integer("n_envs", n_envs, at_least=1), seed, options))


class _EnvPoolVecEnv(VecEnv):
    """EnvPool resets an env on the step after its episode ends. SB3 expects that within the same step."""

    def __init__(self, env_id: str, n_envs: int, seed: int | None, options: dict[str, Any]) -> None:
        try:
            import envpool
        except ImportError as error:
            raise ImportError("make_envpool_env needs EnvPool. Install it with `pip install envpool`.") from error

        _checks.choice("EnvPool task", env_id, envpool.list_all_envs())
        if options.get("batch_size", n_envs) != n_envs:
            raise ValueError("SB3 steps all envs together, so EnvPool's `batch_size` cannot be used. Leave it out.")
        for name in options:
            _checks.choice("EnvPool option", name, [*envpool.make_spec(env_id).config._fields, "render_mode"])
        self._build = lambda seed: envpool.make_gymnasium(env_id, num_envs=n_envs, seed=seed, **options)
        self._pool_seed = _drawn(seed)
        self._pool = self._build(self._pool_seed)
        self._has_played = False
        actions = self._pool.action_space
        if isinstance(actions, spaces.Box):
            actions = spaces.Box(actions.low.astype(np.float32), actions.high.astype(np.float32))
        super().__init__(n_envs, _with_true_bounds(self._pool.observation_space), actions)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        seed = _drawn(seed)
        # A pool takes its seed only when it is built.
        if seed != self._pool_seed or self._has_played:
            self._pool.close()
            self._pool, self._pool_seed, self._has_played = self._build(seed), seed, False
        return list(range(seed, seed + self.num_envs))

    def reset(self) -> Any:
        self._has_played = True
        return self._pool.reset()[0]

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, info = self._pool.step(self._actions)
        columns = {key: values for key, values in info.items() if key not in _BOOKKEEPING and np.ndim(values)}
        infos = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        dones = terminated | truncated
        if len(ended := np.flatnonzero(dones)):
            # A step lets EnvPool choose how to go on. After a lost life, a reset would start the game anew.
            firsts = self._pool.step(self._actions[ended], ended.astype(np.int32))[0]
            for index, env in enumerate(ended.tolist()):
                infos[env]["TimeLimit.truncated"] = bool(truncated[env] and not terminated[env])
                infos[env]["terminal_observation"] = _swap_row(observations, env, firsts, index)
        return observations, rewards, dones, infos

    def close(self) -> None:
        self._pool.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._pool, attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError("EnvPool's envs are compiled. Give their options to make_envpool_env instead.")

    def env_method(self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any) -> list[Any]:
        raise NotImplementedError("EnvPool's envs are compiled, and have no Python methods to call.")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * len(list(self._get_indices(indices)))


def _drawn(seed: int | None) -> int:
    if seed is None:
        return int(np.random.default_rng().integers(2**30))
    return _checks.integer("seed", seed, at_least=0) % 2**31


def _swap_row(batch: Any, row: int, replacements: Any, index: int) -> Any:
    """Overwrite one observation of a batch, and return what was there."""
    if isinstance(batch, dict):
        return {key: _swap_row(batch[key], row, replacements[key], index) for key in batch}
    old, batch[row] = batch[row].copy(), replacements[index]
    return old


def _with_true_bounds(space: spaces.Space) -> spaces.Space:
    """EnvPool gives some unbounded observations the smallest positive float as their lower bound."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict({key: _with_true_bounds(part) for key, part in space.items()})
    if isinstance(space, spaces.Box) and space.dtype.kind == "f" and (space.low == np.finfo(space.dtype).tiny).all():
        return spaces.Box(-np.inf, np.inf, space.shape, space.dtype.type)
    return space

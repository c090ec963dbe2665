"""Monitors that go beneath a reward wrapper, so that reported returns stay the task's own."""

from contextlib import suppress

import gymnasium as gym
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, is_vecenv_wrapped, unwrap_vec_normalize

from sb3_explore import _checks


class TaskMonitor(Monitor, gym.utils.RecordConstructorArgs):
    """SB3's Monitor, which ``gym.make(env.spec)`` can build again."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        Monitor.__init__(self, env)


def monitored(env: gym.Env, monitor: bool, vec_form: str) -> gym.Env:
    """The env with a Monitor in it. SB3 then adds none on top, where it would count the changed reward."""
    if not isinstance(env, gym.Env):
        raise TypeError(
            f"This wrapper takes one Gymnasium env; got {type(env).__name__}. For an SB3 VecEnv use {vec_form}; "
            "in a Gymnasium vector env, wrap each env."
        )
    if is_wrapped(env, gym.wrappers.Autoreset):
        raise ValueError("Above Autoreset, a reset would count as a step. Put Autoreset outside this wrapper.")
    return TaskMonitor(env) if _checks.flag("monitor", monitor) and not is_wrapped(env, Monitor) else env


def vec_monitored(venv: VecEnv, monitor: bool, name: str) -> VecEnv:
    """The same for a VecEnv."""
    if not isinstance(venv, VecEnv):
        raise TypeError(f"{name} takes an SB3 VecEnv; got {type(venv).__name__}. For one env use {name[3:]}.")
    if unwrap_vec_normalize(venv) is not None:
        raise ValueError(
            f"Off-policy learners store the reward from beneath VecNormalize, so {name} would be lost outside it. "
            f"The order must be VecNormalize({name}(venv))."
        )
    return VecMonitor(venv) if _checks.flag("monitor", monitor) and not _has_monitor(venv) else venv


def _has_monitor(venv: VecEnv) -> bool:
    # A thin adapter may be unable to answer, as SB3's own VecMonitor allows.
    with suppress(AttributeError):
        return is_vecenv_wrapped(venv, VecMonitor) or venv.env_is_wrapped(Monitor)[0]
    return False

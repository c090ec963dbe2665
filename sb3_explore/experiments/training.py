"""One run of a study: a method on an env with one seed."""

import inspect
import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, sync_envs_normalization

from sb3_explore import _checks
from sb3_explore.callbacks import BonusCallback
from sb3_explore.experiments.algorithms import algorithm_class, policy_names
from sb3_explore.experiments.judging import Judge, can_judge
from sb3_explore.experiments.settings import Method, Task
from sb3_explore.experiments.study_file import NUMBER, parse_yaml
from sb3_explore.integration.envpool import make_envpool_env

_CURVE_POINTS = 50
_LAST_EPISODES = 100
# The final policy plays this share of the number of episodes that the run had, within these bounds.
_FRESH_SHARE, _FRESH_EPISODES = 0.05, (20, 200)
_FRESH_ENVS, _FRESH_SEEDS = 4, 2**20
_SMALLEST_CNN_IMAGE = 36


def train(
    task: dict[str, Any], method: dict[str, Any], seed: int, code: str = "", judged: bool = False
) -> dict[str, Any]:
    """Train once, and sum up the task's returns. They are NaN if no episode ended.

    :param code: A fingerprint of the user's code. It is here to be part of the stored run's key.
    :param judged: Also measure the run on the env's true model.
    """
    problem = Task.parse(task)
    budget, episodes = problem.budget[0], _Episodes(problem.episodes)
    judges = [Judge(_points(budget), bool(problem.episodes))] if judged else []
    with _one_torch_thread(), _built(problem, learner := Method.parse(method), seed) as (model, callbacks):
        model.learn(_most_steps(problem, model), [*callbacks, episodes, *judges])
        verdict = judges[0].summary() if judged else {}
        if episodes.returns:
            verdict |= _final_returns(problem, learner, model, seed, episodes)
    ends = episodes.numbers if problem.episodes else episodes.ends
    if episodes.successes:
        verdict["success_curve"] = _shares_so_far(episodes.successes, bool(problem.episodes), budget)
    return summarise(np.array(ends), np.array(episodes.returns), budget) | verdict


def _shares_so_far(successes: list[tuple[int, int, bool]], by_episode: bool, budget: int) -> np.ndarray:
    """At each point of the curve, the share of all the episodes so far that succeeded."""
    steps, numbers, flags = np.array(successes).T
    counts = np.searchsorted(numbers if by_episode else steps, _points(budget), side="right")
    return np.r_[0, flags.cumsum()][counts] / np.maximum(counts, 1)


def _points(budget: int) -> np.ndarray:
    return np.linspace(0, budget, _CURVE_POINTS + 1)[1:]


def _most_steps(task: Task, model: BaseAlgorithm) -> int:
    """The steps that the budget can take. SB3's schedules run over that many."""
    if not task.episodes:
        return task.budget[0]
    env: Any = model.get_env()
    limit = env.get_attr("_max_episode_steps", 0)[0] if env.has_attr("_max_episode_steps") else None
    if not (limit := getattr(model, "horizon", limit)):
        raise ValueError("A budget in episodes needs a time limit. Give the env `max_episode_steps`.")
    return math.ceil(task.episodes / model.n_envs) * model.n_envs * limit


def summarise(ends: np.ndarray, returns: np.ndarray, budget: int) -> dict[str, Any]:
    """The final return, the learning curve and its mean, from the step at which each episode ended and its return.

    A point of the curve is the mean over the episodes that ended since the point before, or else that point again.
    """
    steps = _points(budget)
    curve, latest = [], np.nan
    for group in np.split(returns, np.searchsorted(ends, steps[:-1], side="right")):
        latest = group.mean() if len(group) else latest
        curve.append(latest)
    return {
        "episodes": len(returns),
        "final_return": returns[-_LAST_EPISODES:].mean() if len(returns) else np.nan,
        "mean_return": np.nanmean(curve) if len(returns) else np.nan,
        "steps": steps,
        "curve": curve,
    }


def try_setup(task: Task, method: Method) -> bool:
    """Build all that a run needs, so that settings which cannot work fail before any training.

    :return: Whether the run can be measured on the env's true model.
    """
    try:
        with _built(task, method, seed=None) as (model, callbacks):
            model.set_logger(Logger(None, []))
            for callback in callbacks:
                callback.init_callback(model)
            _most_steps(task, model)
            # A wrapper may change what the model describes.
            return not (task.wrappers or task.pooled_id) and can_judge(model)
    except (ValueError, TypeError, AssertionError, NotImplementedError, gym.error.Error) as error:
        raise ValueError(f"{method.label} on {task.label}: {error}") from error


class _Episodes(BaseCallback):
    """Keeps the learner's episodes. Those of searchers count against the budget, but say nothing about the learner."""

    def __init__(self, limit: int | None) -> None:
        super().__init__()
        self._limit, self.count = limit or math.inf, 0
        #: For each, the step at which it ended, its place among all episodes, and its return.
        self.ends: list[int] = []
        self.numbers: list[int] = []
        self.returns: list[float] = []
        self.longest = 0
        self._lengths: deque[int] = deque(maxlen=_LAST_EPISODES)
        #: The step, the place and ``is_success`` of every episode that reports it, the searchers' too.
        self.successes: list[tuple[int, int, bool]] = []

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            if "episode" not in info:
                continue
            self._lengths.append(int(info["episode"]["l"]))
            self.count, self.longest = self.count + 1, max(self.longest, self._lengths[-1])
            if "is_success" in info:
                self.successes.append((self.num_timesteps, self.count, bool(info["is_success"])))
            if info.get("explore_player", "learner") == "learner":
                self.ends.append(self.num_timesteps)
                self.numbers.append(self.count)
                self.returns.append(float(info["episode"]["r"]))
        if self.count >= self._limit:
            self.model._total_timesteps = self.num_timesteps
        return self.count < self._limit

    def _on_rollout_end(self) -> None:
        """Say when the episodes will run out, so that a search checks its final policy in time.

        An off-policy learner is not told, since that would move its schedules.
        """
        if self._lengths and self._limit < math.inf and isinstance(self.model, OnPolicyAlgorithm):
            expected = self.num_timesteps + math.ceil((self._limit - self.count) * np.mean(self._lengths))
            self.model._total_timesteps = min(expected, self.locals["total_timesteps"])


@contextmanager
def _built(task: Task, method: Method, seed: int | None) -> Iterator[tuple[BaseAlgorithm, list[BaseCallback]]]:
    callbacks: list[BaseCallback] = []
    if method.bonus != "none":
        callbacks.append(BonusCallback(method.bonus, method.weight, method.bonus_kwargs, **method.callback_kwargs))
    callbacks += [cls(**kwargs) for cls, kwargs in method.callback_classes()]
    algorithm, kwargs = algorithm_class(method.algo), _for_sb3(method.algo_kwargs)
    with closing(_make_envs(task, method, seed)) as envs:
        policy = method.policy or _default_policy(algorithm, envs.observation_space)
        if _checks.choice("policy", policy, policy_names(algorithm)) in algorithm.policy_aliases:
            _checks.keywords(algorithm.policy_aliases[policy], kwargs.get("policy_kwargs") or {})
        yield algorithm(policy, envs, seed=seed, **kwargs), callbacks


def _pooled_envs(task: Task, n_envs: int, seed: int | None) -> VecEnv:
    envs = make_envpool_env(task.pooled_id, n_envs, seed, **task.kwargs)
    for wrapper, kwargs in task.wrapper_classes():
        if isinstance(wrapper, type) and issubclass(wrapper, gym.Wrapper):
            raise ValueError(f"{wrapper.__name__} cannot wrap EnvPool's compiled envs. Use a VecEnvWrapper.")
        envs = wrapper(envs, **kwargs)
    return envs


def _gymnasium_envs(task: Task, n_envs: int, seed: int | None, most_steps: int) -> VecEnv:
    def make() -> gym.Env:
        env = gym.make(task.id, **task.kwargs)
        return gym.wrappers.TimeLimit(env, most_steps) if most_steps else env

    def wrap(env: gym.Env) -> gym.Env:
        for wrapper, kwargs in task.wrapper_classes():
            env = wrapper(env, **kwargs)
        return env

    entry_point = _checks.imported("entry_point", task.spec().entry_point)
    if isinstance(entry_point, type):
        own = set(task.kwargs) - {"max_episode_steps", "disable_env_checker"}
        _checks.keywords(entry_point, dict.fromkeys(own))
    # SB3 puts its Monitor beneath the wrappers, so the returns are the task's whatever they do to the reward.
    return make_vec_env(make, n_envs, seed, wrapper_class=wrap)


def _make_envs(task: Task, method: Method, seed: int | None, most_steps: int = 0) -> VecEnv:
    n_envs = method.n_envs
    envs = _pooled_envs(task, n_envs, seed) if task.pooled_id else _gymnasium_envs(task, n_envs, seed, most_steps)
    # SB3's off-policy learners fail under VecNormalize if the observations are Discrete.
    is_off_policy = issubclass(algorithm_class(method.algo), OffPolicyAlgorithm)
    if not method.normalize or (is_off_policy and isinstance(envs.observation_space, spaces.Discrete)):
        return envs
    # A replay buffer takes its observations from VecNormalize, so SB3's transposing of images must lie beneath that.
    envs = BaseAlgorithm._wrap_env(envs)
    space, gamma = envs.observation_space, _for_sb3(method.algo_kwargs.get("gamma", 0.99))
    # Only continuous observations can be normalised.
    keys = (
        [key for key, part in space.items() if isinstance(part, spaces.Box)] if isinstance(space, spaces.Dict) else None
    )
    has_boxes = bool(keys) or isinstance(space, spaces.Box)
    return VecNormalize(envs, norm_obs=method.normalize is True and has_boxes, gamma=gamma, norm_obs_keys=keys or None)


def _final_returns(task: Task, method: Method, model: BaseAlgorithm, seed: int, run: _Episodes) -> dict[str, float]:
    """The final policy's mean return in fresh envs, sampled and deterministic; and how often the latter succeeds."""
    evaluate: Any = evaluate_policy
    if "action_masks" in inspect.signature(model.predict).parameters:
        from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate

    returns, successes = {}, []
    episodes, most_steps = int(np.clip(_FRESH_SHARE * run.count, *_FRESH_EPISODES)), max(1000, 2 * run.longest)

    def note_success(names: dict[str, Any], _: Any) -> None:
        if names["deterministic"] and names["done"] and "is_success" in names["info"]:
            successes.append(bool(names["info"]["is_success"]))

    for name, deterministic in (("sampled_return", False), ("deterministic_return", True)):
        # A deterministic policy may never end an episode that a sampled one does.
        fresh = _make_envs(task, replace(method, n_envs=_FRESH_ENVS), seed + _FRESH_SEEDS, most_steps)
        with closing(fresh):
            if isinstance(fresh, VecNormalize):
                sync_envs_normalization(model.get_vec_normalize_env(), fresh)  # type: ignore[arg-type]
                fresh.training = False
            returns[name] = evaluate(model, fresh, episodes, deterministic, callback=note_success)[0]
    return returns | ({"success_rate": float(np.mean(successes))} if successes else {})


def _default_policy(algorithm: Any, space: spaces.Space) -> str:
    if isinstance(space, spaces.Dict):
        prefix = "MultiInput"
    else:
        prefix = "Cnn" if is_image_space(space) and sorted(space.shape or ())[1] >= _SMALLEST_CNN_IMAGE else "Mlp"
    names = policy_names(algorithm)
    return next((name for name in names if name.startswith(prefix)), names[0])


def _for_sb3(value: Any, key: str = "") -> Any:
    """Plain data as SB3 needs it: classes for dotted paths, numbers for quoted ones, and a tuple for ``train_freq``."""
    if isinstance(value, dict):
        return {name: _for_sb3(item, str(name)) for name, item in value.items()}
    if isinstance(value, list):
        return (tuple if key == "train_freq" else list)(map(_for_sb3, value))
    if key.endswith(("_class", "_fn")) and re.search("[.:]", str(value)):
        return _checks.imported(key, value)
    if isinstance(value, str) and re.fullmatch(NUMBER, value):
        return parse_yaml(value, key)
    return value


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    """Torch's own pool is beyond the runner's limit on threads, and its size changes the order of sums."""
    threads = th.get_num_threads()
    th.set_num_threads(1)
    try:
        yield
    finally:
        th.set_num_threads(threads)

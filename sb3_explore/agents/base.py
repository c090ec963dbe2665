"""The one learn loop of the finite-horizon agents, behind SB3's ``BaseAlgorithm``."""

import time
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm, maybe_make_env
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import safe_mean
from stable_baselines3.common.vec_env import VecEnv

from sb3_explore import _checks
from sb3_explore.agents import _reading
from sb3_explore.agents._actions import action_table
from sb3_explore.agents._own_state import refuse_reserved
from sb3_explore.agents._saving import ANY_POLICY, AgentPolicy, SavableAgent
from sb3_explore.agents._stepping import DirectStepper, Outcome, make_stepper, split, stack
from sb3_explore.mdp._states import StateIndex

_DONE = np.ones(1, dtype=bool)


class EpisodicAgent(SavableAgent):
    """An agent that plans before each episode of at most ``horizon`` steps, and learns from each step.

    A subclass stores its own arguments, which have defaults, then calls this constructor with the rest. It implements
    ``_build``, ``_plan``, ``_act``, ``_observe`` and ``_predict``, and draws from ``self._rng``. Stages and actions
    count from 0. Every attribute that it sets is saved and loaded.

    :param policy: The name of the agent's family, such as ``"TabularPolicy"``. An agent of your own takes any name.
    :param env: An env, a ``VecEnv`` or an id. Its actions are ``Discrete``, or a ``Box`` of up to three numbers.
    :param horizon: H, the steps in an episode; by default the env's time limit. Longer episodes are truncated.
    :param seed: Seeds the agent and the env.
    :param reward_range: (low, high). A reward outside it is an error. By default it follows the rewards seen.
    :param action_bins: The evenly spaced values that each coordinate of a ``Box`` of actions may take, its bounds
        included. The default is 3. An odd number includes the middle.
    :param stats_window_size: The number of episodes that the logged means cover.
    :param tensorboard_log: A folder for TensorBoard's logs.
    :param verbose: 1 prints the logs.
    :param device: Ignored: these agents run on the CPU.
    """

    env: VecEnv

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        reward_range: tuple[float, float] | None = None,
        action_bins: int | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        device: Any = "cpu",
        _init_setup_model: bool = True,
        **unknown: Any,
    ) -> None:
        _checks.keywords(type(self), unknown, _checks.parameters(type(self), inherited=True))
        earlier = set(vars(self))
        self.horizon = horizon if horizon is None else _checks.integer("horizon", horizon, at_least=1)  # type: ignore
        self.reward_range = _reading.checked_reward_range(reward_range)
        self.action_bins = None if action_bins is None else _checks.integer("action_bins", action_bins, at_least=2)
        super().__init__(
            str(policy) if self._policy_name == ANY_POLICY else _checks.choice("policy", policy, [self._policy_name]),
            env,
            learning_rate=vars(self).get("learning_rate", 0.0),  # a subclass's own must not be overwritten
            stats_window_size=_checks.integer("stats_window_size", stats_window_size, at_least=1),
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            device="cpu",
            support_multi_env=True,
            seed=None if seed is None else _checks.integer("seed", seed, at_least=0, at_most=2**32 - 1),
        )
        self._format = self._own_format()
        self._inherited = vars(self).keys() - earlier | {"_inherited", "_built", "_preset", "_unsaved", "_logger"}
        self._inherited |= {"observation_space", "action_space", "n_envs", "_env_episodes"}  # `load` may set these
        if _init_setup_model:
            if env is None:
                raise ValueError(f"{type(self).__name__} needs an env, or an env's id.")
            self._setup_model()

    def _make_reader(self) -> _reading.Reader:
        """How hooks get observations: a ``Discrete`` one as an int from 0, any other as a float64 array.

        This is the place to refuse an observation space.
        """
        space = self.observation_space
        return StateIndex(space) if isinstance(space, spaces.Discrete) else _reading.ArrayReader(space)

    @abstractmethod
    def _plan(self) -> None:
        """Prepare the policy to play, whenever an episode is about to begin. Setting ``stopped`` ends ``learn``."""

    @abstractmethod
    def _act(self, observation: Any, stage: int) -> int:
        """The action to play while learning."""

    @abstractmethod
    def _observe(
        self, observation: Any, action: int, reward: float, next_observation: Any, terminated: bool, stage: int
    ) -> None:
        """Learn from one step, with the env's own reward. Nothing is earned after termination."""

    def _end_episode(self) -> None:
        """Runs once for each episode that ends, after its last step was observed."""

    @abstractmethod
    def _predict(self, observations: np.ndarray, stages: np.ndarray, deterministic: bool) -> np.ndarray:
        """Actions for a batch: those recommended, or those that ``_act`` would play. It must not affect learning."""

    def _setup_model(self) -> None:
        self._check_format(self._format)
        self._format = self._own_format()  # an older file is saved again in today's format
        settings = set(vars(self))
        #: The env's own action for each of the agent's, which count from 0.
        self.action_table = action_table(self.action_space, self.action_bins, type(self).__name__)
        self.n_actions = len(self.action_table)
        self._reader = self._make_reader()
        if self.env is not None:
            self.horizon = _reading.resolved_horizon(self.horizon, self.env)
        self.policy = AgentPolicy(self)  # type: ignore[assignment]
        self._rewards = _reading.RewardRange(_reading.checked_reward_range(self.reward_range))
        self._observations: list[Any] = []
        self._stages: list[int] = []
        self._returns: list[float] = []
        self._episode_begins = True
        #: The env whose episode `_end_episode` is about.
        self._ending_env = 0
        #: Whether the agent's stopping rule has ended learning.
        self.stopped = False
        self._seed_generators(self.seed)
        self.set_random_seed(self.seed)
        self._inherited |= vars(self).keys() - settings
        before = dict(vars(self))
        self._build()
        self._built = {name for name, value in vars(self).items() if name not in before or before[name] is not value}
        self._preset = settings
        refuse_reserved(self, self._built)
        self._unsaved = [*(set(vars(self)) - settings), "_unsaved", "_inherited", "_last_obs", "_last_episode_starts"]

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        if seed is not None:
            self._seed_generators(seed)

    def _seed_generators(self, seed: int | None) -> None:
        # Spawned, since the seed itself would repeat the env's stream; two, so that predicting cannot change learning.
        self._rng, self._predict_rng = np.random.default_rng(seed).spawn(2)

    @staticmethod
    def _wrap_env(env: GymEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        """Every env comes through here: the constructor's, and those of ``load`` and ``set_env``."""
        wrapped = BaseAlgorithm._wrap_env(maybe_make_env(env, verbose), verbose, monitor_wrapper)
        _reading.refuse_normalisation(wrapped)
        return wrapped

    def set_env(self, env: GymEnv | str, force_reset: bool = True) -> None:
        super().set_env(env, force_reset)  # type: ignore[arg-type]
        _reading.resolved_horizon(self.horizon, self.env)

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: MaybeCallback = None,
        log_interval: int | None = 100,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        *,
        total_episodes: int | None = None,
    ) -> Self:
        """Learn for ``total_timesteps`` steps, or until a callback or the agent's stopping rule ends the run.

        :param log_interval: Episodes between two dumps of the logs.
        :param reset_num_timesteps: Restart the counters and the episode. What was learnt is always kept.
        :param total_episodes: A budget in episodes, over all envs. With both budgets, the first to run out counts.
        """
        if self.env is None:
            raise ValueError("This agent has no env. Pass one to `load`, or call `set_env`.")
        total_timesteps, n_episodes = _reading.budgets(total_timesteps, total_episodes, self.horizon, self.n_envs)
        watched = callback is not None or progress_bar
        restarts = reset_num_timesteps or self._last_obs is None
        total_timesteps, callback = self._setup_learn(
            total_timesteps, callback, reset_num_timesteps, tb_log_name or type(self).__name__, progress_bar
        )
        try:
            if restarts:
                self._observations = [self._reader.one(each) for each in split(self.observation_space, self._last_obs)]
                self._stages, self._returns, self._episode_begins = [0] * self.n_envs, [0.0] * self.n_envs, True
            callback.on_training_start(locals(), globals())
            used_up = self._run(total_timesteps, self._episode_num + n_episodes, callback, watched, log_interval)
        except BaseException:
            self._last_obs = None  # the env may be a step ahead of the agent, so the next run starts a new episode
            raise
        callback.on_training_end()
        if used_up:
            self._budget_ended()
        return self

    def _budget_ended(self) -> None:
        """Runs when ``learn`` has used up its budget, and not when something stopped it."""

    def _run(
        self, steps: int, episodes: float, callback: BaseCallback, watched: bool, log_interval: int | None
    ) -> bool:
        stepper = make_stepper(self.env, self.horizon, self.action_table)
        is_alone = isinstance(stepper, DirectStepper) and self.n_envs == 1 and not watched
        outcomes: list[Outcome] = []
        while self.num_timesteps < steps and self._episode_num < episodes:
            if self._episode_begins:
                self._plan()
                if type(self.policy) is not AgentPolicy:  # type: ignore[comparison-overlap]
                    refuse_reserved(self, {"policy"})
                if self.stopped:
                    break
                self._episode_begins = False
                callback.on_rollout_start()
            episodes_before = self._episode_num
            if is_alone:
                actions, outcomes = self._play_single_env(stepper, steps)  # type: ignore[arg-type]
            else:
                actions = list(map(self._act, self._observations, self._stages))
                outcomes = stepper.step(actions, self._stages)
            self._learn_from_steps(actions, outcomes)
            if watched and not self._show_step(callback, actions, outcomes):
                break
            if self._episode_begins:
                callback.on_rollout_end()
                if log_interval and self._episode_num // log_interval > episodes_before // log_interval:
                    self.dump_logs()
        if outcomes:
            self._last_obs = stack(self.observation_space, [outcome[-1] for outcome in outcomes])
            self._last_episode_starts = np.array(self._stages) == 0
        return self.num_timesteps >= steps or self._episode_num >= episodes

    def _play_single_env(self, stepper: DirectStepper, steps: int) -> tuple[list[int], list[Outcome]]:
        """Learn from the ordinary steps of a single env, without the lists that several need.

        :return: The first other step, not yet learnt. It ends the episode or the budget, or has a new extreme reward.
        """
        act, observe, read, rewards = self._act, self._observe, self._reader.one, self._rewards
        observations, stages, returns = self._observations, self._stages, self._returns
        step, own, [observation], [stage] = stepper.env.envs[0].step, stepper.own, observations, stages
        last_stage = min(self.horizon, stage + steps - self.num_timesteps) - 1
        while True:
            successor, reward, terminated, truncated, _ = result = step(own(action := act(observation, stage)))
            reward = float(reward)
            if terminated or truncated or stage == last_stage or not rewards.low <= reward <= rewards.high:
                return [action], [stepper.outcome(0, stage, *result)]
            successor = read(successor)
            observe(observation, action, reward, successor, False, stage)
            self._n_updates += 1
            self.num_timesteps += 1
            returns[0] += reward
            observations[0], stages[0] = observation, stage = successor, stage + 1

    def _learn_from_steps(self, actions: list[int], outcomes: list[Outcome]) -> None:
        """Learn from one step of every env."""
        observations, stages, returns, rewards = self._observations, self._stages, self._returns, self._rewards
        for index, (successor, reward, terminated, done, info, following) in enumerate(outcomes):
            successor = self._reader.one(successor)
            if not rewards.low <= reward <= rewards.high:
                rewards.admit(reward)
            if terminated:
                rewards.has_terminated = True
            self._observe(observations[index], actions[index], reward, successor, terminated, stages[index])
            self._n_updates += 1
            self.num_timesteps += 1
            stages[index] += 1
            returns[index] += reward
            if done:
                if not terminated and stages[index] < self.horizon:
                    _reading.warn_of_early_truncation(self.horizon)
                # Monitor does not report an episode that the horizon cut short.
                info.setdefault("episode", {"r": returns[index], "l": stages[index]})
                self._update_info_buffer([info], _DONE)
                self._ending_env = index
                self._end_episode()
                successor, stages[index], returns[index] = self._reader.one(following), 0, 0.0
                self._episode_num += 1
                self._episode_begins = True
            observations[index] = successor

    def _show_step(self, callback: BaseCallback, actions: list[int], outcomes: list[Outcome]) -> bool:
        """Call ``on_step`` with the names that SB3's own loops give it."""
        _, rewards, _, ends, infos, following = zip(*outcomes, strict=True)
        new_obs, dones = stack(self.observation_space, following), np.array(ends)
        played = self.action_table[actions]
        callback.update_locals(
            {"actions": played, "new_obs": new_obs, "rewards": np.array(rewards), "dones": dones, "infos": list(infos)}
        )
        goes_on = callback.on_step()
        self._last_obs, self._last_episode_starts = new_obs, dones
        return goes_on

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """Actions for one observation or a batch, and the ``state`` to pass back with the next.

        :param state: Holds each episode's stage. Past the horizon the stages start again from 0.
        :param episode_start: True where an episode begins.
        :param deterministic: True for the policy that the agent recommends, False for the one it plays while learning.
        """
        observations, is_batch = self._reader.batch(observation)
        stages = _reading.read_stages(state, episode_start, len(observations), self.horizon)
        actions = self.action_table[self._predict(observations, stages, bool(deterministic)).astype(np.int64)]
        return actions if is_batch else actions[0], (stages + 1,)

    def policy_table(self, observations: Any = None, deterministic: bool = True) -> np.ndarray:
        """The action, counted from 0, at each stage and state: shape (H, n), as ``FiniteMDP.evaluate`` takes it.

        :param observations: A batch of n observations; by default every one of a finite space.
        :param deterministic: As in ``predict``.
        """
        if observations is None:
            observations = StateIndex(self.observation_space).observations()
        batch, _ = self._reader.batch(observations)
        return np.stack([self._predict(batch, np.full(len(batch), h), deterministic) for h in range(self.horizon)])

    def dump_logs(self) -> None:
        elapsed = max(time.time_ns() - self.start_time, 1) / 1e9
        if self.ep_info_buffer:
            self.logger.record("rollout/ep_rew_mean", safe_mean([info["r"] for info in self.ep_info_buffer]))
            self.logger.record("rollout/ep_len_mean", safe_mean([info["l"] for info in self.ep_info_buffer]))
        if self.ep_success_buffer:
            self.logger.record("rollout/success_rate", safe_mean(list(self.ep_success_buffer)))
        self.logger.record("time/episodes", self._episode_num, exclude="tensorboard")
        self.logger.record("time/fps", int((self.num_timesteps - self._num_timesteps_at_start) / elapsed))
        self.logger.record("time/time_elapsed", int(elapsed), exclude="tensorboard")
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(step=self.num_timesteps)

"""The kernel agents as a user meets them: defaults, limits, bad input, and SB3's tools."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import DiscretizeAction, TransformObservation
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from sb3_explore import AdaptiveQL, KernelUCBVI, KeRNS, RSKernelUCBVI, RSKeRNS
from sb3_explore.agents.kernel import RestartBaseline, _base
from sb3_explore.agents.kernel._bandit import BlockBandit
from sb3_explore.envs.twin_rooms import room_invariant
from sb3_explore.kernels.bounds import theory_kappas

ROOMS = "Explore/TwinRooms-v0"
AGENTS = [KernelUCBVI, KeRNS, RSKernelUCBVI, RSKeRNS, RestartBaseline, AdaptiveQL]


def returns(agent):
    return np.array(agent.get_env().env_method("get_episode_rewards")[0])


def logs(agent):
    agent.logger.dump = lambda step: None
    agent.dump_logs()
    return agent.logger.name_to_value


def observed_as(function, space):
    return TransformObservation(gym.make(ROOMS), function, space)


class Line(gym.Env):
    """One step: the action should say on which side of 0 the observation lies."""

    observation_space, action_space, horizon = spaces.Box(-np.inf, np.inf, (1,), float), spaces.Discrete(2), 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.normal(size=1)
        return self.x, {}

    def step(self, action):
        return self.x, float(action == (self.x[0] > 0)), True, False, {}


class Corridor(gym.Env):
    """Only the far end pays, and at most twice."""

    observation_space, action_space, horizon = spaces.Box(0, 1, (1,), float), spaces.Discrete(2), 8

    def __init__(self, prize):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        self.cell = self.stage = 0
        return np.zeros(1), {}

    def step(self, action):
        reward = self.prize * (self.cell == 6)
        self.cell = min(self.cell + 1, 6) if action else max(self.cell - 1, 0)
        self.stage += 1
        return np.array([self.cell / 6]), reward, False, self.stage == self.horizon, {}


def test_real_time_values_stay_upper_bounds_when_the_first_prize_is_small():
    agent = RSKernelUCBVI("KernelPolicy", Corridor(0.01), seed=0, radius=0.05, real_time=True).learn(4000)
    assert agent.q_values([0.0], deterministic=False).max() >= 0.02
    assert returns(agent)[-50:].mean() == pytest.approx(0.02)


def test_adaptive_ql_plays_the_same_whatever_the_size_of_the_prize():
    small, plain = (AdaptiveQL("KernelPolicy", Corridor(prize), seed=0).learn(3000) for prize in (1 / 32, 1))
    assert returns(plain).any()
    np.testing.assert_array_equal(32 * returns(small), returns(plain))


@pytest.mark.parametrize("agent_class", AGENTS)
def test_every_agent_solves_an_unbounded_contextual_bandit(agent_class):
    agent = agent_class("KernelPolicy", Line(), seed=0)
    assert agent.predict([0.0], episode_start=True, deterministic=True)[0] in (0, 1)
    agent.learn(400)
    points = np.array([[-9.0], [-1.0], [-0.4], [0.4], [1.0]])
    np.testing.assert_array_equal(agent.policy_table(points), [[0, 0, 0, 1, 1]])


def test_the_defaults_solve_two_rooms():
    agent = RSKernelUCBVI("KernelPolicy", ROOMS, seed=0).learn(20_000)
    assert evaluate_policy(agent, Monitor(gym.make(ROOMS)), 20)[0] > 1.8


def test_forgetting_follows_a_change_that_the_stationary_agent_misses():
    def last_returns(agent_class, **settings):
        env = gym.make("Explore/ShiftingRewards-v0", phase_length=250, horizon=14)
        return returns(agent_class("KernelPolicy", env, seed=0, radius=0.09, **settings).learn(14_000))[-100:].mean()

    assert last_returns(RSKeRNS, forgetting=0.99) > 2 * last_returns(RSKernelUCBVI, bonus="mild")


def test_the_invariant_metric_needs_half_the_representatives_as_features_or_as_a_function():
    def folded(point, others):
        return np.linalg.norm(others - np.outer(others[:, 0] > 1, (1, 0)) - room_invariant(point), axis=1)

    settings = [{}, {"feature_map": "sb3_explore.envs.twin_rooms.room_invariant"}, {"metric": folded}]
    agents = [
        RSKernelUCBVI("KernelPolicy", ROOMS, seed=0, radius=0.13, scale=1, **each).learn(2000) for each in settings
    ]
    plain, features, function = (len(agent.representatives) for agent in agents)
    assert features == function < 0.65 * plain


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max, 1e6])
def test_the_units_of_a_coordinate_do_not_matter_where_bounds_are_missing_or_loose(bound):
    space = spaces.Box(-bound, bound, (2,), float)
    agents = [
        RSKernelUCBVI("KernelPolicy", observed_as(lambda x, units=units: x * units, space), seed=0).learn(3000)
        for units in (np.array([1.0, 1.0]), np.array([1024.0, 1 / 1024]))
    ]
    plain, stretched = (len(agent.representatives) for agent in agents)
    assert plain > 100
    assert stretched == pytest.approx(plain, rel=0.25)


def test_neighbouring_cells_of_a_fine_lattice_stay_apart():
    rooms = gym.make("Explore/NineRooms-v0", room_size=8)
    cells, seen = rooms.unwrapped.cells.astype(np.float32), set()
    env = TransformObservation(rooms, lambda state: seen.add(state) or cells[state], spaces.Box(0, 25, (2,)))
    agent = RSKernelUCBVI("KernelPolicy", env, seed=0).learn(8000)
    assert max(cells[list(seen), 1]) == 25  # so that a step is under a twentieth of the scale
    assert len(agent.representatives) == len(seen)


def test_a_given_bandwidth_is_measured_against_the_bounds():
    agent = RSKernelUCBVI("KernelPolicy", "MountainCar-v0", seed=0, bandwidth=0.01).learn(700)
    np.testing.assert_allclose(agent._geometry.metric.scale, (1.8, 0.14), rtol=1e-6)
    assert logs(agent)["explore/radius"] == pytest.approx(0.03)


@pytest.mark.parametrize("agent_class", [RSKernelUCBVI, RSKeRNS, RestartBaseline])
def test_at_the_cap_an_automatic_radius_widens_and_no_count_is_lost(agent_class):
    own = {RSKeRNS: {"forgetting": 0.99}, RestartBaseline: {"restart_every": 7}}.get(agent_class, {})
    with pytest.warns(UserWarning, match="radius widens") as caught:
        agent = agent_class("KernelPolicy", ROOMS, seed=0, max_representatives=30, **own).learn(1000)
    assert len(caught) == 1
    assert len(agent.representatives) <= 30
    assert logs(agent)["explore/radius"] > 0.1
    assert logs(agent)["explore/radius_widenings"] > 1
    episodes = {RSKernelUCBVI: 50, RSKeRNS: (0.99 ** np.arange(50)).sum(), RestartBaseline: 1}[agent_class]
    assert agent._model.layers[0].totals[..., 0].sum() == pytest.approx(20 * episodes)


def test_the_radius_also_widens_for_the_states_in_which_episodes_end():
    with pytest.warns(UserWarning, match="radius widens") as caught:
        agent = RSKernelUCBVI("KernelPolicy", gym.make(ROOMS, horizon=2), seed=0, max_representatives=15).learn(301)
    assert len(caught) == 1
    assert logs(agent)["explore/states_past_cap"] == 0
    assert logs(agent)["explore/radius_widenings"] < 20


def test_at_the_cap_a_given_radius_stays_and_states_go_to_the_nearest():
    with pytest.warns(UserWarning, match="cap of 30 representatives.*nearest"):
        agent = RSKernelUCBVI("KernelPolicy", ROOMS, seed=0, radius=0.05, max_representatives=30).learn(1000)
    assert len(agent.representatives) == 30
    assert logs(agent)["explore/states_past_cap"] > 0
    assert agent._model.layers[0].totals[..., 0].sum() == 1000


def test_the_raw_transitions_are_let_go_once_the_geometry_is_fixed(monkeypatch):
    monkeypatch.setattr(_base, "_CALIBRATION_STEPS", 300)
    agent = RSKernelUCBVI("KernelPolicy", ROOMS, seed=0).learn(200)
    assert len(agent._history) == 200
    assert len(agent.learn(400)._history) == 0
    assert agent._model.layers[0].totals[..., 0].sum() == 600


def test_a_window_bounds_the_states_kept():
    agent = KeRNS("KernelPolicy", ROOMS, seed=0, window=3).learn(1200)
    assert logs(agent)["explore/representatives"] <= 8 * 21


def test_a_window_must_hold_an_episode_of_each_env():
    with pytest.raises(ValueError, match="at least 4"):
        KeRNS("KernelPolicy", make_vec_env(ROOMS, 4), window=3).learn(160)
    assert len(KeRNS("KernelPolicy", make_vec_env(ROOMS, 4), window=4).learn(160)._history) == 80


def test_the_bandit_settles_on_the_best_arm():
    bandit, rng, arms = BlockBandit(3, 2), np.random.default_rng(0), []
    for episode in range(1, 3000):
        arms.append(bandit.arm)
        bandit.earned += (-2.0, -8.0, -6.0)[bandit.arm]
        bandit.end_episode(episode, -10, 0, rng)
    assert arms[:-1:2] == arms[1::2]
    assert np.mean(np.equal(arms[-1000:], 0)) > 0.8


@pytest.mark.parametrize("plan_interval", [None, 10_000])
def test_the_agent_plans_with_the_bandits_arm(plan_interval):
    settings = {"radius": 0.1, "forgetting": [1e-9, 1], "block_length": 2, "plan_interval": plan_interval}
    agent, seen = RSKeRNS("KernelPolicy", ROOMS, seed=0, **settings), {}
    for _ in range(40):
        agent.learn(20 if seen else 201, reset_num_timesteps=False)
        seen[logs(agent)["explore/forgetting"]] = agent.q_values(agent.representatives, 19, False).max(axis=1).mean()
    assert seen[1e-9] > 2 * seen[1]


def test_the_theorems_settings_are_optimistic():
    constants = {"bandwidth": 0.1, "regularization": 0.5, "lipschitz": 200}
    bonus = theory_kappas(20, 20, dimension=2, n_actions=4, reward_lipschitz=20, transition_lipschitz=1, **constants)
    agent = KernelUCBVI(
        "KernelPolicy", ROOMS, seed=0, bonus=bonus, stage_dependent=True, reward_range=(0, 1), **constants
    )
    assert (agent.learn(400).q_values([0.1, 0.1], deterministic=False) > 3).all()


@pytest.mark.parametrize(
    "settings",
    [{"kernel": name} for name in ("quartic", "triangular", "cauchy")]
    + [{"metric": name} for name in ("manhattan", "chebyshev", "3")]
    + [{"scale": ["1e0", 4]}, {"bonus_scale": "1e1"}, {"min_weight": 0.4}, {"regularization": "1e-1"}]
    + [{"plan_interval": 150}, {"stage_dependent": True}, {"real_time": True}],
)
def test_each_option_has_an_effect(settings):
    def q_values(**options):
        agent = RSKernelUCBVI("KernelPolicy", ROOMS, seed=0, radius=0.06, bandwidth=0.05, **options).learn(200)
        return agent.q_values([[0.1, 0.1], [1.2, 0.1]], 18, deterministic=False)

    assert not np.allclose(q_values(**settings), q_values())


def test_a_plan_lasts_while_the_counts_bring_no_news():
    def plans(agent_class=RSKernelUCBVI, **options):
        agent = agent_class("KernelPolicy", gym.make(ROOMS, horizon=2), seed=0, radius=0.05, **options)
        planned_at = {agent.learn(2, reset_num_timesteps=False)._planned_at for _ in range(400)}
        return np.array(sorted(planned_at))

    lazy = plans()
    assert lazy[:8].tolist() == list(range(0, 16, 2))
    assert len(lazy) < 300
    assert (lazy[1:] <= 1.02 * lazy[:-1] + 2).all()
    assert len(plans(plan_interval=1)) == len(plans(bonus="mild")) == len(plans(RSKeRNS)) == 400


@pytest.mark.parametrize("agent_class", AGENTS)
def test_several_envs_and_discretised_actions(agent_class):
    env = make_vec_env(lambda: DiscretizeAction(gym.make("Pendulum-v1", max_episode_steps=15), 5), 3)
    agent = agent_class("KernelPolicy", env, seed=0).learn(180)
    assert env.env_method("get_episode_lengths") == [[15] * 4] * 3
    assert evaluate_policy(agent, env, 3, return_episode_rewards=True)[1] == [15] * 3


@pytest.mark.parametrize("settings", [{}, {"real_time": True}, {"real_time": True, "lipschitz": 5}])
def test_predicting_does_not_change_learning(settings):
    quiet, asked = (RSKernelUCBVI("KernelPolicy", ROOMS, seed=0, **settings) for _ in range(2))
    for _ in range(10):
        quiet.learn(33, reset_num_timesteps=False)
        asked.learn(33, reset_num_timesteps=False)
        for deterministic in (True, False):
            asked.policy_table([[0.3, 0.2]], deterministic)
    np.testing.assert_array_equal(quiet.representatives, asked.representatives)


@pytest.mark.parametrize("agent_class", AGENTS)
def test_unfit_spaces_are_refused_with_the_mend(agent_class):
    for space in (
        spaces.Box(0, 255, (8, 8, 3), np.uint8),
        spaces.Box(0, 1, (84, 84)),
        spaces.Box(0, 255, (9, 9), np.uint8),
    ):
        with pytest.raises(ValueError, match="not images"):
            agent_class("KernelPolicy", observed_as(lambda _: space.sample(), space))  # noqa: B023


def test_a_feature_map_makes_images_usable():
    env = observed_as(lambda x: np.full((40, 40), x[1]), spaces.Box(0, 1, (40, 40)))
    agent = RSKernelUCBVI("KernelPolicy", env, seed=0, feature_map=np.mean).learn(60)
    assert agent.representatives.shape[1] == 1


@pytest.mark.parametrize("agent_class", AGENTS)
def test_a_non_finite_observation_is_refused_and_the_agent_goes_on(agent_class):
    poison = [0.0]
    agent = agent_class("KernelPolicy", observed_as(lambda x: x + poison[0], spaces.Box(0, 2, (2,))), seed=0).learn(50)
    poison[0] = np.nan
    with pytest.raises(ValueError, match="finite"):
        agent.learn(10, reset_num_timesteps=False)
    with pytest.raises(ValueError, match="finite"):
        agent.predict([np.inf, 0], episode_start=True)
    poison[0] = 0.0
    assert agent.learn(50).num_timesteps == 50


@pytest.mark.parametrize(
    "agent_class, settings, message",
    [
        *((agent, {"bandwidth": value}, "`bandwidth`.*above 0") for agent in AGENTS[:4] for value in (0, -1, np.nan)),
        (RSKeRNS, {"real_time": True}, "cannot be combined with forgetting"),
        (KeRNS, {"real_time": True, "window": 5, "lipschitz": 1}, "cannot be combined with forgetting"),
        (RestartBaseline, {"real_time": True}, "cannot be combined with forgetting"),
        (KernelUCBVI, {"real_time": True}, "Pass `lipschitz`"),
        (KeRNS, {"window": 5, "forgetting": 0.9}, "either `window` or `forgetting`"),
        (RSKeRNS, {"forgetting": 1.5}, "`forgetting`"),
        (RSKeRNS, {"forgetting": []}, "`forgetting`"),
        (RSKernelUCBVI, {"radius": 0}, "`radius`"),
        (RSKernelUCBVI, {"kernel": "gauss"}, "Did you mean 'gaussian'"),
        (RSKernelUCBVI, {"metric": "euclid"}, "Did you mean 'euclidean'"),
        (RSKernelUCBVI, {"metric": 0.5}, "`metric`"),
        (RSKernelUCBVI, {"scale": [1, 2, 3]}, "one for each coordinate"),
        (RSKernelUCBVI, {"bonus": [1, 2]}, "three kappas"),
        (RSKernelUCBVI, {"feature_map": 3}, "`feature_map` must be a function"),
    ],
)
def test_bad_arguments(agent_class, settings, message):
    with pytest.raises(ValueError, match=message):
        agent_class("KernelPolicy", ROOMS, **settings)


@pytest.mark.parametrize(
    "settings",
    [{"feature_map": lambda x: x * np.nan}, {"metric": lambda x, others: others - x}, {"metric": lambda *_: [-1]}],
)
def test_a_faulty_user_function_is_named(settings):
    with pytest.raises(ValueError, match=f"`{next(iter(settings))}` must"):
        RSKernelUCBVI("KernelPolicy", ROOMS, **settings).learn(5)


def test_sizes_past_the_memory_limit_are_refused():
    with pytest.raises(MemoryError, match="max_representatives"):
        RSKernelUCBVI("KernelPolicy", ROOMS, horizon=10, max_representatives=10**9)
    agent = KernelUCBVI("KernelPolicy", ROOMS, seed=0, bandwidth=0.3, max_memory_mb=1)
    with pytest.raises(MemoryError, match="max_memory_mb=1"):
        agent.learn(2000)
    assert sum(np.asarray(array).nbytes for array in vars(agent._model.layers[0]).values()) < 1.001e6
    assert np.isfinite(agent.q_values([0.1, 0.1])).all()


def test_an_exact_agent_warns_before_a_slow_run_and_only_then():
    def stop(*_):
        return False

    with pytest.warns(UserWarning, match="RSKernelUCBVI"):
        KernelUCBVI("KernelPolicy", ROOMS).learn(100_000, stop)
    with warnings.catch_warnings(action="error"):
        KernelUCBVI("KernelPolicy", ROOMS).learn(3000, stop)
        KernelUCBVI("KernelPolicy", "FrozenLake-v1").learn(100_000, stop)
        KeRNS("KernelPolicy", ROOMS, window=20).learn(100_000, stop)


def test_the_counts_logarithms_are_summed_without_overflow():
    model = RSKernelUCBVI("KernelPolicy", "Explore/TwinRooms-v0", seed=0).learn(20_000)._model
    expected = np.log1p(model.layers[0].totals[0, :, :, 0]).sum()
    assert expected > np.log(np.finfo(float).max)
    assert model.log_visits() == pytest.approx(expected)

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_explore import BPIUCBVI, IDS, PSRL, RFUCRL, UCBVI, UCRL2, FiniteMDP, OptQL, RegretCallback, RFExpress

RIVER = "Explore/RiverSwim-v0"
TINY = FiniteMDP([[(0.9, 0.1), (0.2, 0.8)], [(0.5, 0.5), (0.1, 0.9)]], [(0.1, 0.0), (0.7, 1.0)])


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize("reward_range", [None, (0, 1)])
def test_first_values_are_the_steps_left(staged, reward_range):
    env = FiniteMDP(np.full((3, 2, 3), 1 / 3), np.eye(3, 2)).as_env(4)
    agent = UCBVI("TabularPolicy", env, gamma=1, stage_dependent=staged, reward_range=reward_range)
    assert agent.optimistic_values.T.tolist() == [[4, 3, 2, 1]] * 3


@pytest.mark.parametrize("staged", [False, True])
def test_holes_are_worth_nothing_and_the_goal_is_reached_soonest(staged):
    env = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=10)
    agent = UCBVI("TabularPolicy", env, seed=0, stage_dependent=staged).learn(5000)
    assert agent.estimated_values[1, [1, 5]].tolist() == [1, 0]
    assert evaluate_policy(agent, agent.get_env(), 1, return_episode_rewards=True) == ([1], [6])


def test_truncation_is_not_termination():
    env = gym.make("Explore/DoubleChain-v0", n_states=2, horizon=2, slip=0)
    assert UCBVI("TabularPolicy", env, seed=0).learn(200).estimated_values[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("algorithm", "env_id", "horizon", "steps", "share"),
    [
        (UCBVI, "FrozenLake-v1", None, 30_000, 0.05),
        (UCBVI, "CliffWalking-v1", 100, 15_000, 1e-9),
        (PSRL, "CliffWalking-v1", 100, 15_000, 1e-9),
        (UCBVI, "Explore/DeepSea-v0", None, 2000, 1e-9),
        (PSRL, "Explore/DeepSea-v0", None, 3000, 1e-9),
        (OptQL, "Explore/DeepSea-v0", None, 10_000, 1e-9),
        (OptQL, "FrozenLake8x8-v1", None, 50_000, 0.2),
        (UCRL2, RIVER, None, 4000, 1e-3),
        (IDS, RIVER, None, 2000, 1e-3),
    ],
)
def test_defaults_find_the_optimum(algorithm, env_id, horizon, steps, share):
    agent, mdp = algorithm("TabularPolicy", env_id, horizon, seed=0).learn(steps), FiniteMDP.from_env(env_id)
    assert mdp.evaluate(agent.policy_table()) == pytest.approx(mdp.optimal_value(agent.horizon), rel=share)


def test_a_stage_dependent_env_is_counted_by_stage():
    env = gym.make("Explore/HardMDP-v0", n_states=4, horizon=9, gap=0.4)
    agent = UCBVI("TabularPolicy", env, seed=0).learn(3000)
    assert agent.visits.shape == (9, 4, 2)
    assert FiniteMDP.from_env(env).evaluate(agent.policy_table()) == pytest.approx(4.5)


@pytest.mark.parametrize(("algorithm", "kwargs"), [(UCBVI, {}), (UCBVI, {"real_time": True}), (PSRL, {})])
def test_regret_flattens_whatever_the_rewards_units(algorithm, kwargs):
    regrets, tables = [], []
    for scale, shift in [(1, 0), (1, 1), (100, -500)]:
        env = gym.wrappers.TransformReward(gym.make(RIVER), lambda reward, a=scale, b=shift: a * reward + b)
        callback = RegretCallback()
        tables.append(algorithm("TabularPolicy", env, seed=0, **kwargs).learn(8000, callback).policy_table())
        regrets.append(np.array(callback.regrets) / scale)
    assert regrets[0][200:].sum() < regrets[0][:200].sum() / 2
    assert regrets[0] == pytest.approx(regrets[1], abs=1e-6) and regrets[0] == pytest.approx(regrets[2], abs=1e-6)
    assert np.array_equal(tables[0], tables[1]) and np.array_equal(tables[0], tables[2])


@pytest.mark.parametrize("algorithm", [RFUCRL, RFExpress])
def test_reward_free_agents_cover_nine_rooms_and_then_plan_for_any_reward(algorithm):
    agent = algorithm("TabularPolicy", "Explore/NineRooms-v0", seed=0).learn(20_000)
    assert agent.visits.any(axis=1).all()
    mdp = FiniteMDP.from_env("Explore/NineRooms-v0")
    for rewards in (np.eye(233)[120] - 5, np.random.default_rng(0).random((100, 233, 4))):
        task = mdp.with_rewards(rewards)
        assert task.evaluate(agent.plan(rewards)) > task.optimal_value(100) - 3
        assert np.array_equal(agent.policy_table(), agent.plan(rewards))
    assert mdp.evaluate(agent.plan(None)) > 41
    with pytest.raises(ValueError, match=r"\(233, 4\)"):
        agent.plan(np.zeros(5))
    with pytest.raises(TypeError, match="as an array"):
        agent.plan(lambda state, action: 0)


def test_planning_for_a_goal_that_ends_the_episode():
    agent, lake = RFExpress("TabularPolicy", "FrozenLake-v1", seed=0).learn(20_000), FiniteMDP.from_env("FrozenLake-v1")
    goal = np.eye(16)[15]
    own = agent.plan(None)
    for rewards in (goal, np.broadcast_to(goal, (16, 4, 16))):
        assert lake.with_rewards(rewards).optimal_value(100) == pytest.approx(0.7441902878)
        assert lake.evaluate(agent.plan(rewards)) == pytest.approx(lake.evaluate(own)) == pytest.approx(0.74, abs=0.02)
        assert agent.estimated_values[0, 0] == pytest.approx(0.74, abs=0.15)


def test_ucbvi_does_not_repeat_a_move_that_leads_nowhere():
    """Half of Taxi's actions leave the state as it is. A plan that lasts the episode sticks at the first."""
    agent = UCBVI("TabularPolicy", "Taxi-v4", seed=0).learn(total_episodes=2)
    assert np.count_nonzero(agent.visits) > 40


def test_rewards_do_not_steer_reward_free_agents():
    envs = [gym.make(RIVER), gym.wrappers.TransformReward(gym.make(RIVER), lambda reward: -reward)]
    assert np.array_equal(*(RFExpress("TabularPolicy", env, seed=0).learn(500).visits for env in envs))


@pytest.mark.parametrize(("algorithm", "scale"), [(BPIUCBVI, 0.01), (RFUCRL, 0.2), (RFExpress, 1e-5)])
def test_stopping_rules_end_the_run_with_a_good_policy(algorithm, scale):
    agent = algorithm("TabularPolicy", TINY.as_env(2), seed=0, epsilon=0.4, bonus_scale=scale).learn(50_000)
    assert agent.stopped and 100 < agent.num_timesteps < 50_000 and agent.error_bound <= 0.4
    assert TINY.evaluate(agent.policy_table()) == pytest.approx(TINY.optimal_value(2))
    assert agent.learn(100).num_timesteps == 0


def test_the_majority_vote_recommends_the_policy_played_most():
    agent = BPIUCBVI("TabularPolicy", TINY.as_env(2), seed=0, majority_vote=True, bonus_scale=0.003)
    played = Counter()
    for _ in range(60):
        played[agent.learn(2, reset_num_timesteps=False).policy_table(deterministic=False).tobytes()] += 1
        assert played[agent.policy_table().tobytes()] == max(played.values())
    assert len(played) > 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: UCBVI("TabularPolicy", "CartPole-v1"), "RSKernelUCBVI.*DiscretizeObservation"),
        (lambda: UCBVI("TabularPolicy", "Taxi-v4", horizon=10**7), "Raise `max_memory_mb`"),
        (lambda: UCBVI("TabularPolicy", RIVER, bonus="hoefding"), "'hoeffding'"),
        (lambda: OptQL("TabularPolicy", RIVER, stage_dependent=False), "each stage"),
        (lambda: BPIUCBVI("TabularPolicy", "Taxi-v4", epsilon=1).learn(9), "Widen `reward_range`"),
    ],
)
@pytest.mark.filterwarnings("ignore:horizon")
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()

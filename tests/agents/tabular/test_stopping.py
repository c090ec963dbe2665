"""The stopping rules at their papers' constants, and the batches of episodes that bring them within reach."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.logger import configure

from sb3_explore import BPIUCBVI, RFUCRL, FiniteMDP, RFExpress
from sb3_explore.mdp._episodes import EpisodeSampler

RULES = [(BPIUCBVI, {}), (RFUCRL, {"clip": True}), (RFExpress, {"clip": True})]


def hard_mdp():
    return gym.make("Explore/HardMDP-v0", n_states=4, horizon=6, gap=0.25)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("algorithm", "kwargs"), RULES)
def test_each_rule_fires_with_a_good_policy_and_logs_its_progress(algorithm, kwargs, tmp_path):
    mdp = FiniteMDP.from_env(env := hard_mdp())
    agent = algorithm("TabularPolicy", env, seed=0, epsilon=0.25, replan_growth=0.03, **kwargs)
    assert mdp.optimal_value() - mdp.evaluate(np.zeros((6, 4), int)) > 0.25
    agent.set_logger(configure(str(tmp_path), ["csv"]))
    agent.simulate(10**13)
    assert agent.stopped and 0.2 < agent.error_bound <= 0.25
    assert mdp.evaluate(agent.policy_table()) == pytest.approx(mdp.optimal_value())
    assert agent.visits.sum() == agent.num_timesteps > 10**6
    progress = np.genfromtxt(tmp_path / "progress.csv", delimiter=",", names=True)["explorestopping_progress"]
    assert progress[0] < 0.05 and progress[-1] == 1


@pytest.mark.parametrize(("algorithm", "kwargs"), RULES)
def test_a_budget_that_ends_first_is_reported(algorithm, kwargs):
    agent = algorithm("TabularPolicy", hard_mdp(), seed=0, epsilon=0.5, **kwargs)
    for run in (agent.learn, agent.simulate):
        with pytest.warns(UserWarning, match=r"error bound is \d.*above epsilon=0.5"):
            run(total_episodes=5)
    assert not agent.stopped and agent.visits.sum() == 60


def test_a_batch_of_episodes_earns_the_policys_exact_value():
    lake = FiniteMDP.from_env("FrozenLake-v1")
    policy = np.random.default_rng(0).integers(1, 3, size=(30, 16))
    steps = list(EpisodeSampler(lake).play(policy, 10**10, np.random.default_rng(0)))
    assert sum(step[2] * step[-1] for step in steps) / 1e10 == pytest.approx(lake.evaluate(policy), rel=1e-3)


def test_simulating_needs_the_model_of_what_the_agent_sees():
    env = gym.wrappers.TransformObservation(gym.make("Explore/RiverSwim-v0"), lambda s: s // 2, gym.spaces.Discrete(3))
    with pytest.raises(ValueError, match="use `learn`"):
        RFUCRL("TabularPolicy", env).simulate(10)

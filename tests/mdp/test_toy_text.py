"""Tables as users write them."""

import gymnasium as gym
import pytest
from gymnasium import spaces

from sb3_explore import MBQVI, UCBVI, FiniteMDP, RegretCallback


class Corridor(gym.Env):
    """Four cells and two moves, each costing 1. The last cell ends the episode and is left out of the table."""

    def __init__(self, space=None, show=int, first_action=0, starts=(1,)):
        self.observation_space = space or spaces.Discrete(4)
        self.action_space = spaces.Discrete(2, start=first_action)
        self.starts = [show(cell) for cell in starts]
        self.P = {
            show(cell): {
                first_action + action: [(1.0, show(after), -1, after == 3)]
                for action, after in enumerate([max(cell - 1, 0), cell + 1])
            }
            for cell in range(3)
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.starts[self.np_random.integers(len(self.starts)) if len(self.starts) > 1 else 0]
        return self.state, {}

    def step(self, action):
        [(_, self.state, reward, terminated)] = self.P[self.state][action]
        return self.state, reward, terminated, False, {}


@pytest.mark.parametrize(
    "kwargs",
    [
        {},
        {"space": spaces.Discrete(4, start=1), "show": lambda cell: cell + 1, "first_action": -1},
        {"space": spaces.Tuple([spaces.Discrete(2)] * 2), "show": lambda cell: divmod(cell, 2)},
    ],
)
def test_a_table_keyed_by_observations_is_numbered_as_the_agents_do(kwargs):
    env = Corridor(**kwargs)
    mdp = FiniteMDP.from_env(env)
    assert not hasattr(env, "state"), "the start is found on a copy"
    assert (mdp.optimal_value(5), mdp.solve(5).values[0].tolist()) == (-2, [-3, -2, -1, 0])
    assert MBQVI(env, 0.5, n_samples=1, n_iterations=9).plan().max(axis=1).tolist() == [-1.75, -1.5, -1, 0]
    callback = RegretCallback()
    agent = UCBVI("TabularPolicy", env, horizon=5, seed=0).learn(200, callback)
    assert callback.regrets == [-2 - info["r"] for info in agent.ep_info_buffer] and callback.total_regret > 0
    assert mdp.evaluate(agent.policy_table()) == -2


def test_a_random_start_is_not_guessed_and_regret_does_not_need_it():
    env = Corridor(starts=[1] * 9999 + [0])
    with pytest.raises(ValueError, match=r"`start=...` to `FiniteMDP\.from_env`"):
        FiniteMDP.from_env(env)
    assert FiniteMDP.from_env(env, start=[0.5, 0.5, 0, 0]).optimal_value(5) == -2.5
    callback = RegretCallback()
    UCBVI("TabularPolicy", Corridor(starts=(0, 2)), horizon=5, seed=0).learn(200, callback)
    assert min(callback.regrets) == 0 < max(callback.regrets)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.pop(2), "state 2, action 0 sum to 0"),
        (lambda table: table[1].pop(0), "For each action"),
        (lambda table: table[1].update({0: [(1.0, 0, -1)]}), "must list"),
        (lambda table: table[1].update({0: [0.5, 0.5, 0, 0]}), "as arrays"),
    ],
)
def test_a_broken_table_is_refused(spoil, message):
    env = Corridor()
    spoil(env.P)
    with pytest.raises(ValueError, match=message):
        FiniteMDP.from_env(env)

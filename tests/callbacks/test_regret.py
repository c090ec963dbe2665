import gymnasium as gym
import numpy as np
import pytest
import torch as th
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

from sb3_explore import UCBVI, FiniteMDP, OptQL, RegretCallback, RSKernelUCBVI

RIVER = "Explore/RiverSwim-v0"
MDP = FiniteMDP.from_env(RIVER)
OPTIMUM = 3.3972639592


@pytest.mark.parametrize(("algorithm", "kwargs"), [(UCBVI, {}), (UCBVI, {"real_time": True}), (OptQL, {})])
def test_without_noise_regret_is_what_the_episode_missed(algorithm, kwargs):
    env = gym.make("Explore/DoubleChain-v0", n_states=5, horizon=6, slip=0)
    agent = algorithm("TabularPolicy", env, seed=0, stage_dependent=True, **kwargs)
    callback = RegretCallback(epsilon=1.5)
    agent.learn(301, callback, log_interval=None).learn(299, callback, None, reset_num_timesteps=False)
    missed = 4 - np.array(agent.env.envs[0].episode_returns)
    assert callback.regrets == pytest.approx(missed) and len(set(missed)) > 2
    assert callback.cumulative_regret[-1] == agent.logger.name_to_value["explore/regret"] == missed.sum()
    assert callback.mistakes(1.5) == agent.logger.name_to_value["explore/mistakes"] == (missed > 1.5).sum()


@pytest.mark.parametrize("observe_stage", [False, True])
def test_ppo_s_randomness_is_integrated_out(observe_stage):
    env = make_vec_env(RIVER, 2, env_kwargs={"observe_stage": observe_stage})
    model = PPO("MlpPolicy", env, n_steps=32, n_epochs=1, learning_rate=0, seed=0)
    model.policy.action_net.weight.data.zero_()
    model.policy.action_net.bias.data = th.tensor([0.2, 0.8], device=model.device).log()
    callback = RegretCallback()
    model.learn(128, callback)
    assert callback.regrets == pytest.approx([OPTIMUM - MDP.evaluate(np.tile([0.2, 0.8], (6, 1)), 20)] * 6, abs=1e-5)


def test_dqn_is_uniform_and_then_epsilon_greedy():
    rates = {"exploration_initial_eps": 0.2, "exploration_final_eps": 0.2}
    model = DQN("MlpPolicy", RIVER, learning_starts=30, learning_rate=0, buffer_size=99, seed=0, **rates)
    callback = RegretCallback()
    model.learn(48, callback).learn(32, callback, reset_num_timesteps=False)
    greedy = np.eye(2)[model.predict(np.arange(6), deterministic=True)[0]]
    values = [MDP.evaluate(policy, 20) for policy in (np.full((6, 2), 0.5), 0.1 + 0.8 * greedy)]
    assert callback.regrets == pytest.approx(OPTIMUM - np.repeat(values, 2))


def test_one_hot_observations_are_matched_to_states():
    env = gym.make("Explore/DeepSea-v0", size=3, one_hot=True)
    callback = RegretCallback()
    DQN("MlpPolicy", env, buffer_size=99, seed=0).learn(4, callback)
    assert callback.regrets == pytest.approx([0.99 - (1 / 8 - 0.005)])


def test_a_single_bit_is_the_state_s_number_and_not_one_hot():
    plain = gym.make("Explore/DoubleChain-v0", n_states=2, horizon=3, slip=0)
    boxed = gym.wrappers.TransformObservation(plain, np.atleast_1d, gym.spaces.Box(0, 1, (1,), np.int64))
    callback = RegretCallback()
    agent = UCBVI("TabularPolicy", boxed, seed=0).learn(60, callback)
    assert callback.regrets == [3 - info["r"] for info in agent.ep_info_buffer]


def test_a_reward_wrapper_in_another_process_is_not_overlooked():
    env = SubprocVecEnv([lambda: gym.wrappers.TransformReward(gym.make(RIVER), lambda reward: -reward)], "fork")
    with pytest.raises(ValueError, match="Pass `mdp="):
        UCBVI("TabularPolicy", env).learn(20, RegretCallback())
    env.close()


def test_the_model_may_change_with_the_episode():
    callback = RegretCallback(lambda episode: MDP.with_rewards(MDP.rewards * (episode % 2)), np.arange(6))
    UCBVI("TabularPolicy", RIVER, seed=0).learn(80, callback)
    assert (np.array(callback.regrets) > 0).tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    ("make", "kwargs", "message"),
    [
        (lambda: PPO("MlpPolicy", "CartPole-v1"), {}, "does not give its model"),
        (lambda: PPO("MlpPolicy", "CliffWalking-v1"), {}, "horizon"),
        (lambda: RecurrentPPO("MlpLstmPolicy", RIVER), {}, "without memory"),
        (lambda: UCBVI("TabularPolicy", "FrozenLake-v1"), {"mdp": MDP}, "6 states"),
    ],
)
def test_what_cannot_be_measured_is_refused(make, kwargs, message):
    with pytest.raises(ValueError, match=message):
        make().learn(10, RegretCallback(**kwargs))


@pytest.mark.parametrize(
    ("env_id", "kwargs"), [("Explore/TwinRooms-v0", {}), ("Explore/ShiftingRewards-v0", {"phase_length": 10})]
)
def test_on_the_continuous_rooms_regret_is_the_optimum_less_the_return(env_id, kwargs):
    """Without noise the two agree in every episode, up to the mesh."""
    env, callback = gym.make(env_id, noise=0, horizon=16, **kwargs), RegretCallback()
    agent = RSKernelUCBVI("KernelPolicy", env, seed=0).learn(total_episodes=20, callback=callback)
    expected = env.unwrapped.regret(agent.env.envs[0].episode_returns)
    assert callback.cumulative_regret == pytest.approx(expected, rel=0.02) and expected[-1] > 10
    with pytest.raises(ValueError, match="episodes of 16 steps"):
        RSKernelUCBVI("KernelPolicy", env, horizon=5).learn(5, RegretCallback())

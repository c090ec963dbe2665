"""Saving and resuming. Running this file writes the samples that are missing from the fixtures."""

import copy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from sb3_explore import AdaptiveQL, KernelUCBVI, KeRNS, RSKernelUCBVI, RSKeRNS
from sb3_explore.agents.kernel import RestartBaseline

FIXTURES = Path(__file__).parents[2] / "fixtures" / "kernel"
CASES = {
    "KernelUCBVI": (KernelUCBVI, {}),
    "KernelUCBVI-interpolated": (KernelUCBVI, {"lipschitz": 3, "stage_dependent": True}),
    "KeRNS": (KeRNS, {"window": 3}),
    "RSKernelUCBVI": (RSKernelUCBVI, {"plan_interval": 25}),
    "RSKernelUCBVI-real-time": (RSKernelUCBVI, {"real_time": True, "lipschitz": 3}),
    "RSKeRNS": (RSKeRNS, {"forgetting": [0.5, 0.9], "block_length": 3}),
    "RestartBaseline": (RestartBaseline, {"restart_every": 6}),
    "AdaptiveQL": (AdaptiveQL, {}),
}
POINTS = np.random.default_rng(0).uniform(0.3, 0.7, (8, 2))


def make_env():
    return gym.make("Explore/ShiftingRewards-v0", horizon=5)


def trained(name):
    agent_class, settings = CASES[name]
    return agent_class("KernelPolicy", make_env(), seed=0, **settings).learn(50)


def behaviour(agent):
    if isinstance(agent, AdaptiveQL):
        return agent.policy_table(POINTS)
    return np.array([agent.q_values(POINTS, 1, deterministic) for deterministic in (True, False)])


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_agent_goes_on_exactly_as_the_original(name, tmp_path):
    original = trained(name)
    original.save(tmp_path / "agent")
    loaded = type(original).load(tmp_path / "agent")
    np.testing.assert_array_equal(behaviour(loaded), behaviour(original))
    for agent in (original, loaded):
        agent.set_env(make_env())
        agent.get_env().seed(1)
        agent.learn(150)
    assert loaded.get_env().env_method("get_episode_rewards") == original.get_env().env_method("get_episode_rewards")
    np.testing.assert_array_equal(behaviour(loaded), behaviour(original))


@pytest.mark.parametrize("name", CASES)
def test_the_stored_samples_load_and_resume(name):
    agent = CASES[name][0].load(FIXTURES / f"{name}.zip", make_env())
    stored = np.load(FIXTURES / f"{name}.npy")
    np.testing.assert_allclose(behaviour(agent), stored, rtol=1e-9)
    assert agent.learn(100, reset_num_timesteps=False).num_timesteps == 150
    assert not np.array_equal(behaviour(agent), stored)


def test_a_users_functions_are_saved(tmp_path):
    functions = {"feature_map": lambda x: x[:1], "metric": lambda x, others: np.abs(others - x).sum(axis=1)}
    agent = RSKernelUCBVI("KernelPolicy", make_env(), seed=0, **functions).learn(50)
    agent.save(tmp_path / "agent")
    np.testing.assert_array_equal(behaviour(RSKernelUCBVI.load(tmp_path / "agent")), behaviour(agent))


@pytest.mark.parametrize("change", [{"bandwidth": 0.3}, {"metric": "manhattan"}, {"stage_dependent": True}])
def test_what_shaped_the_model_cannot_change_on_loading(change):
    with pytest.raises(RuntimeError, match="cannot be changed"):
        RSKernelUCBVI.load(FIXTURES / "RSKernelUCBVI.zip", **change)


@pytest.mark.parametrize("saved, loaded", [(None, np.sqrt), (np.sqrt, None), ("numpy.sqrt", "numpy.square")])
def test_the_feature_map_cannot_change_on_loading(saved, loaded, tmp_path):
    RSKernelUCBVI("KernelPolicy", make_env(), feature_map=saved).learn(10).save(tmp_path / "agent")
    with pytest.raises(RuntimeError, match="cannot be changed"):
        RSKernelUCBVI.load(tmp_path / "agent", feature_map=loaded)


def test_a_newer_format_is_refused():
    agent = trained("RSKeRNS")
    parameters = copy.deepcopy(agent.get_parameters())
    parameters["policy"]["format"][1] += 1
    with pytest.raises(ValueError, match="Upgrade"):
        agent.set_parameters(parameters)


if __name__ == "__main__":
    for case in CASES:
        if not (FIXTURES / f"{case}.zip").exists():
            sample = trained(case)
            sample.save(FIXTURES / f"{case}.zip")
            np.save(FIXTURES / f"{case}.npy", behaviour(sample))


@pytest.mark.parametrize("same_env", [True, False])
def test_a_loaded_agent_finds_a_changing_env_where_it_left_it(same_env, tmp_path):
    def make():
        return gym.make("Explore/ShiftingRewards-v0", phase_length=2, horizon=3)

    RSKeRNS("KernelPolicy", env := make(), seed=0).learn(3 * 4).save(tmp_path / "agent")
    agent = RSKeRNS.load(tmp_path / "agent", env if same_env else make()).learn(1)
    assert agent.env.reset_infos[0]["phase"] == 2

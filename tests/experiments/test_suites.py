"""The public suites, on their real envs."""

import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback

from sb3_explore import make_envpool_env
from sb3_explore.cli import _SUITE_NAMES, main
from sb3_explore.experiments.study import Study
from sb3_explore.experiments.suites import SUITES, suite_study
from sb3_explore.experiments.suites.envs import BsuiteDeepSea, FlatView


@pytest.mark.parametrize("name", SUITES)
def test_a_suite_s_last_env_trains_with_its_learner(name, tmp_path):
    suite = SUITES[name]
    limit = {"max_episode_steps": 20}
    env = suite.envs[-1] | {"kwargs": suite.envs[-1].get("kwargs", {}) | limit, "steps": 100, "episodes": None}
    learner = suite.learner | {"n_envs": 2, "algo_kwargs": suite.learner["algo_kwargs"] | {"n_steps": 128}}
    table = Study(env, learner, seeds=1).run(tmp_path, verbose=False)
    assert table["failed"][0] == 0 and np.isfinite(table["deterministic_return"][0])
    assert name in _SUITE_NAMES


def test_deep_sea_s_successes_are_the_episodes_that_find_the_treasure():
    env, rng, outcomes = BsuiteDeepSea(3), np.random.default_rng(0), set()
    for _ in range(60):
        env.reset()
        *_, (_, reward, terminated, _, info) = (env.step(action) for action in rng.integers(2, size=3))
        outcomes.add((terminated, reward > 0.5, info["is_success"]))
    assert outcomes == {(True, True, True), (True, False, False)}


def test_a_view_shows_the_true_last_observation():
    plain, flat = (make_envpool_env("ReacherHard-v1", 2, 0, max_episode_steps=1) for _ in range(2))
    flat, actions = FlatView(flat), np.ones((2, 2), np.float32)
    plain.reset(), flat.reset()
    last = np.concatenate(list(plain.step(actions)[3][1]["terminal_observation"].values()))
    np.testing.assert_allclose(flat.step(actions)[3][1]["terminal_observation"], last, rtol=1e-6)


def test_a_study_counts_successes(tmp_path):
    """A random policy finds the treasure of size 2 in a quarter of its episodes."""
    env = {"id": "sb3_explore.experiments.suites.envs:Suites/DeepSea-v0", "kwargs": {"size": 2, "max_episode_steps": 2}}
    study = Study(env, {"algo": "ppo", "algo_kwargs": {"n_steps": 2048}}, seeds=1, episodes=500)
    table = study.run(tmp_path, verbose=False)
    assert study.records[0]["result"]["success_curve"][-1] == pytest.approx(0.25, abs=0.06)
    assert table["success_rate"][0] == round(table["deterministic_return"][0])


class StopsAfter(BaseCallback):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def _on_step(self):
        return self.num_timesteps < self.steps


def test_a_method_may_have_any_callback(tmp_path):
    stopped = {"algo": "a2c", "callbacks": [{f"{__name__}:StopsAfter": {"steps": 100}}]}
    study = Study({"id": "envpool:CartPole-v1", "kwargs": {"max_episode_steps": 5}}, [stopped, "a2c"], 1, steps=200)
    table = study.run(tmp_path, verbose=False)
    assert [record["result"]["episodes"] for record in study.records] == [20, 40]
    assert table[["method", "control"]].to_numpy().tolist() == [["a2c + StopsAfter", "a2c"], ["a2c", ""]]


def test_mistakes_are_named(capsys):
    with pytest.raises(ValueError, match="Use a VecEnvWrapper"):
        Study({"id": "envpool:CartPole-v1", "wrappers": "gymnasium.wrappers.FlattenObservation"}, "ppo")
    with pytest.raises(ValueError, match="ReacherHard"):
        suite_study("control", envs="ReacherHart")
    assert main(["suite", "minigird"]) == 2
    assert "'minigrid'" in capsys.readouterr().err

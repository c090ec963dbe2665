"""The search inside the model's zip."""

import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from sb3_explore import BonusCallback
from sb3_explore.integration.checkpoint import carried_state
from tests.search.tasks import Decoy, learner, succeeds
from tests.toys import Constant, Counter, RandomEnv, logged

WITHOUT_THE_PACKAGE = """
import sys
sys.modules["sb3_explore"] = None
from stable_baselines3 import PPO
PPO.load("model").save("again")
"""


def test_the_whole_search_survives_a_save_by_plain_sb3(tmp_path):
    model = learner().learn(8192, callback := BonusCallback())
    model.save(tmp_path / "model")
    subprocess.run([sys.executable, "-c", WITHOUT_THE_PACKAGE], cwd=tmp_path, check=True)
    loaded = PPO.load(tmp_path / "again", make_vec_env(Decoy, 3))
    for each in (model, loaded):
        each.learn(0, BonusCallback(), reset_num_timesteps=False)
    assert callback._feed.logs()["handovers"] >= 1
    before, after = (carried_state(each)["search"] for each in (model, loaded))
    # The archive has drawn routes for the new envs.
    np.testing.assert_equal(after | {"_archive": after["_archive"] | {"_rng": before["_archive"]["_rng"]}}, before)
    assert pickle.loads(pickle.dumps(model.explore_state))["format_version"] == 6


@pytest.mark.learning
def test_a_run_that_is_reloaded_again_and_again_goes_on_searching(tmp_path):
    model = learner()
    for _ in range(6):
        model.learn(3072, BonusCallback(), reset_num_timesteps=False).save(tmp_path / "model")
        model = PPO.load(tmp_path / "model", make_vec_env(Decoy, 8))
    assert succeeds(model)


def test_a_find_is_confirmed_however_often_the_run_is_reloaded_meanwhile(tmp_path):
    model = learner(n_steps=16, batch_size=128)
    for _ in range(32):
        model.learn(384, callback := BonusCallback(), reset_num_timesteps=False).save(tmp_path / "model")
        model = PPO.load(tmp_path / "model", make_vec_env(Decoy, 8))
    assert callback._feed.handovers >= 1


def test_the_returns_of_long_episodes_survive_a_reload(tmp_path):
    def make():
        return gym.wrappers.TransformObservation(Counter(1100), lambda _: np.zeros(1, np.float32), None)

    learner(make, n_steps=1100, n_epochs=1, batch_size=8800).learn(2 * 8800, BonusCallback()).save(tmp_path / "model")
    logs = logged(model := PPO.load(tmp_path / "model", make_vec_env(make, 8)))
    model.env.env_method("set_wrapper_attr", "reward", 0)
    model.learn(2 * 8800, BonusCallback())
    assert logs["explore/best_return"] == 1100


def test_a_zip_in_format_2_keeps_its_bonus_its_settings_and_its_units():
    stored = Path(__file__).parents[1] / "fixtures" / "release-2" / "ppo-default.zip"
    model, callback = PPO.load(stored, make_vec_env(lambda: Decoy(scale=100, cost=1), 8)), BonusCallback()
    model.learn(0, callback, reset_num_timesteps=False)
    # As the release that wrote the file gave them.
    np.testing.assert_allclose(
        callback.bonus.novelty(np.arange(4)), [0.037476584, 0.066964953, 0.125, 0.213200716], rtol=1e-7
    )
    assert (callback._feed._coach.form.usual, callback._feed._coach.form.size(0.99)) == pytest.approx((-1, 109))
    assert callback._reward.options.rare_actions is False
    logs = logged(model)
    model.learn(4096, callback, reset_num_timesteps=False)
    assert logs["explore/archive_share"] > 0


def test_a_zip_in_format_4_keeps_its_search_and_gains_a_pilot():
    stored = Path(__file__).parents[1] / "fixtures" / "bonuses" / "ppo-search-v4.zip"
    model, callback = PPO.load(stored, make_vec_env("Pendulum-v1", 4)), BonusCallback()
    model.learn(0, callback, reset_num_timesteps=False)
    assert callback._feed._shares.total == model.num_timesteps == 2048
    logs = logged(model)
    model.learn(24_576, callback, reset_num_timesteps=False)
    assert logs["explore/pilot_share"] > 0


def test_a_used_callback_loses_nothing_of_either_model(tmp_path):
    def steps_in(model):
        model.save(tmp_path / "saved")
        state = carried_state(PPO.load(tmp_path / "saved"))
        return int(state["steps"]), sum(state["search"]["_shares"]["steps"].values())

    learner().learn(2048, BonusCallback()).save(tmp_path / "second")
    first = learner().learn(512, callback := BonusCallback())
    second = PPO.load(tmp_path / "second", make_vec_env(Decoy, 8)).learn(1024, callback)
    assert (steps_in(first), steps_in(second)) == ((512, 512), (3072, 3072))
    assert (steps_in(first.learn(1024, callback)), steps_in(second)) == ((1536, 1536), (3072, 3072))


def test_a_bonus_that_cannot_be_saved_does_not_cost_the_model(tmp_path):
    class Broken(Constant):
        def state_dict(self):
            raise OSError("no")

    model = learner().learn(512, BonusCallback(Broken))
    with pytest.warns(UserWarning, match="saved without its bonus"):
        model.save(tmp_path / "model")
    assert PPO.load(tmp_path / "model", model.env).learn(512, BonusCallback()).num_timesteps == 512


@pytest.mark.parametrize(
    "env", [lambda: gym.make("Acrobot-v1"), lambda: RandomEnv(spaces.Box(0, 1, (2,)), spaces.Discrete(5000))]
)
def test_the_zip_grows_by_under_2_mb(env, tmp_path):
    model = learner(env, n_epochs=1, policy_kwargs={"net_arch": [4]}).learn(8192, BonusCallback())
    model.save(tmp_path / "searched")
    model.save(tmp_path / "plain", exclude=["explore_state"])
    assert (tmp_path / "searched.zip").stat().st_size - (tmp_path / "plain.zip").stat().st_size < 2e6

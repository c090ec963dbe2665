"""A stuck run is not called healthy, and a healthy one is not called stuck."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure

from sb3_explore import BonusCallback
from sb3_explore.diagnosis import episode, progress
from tests.diagnosis.planted import Room, Screen, images_in
from tests.diagnosis.rewarding import Field
from tests.diagnosis.test_symptoms import run
from tests.diagnosis.test_watch import idle_ppo, warned
from tests.search.tasks import Decoy, learner
from tests.toys import path, small_off_policy


def test_a_run_held_by_a_decoy_is_told_so_and_the_advice_frees_it():
    stuck = BonusCallback(weight=3e-3)
    assert "no_success" in warned(learner(partial(Decoy, 16)), stuck, 12_000)
    report = stuck.report()
    assert (report.facts["Successful episodes"][:2], report.advice) == ("0%", progress.USE_SEARCH)
    freed = BonusCallback()
    assert warned(learner(partial(Decoy, 16)), freed, 20_000) == []
    report = freed.report()
    assert report.verdict.startswith("No check has failed")
    assert (report.best_episode.total, report.best_episode.observations.tolist()) == (1, list(range(17)))


def test_a_goal_that_was_reached_and_lost_is_a_plateau():
    class Closing(Decoy):
        """The corridor has one step at first, and ten afterwards."""

        def reset(self, **options):
            self.length = 1 if self.steps < 3 else 10
            return super().reset(**options)

    assert {"plateau", "reward_lost"} <= set(warned(learner(Closing), BonusCallback(weight=1e-4), 12_000))


def test_a_learner_that_has_learnt_to_die_is_told_why():
    model = learner(partial(Field, size=4, cost=3, pit=0), n_epochs=4, learning_rate=1e-2)
    assert "reward_conflict" in warned(model, BonusCallback(), 10_000)


def test_costs_alone_are_not_called_no_reward():
    assert (
        warned(idle_ppo(lambda: Room(reward=lambda env: -max(0, env.position.sum() - 14))), BonusCallback(), 5120) == []
    )


@pytest.mark.parametrize(("deterministic", "is_found"), [(0.0, True), (0.95, False)])
def test_deterministic_play_far_below_sampled_play_is_named(deterministic, is_found):
    final = progress.FinalPlay(np.full(16, deterministic), np.ones(16))
    assert bool(progress.deterministic_gap(run(success=lambda share: 2 * share), final)) == is_found


@pytest.mark.parametrize("make", [learner, lambda: small_off_policy(make_vec_env(Decoy, 4), buffer_size=8192)])
def test_the_turns_are_drawn_in_the_report_and_in_tensorboard(make, tmp_path):
    (model := make()).set_logger(configure(str(tmp_path), ["tensorboard"]))
    model.learn(4608, callback := BonusCallback())
    picture = callback.report().pictures[0]
    assert picture.title == "Who played when"
    shares = picture.pixels()[465:555].reshape(-1, 3)
    assert {(31, 111, 178), (58, 154, 92)} <= set(map(tuple, shares.tolist()))
    assert images_in(tmp_path)["explore/turns"].shape == picture.pixels().shape


def test_the_best_episode_has_whole_observations_whatever_the_bonus_sees():
    idle_ppo(lambda: Room(goal=(5, 5))).learn(2048, callback := BonusCallback(feature_fn=lambda obs: obs[:, :1]))
    best = callback.report().best_episode
    assert best.observations[[0, -1]].tolist() == [[7, 7], [5, 5]]
    assert (np.abs(np.diff(best.observations, axis=0)).sum(axis=1) <= 1).all()


def test_observations_that_are_too_large_to_keep_leave_the_actions(monkeypatch):
    monkeypatch.setattr(episode, "_MOST_BYTES", 1)
    model = small_off_policy(gym.wrappers.TimeLimit(Screen(Room(horizon=3000, size=12)), 3000), gradient_steps=0)
    model.learn(3000, callback := BonusCallback(weight=1))
    best = callback.report().best_episode
    assert (best.observations, len(best.actions)) == (None, 3000)


def test_an_episode_that_is_too_large_to_keep_frees_its_room_for_the_next(monkeypatch):
    monkeypatch.setattr(episode, "_MOST_BYTES", 300)
    backlog, states = episode.Backlog(1), np.arange(200.0)[:, None]
    for step in range(0, 130, 10):
        starts = np.flatnonzero([step in (0, 100)])
        backlog.add(path(states[step : step + 11]), np.zeros(10), starts, longest=step % 100)
        if step == 90:
            assert [block.starts is None for block in backlog._blocks] == [True] * 9 + [False]
    assert backlog.cut(9, 30).observations.ravel().tolist() == list(range(100, 131))

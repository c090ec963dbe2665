"""Saved state that survives changed defaults, and loads whole or not at all."""

import inspect
import pickle
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO

from sb3_explore import AWR, UCBVI, AKBXWrapper, Bonus, BonusCallback, BonusWrapper, VecBonusWrapper
from sb3_explore.bonuses import RND, Count, StateCount, make_bonus
from tests.release_runs import Walk, play
from tests.toys import BUILT_IN, Counter, attached, frozen, logged, random_transitions, small_off_policy, small_ppo


def depth(cls):
    return max((1 + depth(base) for base in cls.__bases__ if issubclass(base, Bonus)), default=0)


def trained(bonus):
    bonus = attached(bonus)
    bonus.update(random_transitions(bonus.observation_space, bonus.action_space, 40))
    return bonus


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"akbx_thesis"}))
def test_a_built_in_bonus_declares_all_that_it_learns(name):
    bonus = trained(name)
    assert "saved" in vars(type(bonus))
    known = {*bonus._declared(), *bonus._settings(), *bonus._derived(), *vars(attached(Bonus)), "_defaults"}
    assert set(vars(bonus)) <= known
    assert depth(type(bonus)) <= 3


@pytest.mark.parametrize("name", ["rnd", "kernel_count", "ngu"])
def test_saved_settings_win_over_changed_defaults_but_not_over_stated_ones(name):
    saved = trained(name)
    changed = type("Changed", (type(saved),), {"embedding_dim": 5, "net_arch": (7,), "learning_rate": 0.5})
    (bonus := attached(changed)).load_state_dict(saved.state_dict())
    assert frozen(bonus) == frozen(saved)
    before = frozen(stated := attached(name, embedding_dim=5))
    with pytest.raises(ValueError, match=f"'embedding_dim': {saved.embedding_dim}"):
        stated.load_state_dict(saved.state_dict())
    assert frozen(stated) == before


def test_a_saved_part_or_representation_wins_over_the_default_one():
    for name, settings in [("product", {"lifelong": {"rnd": {"net_arch": [3]}}}), ("e3b", {"representation": "akbx"})]:
        saved = trained({name: settings})
        (bonus := attached(name)).load_state_dict(saved.state_dict())
        assert np.array_equal(bonus.novelty([[1, 2]]), saved.novelty([[1, 2]]))


@pytest.mark.parametrize("declares", [True, False])
def test_a_renamed_attribute_is_refused_and_nothing_changes(declares):
    def make(name):
        members = {"setup": lambda self: vars(self).update({"steps": self.rng.random(), name: np.zeros(2)})}
        bonus = type("Mine", (Bonus,), members | ({"saved": ("steps", name)} if declares else {}))()
        bonus.attach(Counter().observation_space, Counter.action_space)
        return bonus

    steps = (renamed := make("visits")).steps
    with pytest.raises(ValueError, match=r"lacks \['visits'\].*has \['counts'\]"):
        renamed.load_state_dict(make("counts").state_dict())
    assert renamed.steps == steps


@pytest.mark.parametrize("name", ["state_count", "akbx", "product"])
def test_any_missing_key_is_refused_and_nothing_changes(name):
    def paths(state, path=()):
        for key, value in state.items():
            if key not in ("settings", "rng", "_rng", "losses", "_optimizer"):
                yield (*path, key)
                yield from paths(value, (*path, key)) if isinstance(value, dict) else ()

    data, bonus = frozen(trained(name)), attached(name)
    before = frozen(bonus)
    for *parents, key in paths(pickle.loads(data)):
        part = state = pickle.loads(data)
        for parent in parents:
            part = part[parent]
        del part[key]
        with pytest.raises(ValueError, match="does not fit"):
            bonus.load_state_dict(state)
        assert repr(bonus.state_dict()) == repr(pickle.loads(before))


def test_a_subclass_sets_defaults_as_class_attributes():
    class Slow(RND):
        learning_rate = 1e-5

    class Strong(StateCount):
        default_weight = 0.05

    @dataclass(kw_only=True, eq=False)
    class Steep(Count):
        alpha: float = 2.0

    assert attached(Slow)._trainer._optimizer.param_groups[0]["lr"] == 1e-5
    assert (Slow(learning_rate=RND.learning_rate).learning_rate, Steep().alpha) == (3e-3, 2)
    logs = logged(model := small_off_policy(Counter()))
    model.learn(16, BonusCallback(Strong, fade=False))
    assert logs["explore/weight"] == 0.05


def first_coordinate(observations):
    return observations[:, :1]


@pytest.mark.parametrize(
    ("arguments", "weight"),
    [
        ({"weight": 0.5, "total_timesteps": 100_000}, 0.5),
        ({"bonus": "rnd", "weight": lambda left: 2 * left, "total_timesteps": 128, "scaling": "mean"}, 1),
        ({"bonus": {"count": {"alpha": 1}}, "weight": 3, "feature_fn": first_coordinate}, 3),
    ],
)
def test_a_bare_callback_carries_on_where_the_run_stopped(arguments, weight, tmp_path):
    small_ppo(Walk()).learn(32, first := BonusCallback(**arguments)).save(tmp_path / "model")
    logs = logged(model := PPO.load(tmp_path / "model", Walk()))
    model.learn(0, callback := BonusCallback())
    assert callback.bonus.novelty([[1, 2]]) == first.bonus.novelty([[1, 2]])
    model.learn(32, callback, reset_num_timesteps=False)
    assert logs["explore/weight"] == weight


def test_another_feature_function_is_warned_of(recwarn):
    model = small_ppo(Walk(), device="cpu").learn(16, BonusCallback(weight=1, feature_fn=first_coordinate))
    model.learn(16, BonusCallback(feature_fn=lambda batch: batch[:, [0]]))
    assert not recwarn
    with pytest.warns(UserWarning, match="not the one that the saved bonus learnt with"):
        model.learn(16, BonusCallback(feature_fn=lambda batch: batch[:, 1:]))


@pytest.mark.parametrize(
    ("make", "name", "writer"),
    [
        (lambda: BonusWrapper(Counter()), "file.pkl", "pickle.dumps"),
        (lambda: UCBVI("TabularPolicy", gym.make("FrozenLake-v1")), "file.zip", "torch.save"),
        (lambda: AWR("MlpPolicy", Counter()), "file.zip", "torch.save"),
    ],
)
def test_an_interrupted_save_leaves_the_earlier_file(make, name, writer, tmp_path, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    (owner := make()).save(tmp_path / "file")
    before = (tmp_path / name).read_bytes()
    monkeypatch.setattr(writer, interrupt)
    with pytest.raises(KeyboardInterrupt):
        owner.save(tmp_path / "file")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: before}


@pytest.mark.parametrize("bonus", ["ngu", {"product": {"episodic": "ngu"}}, "recipe"])
def test_a_frozen_bonus_pays_the_same_each_time(bonus):
    play(env := BonusWrapper(Walk(), bonus), 100)
    env.set_training(False)
    assert np.array_equal(play(env, 100, seed=1), play(env, 100, seed=1))


@pytest.mark.parametrize("attachment", [BonusCallback, BonusWrapper, VecBonusWrapper, AKBXWrapper])
def test_an_editor_shows_every_option(attachment):
    parameters = inspect.signature(attachment).parameters
    assert {"scaling", "fade", "warmup", "feature_fn", "seed"} < parameters.keys()
    assert all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values())


def test_a_bonus_without_a_constructor_refuses_settings():
    with pytest.raises(TypeError, match="no argument 'alpha'"):
        make_bonus(type("Bare", (Bonus,), {}), {"alpha": 1})

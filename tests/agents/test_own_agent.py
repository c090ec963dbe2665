"""An agent that a user writes, starting from the one in the manual."""

import io
import re
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch as th
from stable_baselines3.common.env_util import make_vec_env

from sb3_explore import UCBVI, FiniteMDP
from sb3_explore.experiments.study import Study

RIVER = "Explore/RiverSwim-v0"
SOURCE = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs" / "own-agent.md").read_text(), re.S)[1]
exec(SOURCE, namespace := {"__name__": "__main__"})
Hopeful = namespace["Hopeful"]


def reloaded(agent, **kwargs):
    agent.save(file := io.BytesIO())
    return type(agent).load(file, **kwargs)


def test_the_manuals_agent_is_trained_saved_and_loaded():
    assert len(SOURCE.strip().splitlines()) <= 30
    agent = Hopeful("TabularPolicy", RIVER, seed=0).learn(total_episodes=500)
    loaded, river = reloaded(agent), FiniteMDP.from_env(RIVER)
    assert river.evaluate(loaded.policy_table()) == river.evaluate(agent.policy_table()) > 3.39
    for each in (agent, loaded):
        each.set_env(make_vec_env(RIVER, seed=7))
        each.learn(200, reset_num_timesteps=False)
    assert np.array_equal(agent.q, loaded.q) and loaded.visits.sum() == 10_200
    assert reloaded(agent, scale=0.2).scale == 0.2


def test_a_study_takes_it_as_a_class_or_by_its_path(tmp_path, monkeypatch):
    (tmp_path / "my_agents.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    table = Study(RIVER, [Hopeful, "my_agents:Hopeful", UCBVI], seeds=2, episodes=40).run(tmp_path, verbose=False)
    assert table["method"].tolist() == ["Hopeful", "my_agents:Hopeful", "UCBVI"]
    assert table["regret"][0] == table["regret"][1] != table["regret"][2] > 0


class Busy(Hopeful):
    """Learns things of several types, and sets them in the constructor, in ``_build`` and while it runs."""

    def __init__(self, policy, env, **kwargs):
        self.seen = Counter()
        super().__init__(policy, env, **kwargs)
        self.n_plans = 0

    def _build(self):
        super()._build()
        self.network = th.nn.Linear(1, 1)
        self.trained = [self.network.weight]  # as an optimiser holds them

    def _plan(self):
        super()._plan()
        self.n_plans += 1
        self.seen[self.n_plans % 2, "plan"] += 1
        self.latest = {self.n_plans}


def test_whatever_it_sets_is_saved_with_its_type():
    agent = Busy("TabularPolicy", RIVER, seed=0).learn(60)
    loaded = reloaded(reloaded(agent))
    assert (loaded.seen, loaded.n_plans, loaded.latest) == (Counter({(1, "plan"): 2, (0, "plan"): 1}), 3, {3})
    assert th.equal(loaded.network.weight, agent.network.weight)
    assert loaded.trained[0] is loaded.network.weight


def test_a_subclass_of_one_of_ours_keeps_both_parts():
    class Counting(UCBVI):
        def _build(self):
            super()._build()
            self.lengths = []

        def _end_episode(self):
            self.lengths.append(self.num_timesteps)

    loaded = reloaded(Counting("TabularPolicy", RIVER, seed=0).learn(40))
    assert loaded.lengths == [20, 40] and loaded.visits.sum() == 40


def test_what_cannot_be_saved_is_named():
    agent = Hopeful("TabularPolicy", RIVER, seed=0).learn(20)
    agent.lock = threading.Lock()
    with pytest.warns(UserWarning, match="`lock` is not saved"):
        assert np.array_equal(reloaded(agent).q, agent.q)


def test_slips_are_named():
    class Clashing(Hopeful):
        def _build(self):
            self.policy = np.zeros(6)

    class Demanding(Hopeful):
        def __init__(self, policy, env, rate, **kwargs):
            super().__init__(policy, env, **kwargs)

    with pytest.raises(ValueError, match=r"sets `self\.policy`"):
        Clashing("TabularPolicy", RIVER)
    with pytest.raises(TypeError, match="a default"):
        reloaded(Demanding("TabularPolicy", RIVER, 0.1))
    with pytest.raises(ValueError, match="Subclass `EpisodicAgent`"):
        Study(RIVER, Counter)


class Declaring(Hopeful):
    saved = ("visits", "paid", "moves", "network")

    def _build(self):
        super()._build()
        self.network = th.nn.Linear(1, 1)


def test_a_class_may_declare_what_is_saved_as_a_bonus_does():
    agent = Declaring("TabularPolicy", RIVER, seed=0).learn(60)
    loaded = reloaded(agent)
    assert "own" not in agent.policy.state_dict()
    assert np.array_equal(loaded.moves, agent.moves) and th.equal(loaded.network.weight, agent.network.weight)
    assert agent.q.any() and not loaded.q.any()


def test_a_file_whose_class_listed_its_attributes_in_learned_opens_whole():
    """Version 0.1.0 saved it after 100 steps, with ``_learned = ("visits", "paid", "moves", "q")``."""
    loaded = Hopeful.load(Path(__file__).parents[1] / "fixtures" / "release-2" / "own-agent.zip")
    assert loaded.visits.sum() == loaded.moves.sum() == 100 and loaded.q.any()
    assert np.array_equal(reloaded(loaded).q, loaded.q)


def test_a_file_that_lacks_a_declared_attribute_is_refused():
    Hopeful("TabularPolicy", RIVER).save(file := io.BytesIO())
    with pytest.raises(RuntimeError, match=r"it lacks .*'visits'"):
        Declaring.load(file)

"""What a study measures on an env's true model."""

import importlib
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

from sb3_explore import UCBVI, FiniteMDP, RegretCallback, RFExpress
from sb3_explore.cli import main
from sb3_explore.experiments.figures import sample_complexity
from sb3_explore.experiments.judging import planning_error
from sb3_explore.experiments.plots import plot_curves
from sb3_explore.experiments.study import Study

RIVER = "Explore/RiverSwim-v0"


def test_a_study_records_the_regret_and_the_value_that_a_plain_run_has(tmp_path):
    study, callback = Study("FrozenLake-v1", ["ucbvi"], seeds=[3], episodes=100), RegretCallback()
    table = study.run(tmp_path, verbose=False)
    agent = UCBVI("TabularPolicy", "FrozenLake-v1", seed=3).learn(total_episodes=100, callback=callback)
    result = study.records[0]["result"]
    assert result["episodes"] == table["episodes"][0] == 100
    assert result["regret_curve"] == pytest.approx(callback.cumulative_regret[1::2])
    value = FiniteMDP.from_env("FrozenLake-v1").evaluate(agent.policy_table())
    assert table["value"][0] == result["value_curve"][-1] == pytest.approx(value) and value > 0


def test_one_command_judges_each_kind_of_learner(tmp_path, capsys):
    command = f"compare --env {RIVER} --algo psrl rfexpress dqn --bonus none --seeds 1 --episodes 4 --jobs 1 --folder"
    assert main([*command.split(), str(tmp_path)]) == 0
    rows = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert "planning error" in rows["method"] and "regret" in rows["method"]
    assert rows["rfexpress"].split()[2:6] == ["-"] * 4 and rows["psrl"].split()[-1] == rows["dqn"].split()[-1] == "-"
    assert len(list(tmp_path.glob("*.png"))) == 1


def test_the_planning_error_is_the_worst_loss_over_goals():
    """Untrained, the agent always swims left. That loses most when the goal is the state that is easiest to hold."""
    river, agent = FiniteMDP.from_env(RIVER), RFExpress("TabularPolicy", RIVER, seed=0)
    most = max(river.with_rewards(goal).optimal_value(20) for goal in np.eye(6)[1:])
    assert planning_error(agent, river) == pytest.approx(most)
    assert planning_error(agent.learn(4000), river) < 0.05 * most


def test_runs_of_unequal_length_are_plotted_as_far_as_they_go():
    plot_curves(axes := Figure().subplots(), [1, 2, 3, 4], [[1, 1], [3, 3, 5]], "agent")
    assert axes.lines[0].get_xydata().tolist() == [[1, 2], [2, 2], [3, 5]]


def test_a_stopping_rule_may_end_a_run_early(tmp_path):
    method = {"algo": "rfucrl", "algo_kwargs": {"epsilon": 2, "bonus_scale": 0.2}}
    study = Study({"id": "Explore/DoubleChain-v0", "kwargs": {"n_states": 3, "horizon": 3}}, method, 2, episodes=500)
    assert study.run(tmp_path, verbose=False)["planning_error"][0] < 0.5
    assert all(0 < len(record["result"]["value_curve"]) < 50 for record in study.records)


def test_editing_a_function_that_a_setting_names_runs_it_again(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    for body, n_runs in [("x", 1), ("x", 1), ("x[:1] * 2", 2)]:
        (tmp_path / "my_maps.py").write_text(f"def features(x):\n    return {body}\n")
        monkeypatch.delitem(sys.modules, "my_maps", raising=False)
        importlib.invalidate_caches()
        method = {"algo": "rskernelucbvi", "algo_kwargs": {"feature_map": "my_maps.features"}}
        Study("CartPole-v1", method, seeds=1, steps=30).run(tmp_path)
        assert len(list(tmp_path.glob("runs/*"))) == n_runs
    assert capsys.readouterr().err.count("Reusing 1 of 1 runs") == 1


@pytest.mark.parametrize(
    ("episodes", "message"), [({"steps": 5, "episodes": 5}, "Take one"), ({"episodes": 5}, "limit")]
)
def test_bad_budgets(episodes, message):
    with pytest.raises(ValueError, match=message):
        Study("CliffWalking-v1", "a2c", **episodes)


def test_the_sample_complexity_figure():
    run = sample_complexity.run("BPI-UCBVI", 0, 0.05, 0.25, n_states=6, horizon=6)
    assert run["right"] and run["episodes"] > run["bound"] > 0

    def held(power):
        def result(job):
            episodes = job["n_states"] * job["horizon"] ** (3 + (job["agent"] == "RF-UCRL")) / job["epsilon"] ** power
            return {"episodes": episodes, "right": True, "bound": 1}

        records = [{"settings": job, "result": result(job)} for job in sample_complexity.jobs(range(2), 0.1)]
        return [bool(verdict.held) for verdict in sample_complexity.draw(Figure(), records)]

    assert held(2) == [True] * 5 and held(3) == [True, True, False, True, True]

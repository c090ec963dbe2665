"""Each figure at a tiny scale, and its verdicts on made-up runs that do or do not bear its claims out."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from sb3_explore.cli import main
from sb3_explore.envs.nine_rooms import NineRooms
from sb3_explore.experiments.figures import bonus_vs_counts, coverage, embedding, lower_bound, visit_maps, with_rewards
from sb3_explore.experiments.reproductions import reproduce

TINY_ROOMS = {"steps": 200, "room_size": 2, "shortcut": 500, "thesis_awr": False}


def verdicts(module, jobs, result_of):
    records = [{"settings": job, "result": result_of(job)} for job in jobs]
    return [bool(verdict.held) for verdict in module.draw(Figure(), records)]


def test_the_command_writes_the_picture_and_the_verdicts(tmp_path, capsys):
    assert main(f"reproduce planners --seeds 1 --set max_calls=1e5 --jobs 1 --folder {tmp_path}".split()) == 0
    (picture,) = tmp_path.glob("figures/planners-quick-*.png")
    lines = picture.with_suffix(".txt").read_text().splitlines()
    assert lines[0] == "Figure planners (seeds 100; max_calls 100000)"
    assert [line.partition(":")[0] for line in lines[1::2]] == ["held"] * 4
    assert lines[1] in capsys.readouterr().out


@pytest.mark.learning
def test_figure_5_5_reuses_the_runs_of_5_4(tmp_path):
    assert len(reproduce("5.4", folder=tmp_path, overrides=TINY_ROOMS)) == 5
    stored = sorted(tmp_path.glob("runs/*"))
    assert len(reproduce("5.5", folder=tmp_path, overrides=TINY_ROOMS)) == 5
    assert sorted(tmp_path.glob("runs/*")) == stored


def test_a_run_with_rewards_records_visits_and_exact_values():
    result = coverage.run(coverage.AKBX_HALF, True, 0, **TINY_ROOMS | {"steps": 2400})
    assert np.sum(result["visits"], axis=1)[:3].tolist() == [16 + 48, 16 + 96, 16 + 144]
    assert result["values"][0] == result["values"][1] != result["values"][-1]


def test_the_offline_runs_train_on_the_papers_data():
    assert sum(bonus_vs_counts.run(1.0, 0, blocks=1, block_steps=1)["counts"]) == 50_000
    result = embedding.run(0, gradient_steps=1)
    assert result["after"].shape == (233, 64)
    assert not np.array_equal(result["before"], result["after"])


def test_a_run_on_a_hard_mdp_is_between_the_bound_and_its_double():
    result = lower_bound.run("PSRL", "horizon", 0, episodes=100, n_states=10, n_actions=2, horizon=12)
    assert result["most"] == pytest.approx(5 * 100 * 31 / 32 * np.sqrt(32 / 800))
    assert result["bound"] < result["regret"] <= result["most"]


@pytest.mark.parametrize(("power", "held"), [(1, [True] * 3), (0.01, [True, True, False]), (-1, [False] * 3)])
def test_verdicts_of_5_3(power, held):
    counts, jobs = np.arange(233.0), bonus_vs_counts.jobs(range(1), {})

    def result_of(job):
        return {"counts": counts, "bonuses": counts.clip(1) ** (-power * job["alpha"])}

    assert verdicts(bonus_vs_counts, jobs, result_of) == held


@pytest.mark.parametrize("learnt", [True, False])
def test_verdict_of_5_2(learnt, monkeypatch):
    monkeypatch.setattr(embedding.TSNE, "fit_transform", lambda self, points: points)
    cells = NineRooms().cells
    result = {"before": cells, "after": cells if learnt else np.random.default_rng(0).permutation(cells)}
    assert verdicts(embedding, [{}], lambda job: result) == [learnt]


@pytest.mark.parametrize("explores", [True, False])
def test_verdicts_of_5_4_to_5_6(explores):
    visits = np.ones((50, 44))
    visits[:, 22:] = explores
    result = {"visits": visits.cumsum(axis=0), "values": np.full(50, 40.0 * explores)}
    for module, held in {
        coverage: [explores] * 5,
        visit_maps: [False, *[explores] * 4],
        with_rewards: [explores] * 4,
    }.items():
        assert verdicts(module, module.jobs(range(1), **TINY_ROOMS), lambda job: result) == held


@pytest.mark.parametrize(("factor", "power", "held"), [(2, 1, [True, True]), (1e-9, 2, [False, False])])
def test_verdicts_of_the_lower_bound(factor, power, held):
    def result_of(job):
        order = np.sqrt(job["horizon"] ** 3 * job["n_states"] * job["n_actions"] * job["episodes"])
        return {"regret": factor * order**power, "bound": order, "most": 3 * order}

    assert verdicts(lower_bound, lower_bound.jobs(range(2), 400), result_of) == held

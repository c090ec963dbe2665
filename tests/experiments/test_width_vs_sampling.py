import pytest
from matplotlib.figure import Figure

from sb3_explore.experiments.figures import width_vs_sampling
from sb3_explore.experiments.reproductions import reproduce


@pytest.mark.learning
def test_the_figure_is_drawn_at_a_tiny_scale(tmp_path):
    tiny = {"seeds": 2, "episodes": 2, "scales": [1.0], "samples": [2]}
    verdicts = reproduce("width-vs-sampling", folder=tmp_path, overrides=tiny, progress=False)
    assert len(verdicts) == 6 and len(list(tmp_path.glob("figures/*.png"))) == 1


def test_verdicts_follow_the_regrets():
    def regret(job):
        sampling = {"LinearMDP": 5, "RiverSwim": 20, "DeepSea": 200}[job["env"]]
        return job["seed"] + {"sampling": sampling, "width": 10}.get(job["method"], 100)

    records = [{"settings": job, "result": regret(job)} for job in width_vs_sampling.jobs(range(4), 9, [1.0], [1])]
    held = [verdict.held for verdict in width_vs_sampling.draw(Figure(layout="constrained"), records)]
    assert held == [True, True, True, False, False, False]

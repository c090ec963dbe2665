import numpy as np
import pytest
from matplotlib.figure import Figure

from sb3_explore.experiments.figures import kernel_drift, kernel_regret, kernel_runtime
from sb3_explore.experiments.figures._kernel_runs import METHODS
from sb3_explore.experiments.reproductions import reproduce


@pytest.mark.parametrize("name, n_claims", [("4.2", 4), ("4.3", 3), ("4.4", 2)])
@pytest.mark.learning
def test_a_tiny_reproduction(name, n_claims, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp() / "kernel_figures"  # shared, as 4.2 and 4.3 share their runs
    assert len(reproduce(name, folder=folder, overrides={"episodes": 16}, progress=False)) == n_claims
    assert list(folder.glob(f"figures/{name}-*.png"))


@pytest.mark.parametrize(
    "module, methods, slopes, held",
    [
        (kernel_regret, METHODS, (2, 3, 1, 4, 5, 6), [True, True, True, False]),
        (kernel_regret, METHODS, (5, 3, 6, 1, 4, 6), [False, False, False, True]),
        (kernel_runtime, METHODS, (4, 2, 3, 4, 2, 1), [True, True, True]),
        (kernel_runtime, METHODS, (4, 3, 5, 4, 3, 1), [False, False, False]),
        (kernel_drift, list(kernel_drift._AGENTS), (9, 10, 2), [True, True]),
        (kernel_drift, list(kernel_drift._AGENTS), (7, 10, 8), [False, False]),
    ],
)
def test_the_verdicts_follow_the_curves(module, methods, slopes, held):
    episodes = np.arange(0, 20_001, 1000)
    records = [
        {
            "settings": {"method": method},
            "result": {"episodes": episodes} | dict.fromkeys(("regret", "seconds", "reward"), slope * episodes),
        }
        for method, slope in zip(methods, slopes, strict=True)
    ]
    assert [verdict.held for verdict in module.draw(Figure(), records)] == held

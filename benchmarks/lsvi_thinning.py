"""Sensitivity sampling of 100,000 points at d=16, beside uniform sampling: ``python benchmarks/lsvi_thinning.py``."""

import numpy as np
from gymnasium import spaces
from publishing import Row, argument_parser, report, spanned
from scipy.linalg import eigvalsh

from sb3_explore.agents.lsvi import LinearClass, sensitivity_sample
from sb3_explore.experiments.runner import results, run_jobs

N_POINTS, DIMENSION = 100_000, 16


def thinning(method: str, seed: int) -> dict[str, list[float]]:
    """Coordinate j is non-zero in a share 2^(-j) of the points, so the last directions are seen only a few times."""
    rng = np.random.default_rng(seed)
    shape = (N_POINTS, DIMENSION)
    points = rng.standard_normal(shape) * (rng.random(shape) < np.maximum(0.5 ** np.arange(DIMENSION), 1e-4))
    if method == "uniform":
        weights = 20.0 * (rng.random(N_POINTS) < 0.05)
    else:
        linear = LinearClass(spaces.Discrete(N_POINTS), spaces.Discrete(1), points[:, None])
        weights = sensitivity_sample(linear, np.arange(N_POINTS), np.zeros(N_POINTS), method == "online", seed=seed)
    full, thinned = points.T @ points, (points.T * weights) @ points
    differences = rng.standard_normal((1000, DIMENSION))
    squares = [np.einsum("ij,jk,ik->i", differences, gram, differences) for gram in (thinned, full)]
    return {
        "Kept, %": [100 * np.mean(weights > 0)],
        "1,000 random pairs of functions": np.sqrt(squares[0] / squares[1]).tolist(),
        "Worst pairs": np.sqrt(np.maximum(eigvalsh(thinned, full), 0)).tolist(),
    }


def row(method: str) -> Row:
    jobs = [{"method": method, "seed": seed} for seed in range(100, 110)]
    runs = results(run_jobs(thinning, jobs, "results/lsvi", progress=False))
    return {"Sample": method} | {key: spanned(np.concatenate([run[key] for run in runs]), ".2f") for key in runs[0]}


if __name__ == "__main__":
    report("lsvi_thinning", map(row, ("batch", "online", "uniform")), argument_parser(__doc__).parse_args().publish)

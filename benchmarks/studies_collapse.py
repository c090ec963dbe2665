"""Whether Figure 5.3's flat bonus comes from the loss (5.10) itself, and not from AKBX's networks or code.

    python benchmarks/studies_collapse.py

On that figure's data, each state gets a free point in the plane, and L-BFGS minimises the exact expected loss from
the states' true positions. The bonus is then (5.3) with alpha = 1, computed exactly.
"""

import gymnasium as gym
import numpy as np
from publishing import Row, argument_parser, report, spanned
from scipy.optimize import minimize

from sb3_explore.envs.nine_rooms import NineRooms

SEED, EPISODES, HORIZON = 100, 500, 100
SHRINKAGE = 1e-9
#: L-BFGS would take the loss's tiny gradients for convergence.
MAGNIFICATION = 1e8


def loss_and_gradient(flat: np.ndarray, weights: np.ndarray, visits: np.ndarray) -> tuple[float, np.ndarray]:
    """Equation (5.10) with q = 4 and delta = 1. The best mean is zero, so the term in c1 drops out."""
    points = flat.reshape(-1, 2)
    differences = points[:, None] - points
    squared = np.square(differences).sum(axis=2)
    huber = (1 + squared**2) ** 0.25
    loss = (weights * (huber - 1)).sum() + SHRINKAGE * visits @ np.square(points).sum(axis=1)
    gradient = 2 * np.einsum("ij,ijk->ik", weights * squared / huber**3, differences)
    return MAGNIFICATION * loss, MAGNIFICATION * (gradient + 2 * SHRINKAGE * visits[:, None] * points).ravel()


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    env = gym.make("Explore/NineRooms-v0")
    env.reset(seed=SEED)
    actions = np.random.default_rng([SEED, 1]).integers(4, size=(EPISODES, HORIZON))
    walks = np.array([[env.reset()[0], *(env.step(action)[0] for action in episode)] for episode in actions])
    states, walks = np.unique(walks, return_inverse=True)
    pairs = np.zeros((len(states),) * 2)
    np.add.at(pairs, (walks[:, :-1], walks[:, 1:]), 1 / actions.size)
    visits, start = pairs.sum(axis=0), 0.1 * NineRooms().cells[states].ravel()

    rows: list[Row] = []
    for repulsion in (1e-4, 1e-3, 1e-2):
        weights = (pairs + pairs.T) / 2 - repulsion * np.outer(visits, visits)
        options = {"maxiter": 3000, "ftol": 1e-14}
        fit = minimize(loss_and_gradient, start, (weights, visits), "L-BFGS-B", jac=True, options=options)
        points = fit.x.reshape(-1, 2)
        bonuses = 1 / (1 / (1 + np.square(points[:, None] - points).sum(axis=2)) @ visits)
        slope = np.polyfit(np.log(visits), np.log(bonuses), 1)[0]
        rows.append({"c3": f"{repulsion:g}", "The bonus": spanned(bonuses, ".3f"), "Log-log slope": f"{slope:z.2f}"})
    report("collapse", rows, args.publish)


if __name__ == "__main__":
    main()

"""The complexity measures of Nguyen and Hu's analysis of F-LSVI, and the bounds that are made of them.

Rewards lie in [0, 1] and T counts steps. The bounds are stated up to an unnamed constant, which is an argument here.
"""

import copy
import math

import numpy as np
from numpy.typing import ArrayLike

from sb3_explore import _checks
from sb3_explore.agents.lsvi.classes import FourierClass, FunctionClass, LinearClass, TabularClass
from sb3_explore.kernels import coverings
from sb3_explore.mdp._states import StateIndex, is_finite

# A pair seen once in a table has a width of exactly 2 epsilon, and the oracle finds that to four digits.
_MARGIN = 1 + 1e-3


def eluder_dimension(
    function_class: FunctionClass, observations: ArrayLike, epsilon: float = 1.0, max_length: int = 2000
) -> int:
    """A greedy lower estimate of the eluder dimension (Russo and Van Roy 2013) on these observations, with any action.

    A pair is independent of Z if two functions within ``epsilon`` of each other on Z differ by more at the pair. The
    sequence grows by the independent pair that is least so, which tends to leave the most for later.

    :param function_class: It is not changed. Its ridge stands for a bound of ``epsilon / sqrt(ridge)`` on the distance
        between two parameters.
    :param observations: A batch of candidates.
    :param epsilon: The scale.
    :param max_length: A longer sequence is an error: each step is a fit.
    """
    epsilon = _checks.number("epsilon", epsilon, above=0)
    max_length = _checks.integer("max_length", max_length, at_least=1)
    scorer, candidates = copy.deepcopy(function_class), function_class._batch(observations)
    rows: list[int] = []
    actions: list[int] = []
    while len(rows) <= max_length:
        reach = scorer.fit(candidates[rows], actions).width(candidates, epsilon**2) / 2
        independent = np.flatnonzero(reach > _MARGIN * epsilon)
        if not len(independent):
            return len(rows)
        row, action = divmod(int(independent[reach.ravel()[independent].argmin()]), scorer.n_actions)
        rows.append(row)
        actions.append(action)
    raise ValueError(f"The eluder dimension is above max_length={max_length}. Raise it, or pass fewer observations.")


def covering_number(points: ArrayLike, epsilon: float) -> int:
    """The size of a greedy ``epsilon``-cover of a finite set, in the maximum norm (Nguyen and Hu, Assumption 1.2).

    It lies between the covering numbers at ``epsilon`` and at ``epsilon / 2``.

    :param points: A row per point. With a row of values per function this covers F; transposed, it covers S x A.
    :param epsilon: The radius.
    """
    return coverings.covering_number(points, _checks.number("epsilon", epsilon, at_least=0), "chebyshev")


def _dimension(function_class: FunctionClass) -> int:
    if not isinstance(function_class, TabularClass | LinearClass | FourierClass):
        raise ValueError(
            f"The complexity of a {type(function_class).__name__} has no closed form, so neither has its theoretical "
            "radius or bound. Use a tabular, linear or Fourier class, or give the radius as a number."
        )
    return function_class.dimension


def _parameter_norm(dimension: int, horizon: int) -> float:
    """The largest norm of a backup's parameters in a linear MDP with features of norm at most 1 (Jin et al. 2020)."""
    return 2 * horizon * math.sqrt(dimension)


def log_covering_number(function_class: FunctionClass, horizon: int, epsilon: float) -> float:
    """An upper bound on log N(F, epsilon): a grid on [0, H + 1] per pair of a table, or a cover of a parameter ball."""
    horizon, epsilon = _checks.integer("horizon", horizon, at_least=1), _checks.number("epsilon", epsilon, above=0)
    dimension = _dimension(function_class)
    if isinstance(function_class, TabularClass):
        return dimension * math.log(math.ceil((horizon + 1) / (2 * epsilon)))
    return dimension * math.log1p(2 * _parameter_norm(dimension, horizon) / epsilon)


def eluder_bound(function_class: FunctionClass, horizon: int, epsilon: float) -> float:
    """An upper bound on the eluder dimension: SA for a table, and of order ``d log(H / epsilon)`` for a linear class.

    With the ridge ``(epsilon / 2W)^2`` for parameters of norm W, each independent pair multiplies the determinant of
    the Gram matrix by 3/2 or more. So their number n has ``(3/2)^n <= (1 + n / (d * ridge))^d``.
    """
    horizon, epsilon = _checks.integer("horizon", horizon, at_least=1), _checks.number("epsilon", epsilon, above=0)
    dimension = _dimension(function_class)
    if isinstance(function_class, TabularClass):
        return dimension
    ridge, length = (epsilon / (2 * _parameter_norm(dimension, horizon))) ** 2, 1e18
    for _ in range(50):  # from above, so that every iterate is a bound
        length = dimension * math.log1p(length / (dimension * ridge)) / math.log(1.5)
    return length


def _log_pair_cover(function_class: FunctionClass, horizon: int, epsilon: float) -> float:
    """log N(S x A, epsilon): all the pairs, or a cover of the features' ball, which is as large as the parameters'."""
    space = function_class.observation_space
    log_pairs = math.log(StateIndex(space).n_states * function_class.n_actions) if is_finite(space) else math.inf
    if isinstance(function_class, TabularClass):
        return log_pairs
    return min(log_pairs, log_covering_number(function_class, horizon, epsilon))


def confidence_radius(
    function_class: FunctionClass, horizon: int, steps: int, delta: float = 0.05, constant: float = 1.0
) -> float:
    """beta(F, delta) of Nguyen and Hu's section 3.4, after T = ``steps``."""
    steps, delta = _checks.integer("steps", steps, at_least=1), _checks.number("delta", delta, above=0, at_most=1)
    eluder = eluder_bound(function_class, horizon, delta / steps**3)
    functions = log_covering_number(function_class, horizon, delta / steps**2) - math.log(delta)
    pairs = _log_pair_cover(function_class, horizon, delta / steps) + math.log(steps / delta)
    constant = _checks.number("constant", constant, above=0)
    return constant * horizon**2 * math.log(steps / delta) ** 2 * eluder * functions * pairs


def regret_bound(
    function_class: FunctionClass, horizon: int, steps: int, delta: float = 0.05, constant: float = 1.0
) -> float:
    """``sqrt(iota H^2 T)`` of Nguyen and Hu's section 2.2, where ``iota H^2`` is beta times the eluder dimension."""
    radius = confidence_radius(function_class, horizon, steps, delta, constant)
    return math.sqrt(radius * eluder_bound(function_class, horizon, delta / steps**3) * steps)


def width_sum_bound(eluder: float, horizon: int, steps: int, radius: float, constant: float = 1.0) -> float:
    """``1 + 4 H^2 dim_E + sqrt(c dim_E T beta)``, which bounds ``FLSVI.width_sum`` (Nguyen and Hu, Lemma 3.3).

    :param eluder: The eluder dimension at the scale 1 / T.
    :param constant: c. For a table, summing ``2 sqrt(beta / n)`` shows that 16 is needed in the long run.
    """
    given = {"eluder": eluder, "horizon": horizon, "steps": steps, "radius": radius, "constant": constant}
    eluder, h, t, radius, constant = (_checks.number(name, value, at_least=0) for name, value in given.items())
    return 1 + 4 * h**2 * eluder + math.sqrt(constant * eluder * t * radius)

"""Least-squares value iteration with provable exploration, for tables, features, networks and any regressor."""

from sb3_explore.agents.lsvi.classes import (
    FourierClass,
    FunctionClass,
    LinearClass,
    NetworkClass,
    RegressorClass,
    TabularClass,
)
from sb3_explore.agents.lsvi.diagnostics import (
    confidence_radius,
    covering_number,
    eluder_bound,
    eluder_dimension,
    log_covering_number,
    regret_bound,
    width_sum_bound,
)
from sb3_explore.agents.lsvi.flsvi import FLSVI
from sb3_explore.agents.lsvi.linear import LSVIUCB, RLSVI
from sb3_explore.agents.lsvi.sampling import sensitivity_sample

__all__ = [
    "FLSVI",
    "LSVIUCB",
    "RLSVI",
    "FourierClass",
    "FunctionClass",
    "LinearClass",
    "NetworkClass",
    "RegressorClass",
    "TabularClass",
    "confidence_radius",
    "covering_number",
    "eluder_bound",
    "eluder_dimension",
    "log_covering_number",
    "regret_bound",
    "sensitivity_sample",
    "width_sum_bound",
]

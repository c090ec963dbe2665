"""Function classes: the sets of action-value functions that least-squares value iteration searches."""

from sb3_explore.agents.lsvi.classes.base import FunctionClass
from sb3_explore.agents.lsvi.classes.linear import FourierClass, LinearClass
from sb3_explore.agents.lsvi.classes.network import NetworkClass
from sb3_explore.agents.lsvi.classes.regressor import RegressorClass
from sb3_explore.agents.lsvi.classes.tabular import TabularClass

__all__ = ["FourierClass", "FunctionClass", "LinearClass", "NetworkClass", "RegressorClass", "TabularClass"]

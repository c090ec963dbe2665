"""The kernel-based agents of Domingues (2022), chapter 4, and the baselines that it compares them with."""

from sb3_explore.agents.kernel.adaptive_ql import AdaptiveQL
from sb3_explore.agents.kernel.exact import KernelUCBVI, KeRNS
from sb3_explore.agents.kernel.representative import RestartBaseline, RSKernelUCBVI, RSKeRNS

__all__ = ["AdaptiveQL", "KeRNS", "KernelUCBVI", "RSKeRNS", "RSKernelUCBVI", "RestartBaseline"]

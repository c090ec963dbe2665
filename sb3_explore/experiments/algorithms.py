"""The algorithms that studies and the RL Zoo launcher know by name. Importing this module loads none of them."""

from typing import Any

from sb3_explore import _checks

#: Agents that explore by themselves, and so take no bonus.
PROVABLE_AGENTS = {
    name.lower(): f"sb3_explore:{name}"
    for name in (
        *("UCBVI", "OptQL", "PSRL", "BPIUCBVI", "RFUCRL", "RFExpress"),
        *("KernelUCBVI", "KeRNS", "RSKernelUCBVI", "RSKeRNS", "AdaptiveQL"),
        *("LSVIUCB", "RLSVI", "FLSVI"),
    )
}
AGENTS = {**PROVABLE_AGENTS, "awr": "sb3_explore:AWR"}
ALGORITHMS = {
    **{name.lower(): f"stable_baselines3:{name}" for name in ("PPO", "A2C", "DQN", "SAC", "TD3", "DDPG")},
    **{name.lower(): f"sb3_contrib:{name}" for name in ("TRPO", "QRDQN", "TQC", "CrossQ")},
    "ppo_lstm": "sb3_contrib:RecurrentPPO",
    **AGENTS,
}


def algorithm_name(name: Any) -> str:
    """A known name in lower case, or a dotted path as it is."""
    if isinstance(name, str) and ("." in name or ":" in name):
        return name
    return _checks.choice("algorithm", str(name).lower(), ALGORITHMS)


def algorithm_class(name: str) -> Any:
    """The class behind a known name or a dotted path."""
    return _checks.imported("algo", ALGORITHMS.get(name, name))


def policy_names(algorithm: Any) -> list[str]:
    """The policies that an algorithm's class takes by name. A provable agent has one, with no class behind it."""
    return list(algorithm.policy_aliases) or [algorithm._policy_name]

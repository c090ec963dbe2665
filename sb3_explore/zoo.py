"""RL Zoo's ``train`` and ``enjoy``, with this package's agents and envs registered."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import gymnasium as gym
import yaml

from sb3_explore import _checks
from sb3_explore.experiments.algorithms import AGENTS, algorithm_class, policy_names

_DEFAULT_STEPS = 100_000


def launch(command: str, arguments: Sequence[str]) -> None:
    """Run the Zoo's ``command``, which is ``"train"`` or ``"enjoy"``, with its own command-line ``arguments``."""
    # Importing the Zoo replaces Gymnasium's TimeLimit for the whole process, so nothing else imports it.
    from rl_zoo3 import ALGOS

    entry_point = getattr(import_module(f"rl_zoo3.{command}"), command)
    ALGOS.update({name: algorithm_class(name) for name in AGENTS})

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--algo", default="ppo")
    parser.add_argument("--env", default="CartPole-v1")
    parser.add_argument("-conf", "--conf", "--conf-file", dest="conf_file")
    parser.add_argument("--gym-packages", nargs="+", default=[])
    known, _ = parser.parse_known_args(arguments)
    for package in known.gym_packages:
        import_module(package)
    _checks.choice("algorithm", known.algo, ALGOS)
    _checks.choice("env", known.env, gym.registry)

    with tempfile.TemporaryDirectory() as folder:
        if command == "train" and known.algo in AGENTS and known.conf_file is None:
            # The Zoo insists on a file, and has none for these agents.
            policy = policy_names(ALGOS[known.algo])[0]
            defaults = Path(folder, "defaults.yml")
            defaults.write_text(yaml.safe_dump({"default": {"policy": policy, "n_timesteps": _DEFAULT_STEPS}}))
            arguments = [*arguments, "--conf-file", str(defaults)]
        original, sys.argv = sys.argv, [f"sb3-explore zoo {command}", *arguments]
        try:
            entry_point()
        finally:
            sys.argv = original

"""The real RL Zoo, in a process of its own: importing it changes Gymnasium."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sb3_explore.experiments.algorithms import AGENTS, algorithm_class, policy_names
from sb3_explore.experiments.study import Study

CONFIGS = Path(__file__).parents[1] / "zoo_configs"
SCRIPT = """
import contextlib, io, json, sys
from sb3_explore.cli import main

outcomes = {}
for name, arguments in json.loads(sys.argv[1]).items():
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        outcomes[name] = main(["zoo", *arguments]), out.getvalue(), err.getvalue()
print(json.dumps(outcomes))
"""


@pytest.mark.learning
def test_the_zoo_trains_resumes_and_plays_our_agents(tmp_path):
    river, rooms = ["--env", "Explore/RiverSwim-v0", "--algo", "ucbvi"], ["--env", "Explore/NineRooms-v0"]
    awr = [*rooms, "--algo", "awr", "-conf", str(CONFIGS / "awr.yml"), "-n", "128", "-params", "update_interval:64"]
    commands = {
        "train": ["train", *river, "-n", "4000", "--seed", "0", "--eval-freq", "4000"],
        "enjoy": ["enjoy", *river, "-f", "logs", "-n", "100", "--no-render"],
        "awr": ["train", *awr, "actor_steps:2", "critic_steps:2"],
        "resume": ["train", *awr, "-i", "logs/awr/Explore-NineRooms-v0_1/Explore-NineRooms-v0.zip"],
        "play awr": ["enjoy", *rooms, "--algo", "awr", "-f", "logs", "-n", "100", "--no-render"],
        "algorithm": ["train", "--algo", "ucbv"],
        "env": ["train", "--env", "Explore/RiverSwam-v0"],
    }
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, json.dumps(commands)], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout.splitlines()[-1])
    assert [status for status, _, _ in outcomes.values()] == [0, 0, 0, 0, 0, 2, 2], outcomes
    assert "Eval num_timesteps=4000" in outcomes["train"][1]
    assert float(outcomes["enjoy"][1].rpartition("Mean reward: ")[2].split()[0]) > 0.5  # staying left earns 0.1
    assert "Explore-NineRooms-v0_2" in outcomes["play awr"][1]
    for name, nearest in {"algorithm": "ucbvi", "env": "Explore/RiverSwim-v0"}.items():
        (line,) = outcomes[name][2].splitlines()
        assert f"Did you mean {nearest!r}" in line


@pytest.mark.parametrize("algo", AGENTS)
def test_every_agent_has_a_config_that_builds_it(algo):
    entries = yaml.safe_load((CONFIGS / f"{algo}.yml").read_text())
    for env, entry in entries.items():
        assert entry["policy"] in policy_names(algorithm_class(algo))
        assert entry["n_timesteps"] > 0
        if env != "default":
            kwargs = {key: entry[key] for key in entry.keys() - {"policy", "n_timesteps", "n_envs", "callback"}}
            task = {"id": env, "kwargs": kwargs.pop("env_kwargs", None), "wrappers": kwargs.pop("env_wrapper", None)}
            Study([task], [{"algo": algo, "algo_kwargs": kwargs}])

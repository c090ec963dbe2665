"""The bonus configs under the real RL Zoo, with none of this package's launcher."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from stable_baselines3.common.save_util import load_from_zip_file

CONFIGS = Path(__file__).parents[1] / "zoo_configs"
SCRIPT = """
import json, sys
from rl_zoo3.enjoy import enjoy
from rl_zoo3.train import train

for command, *arguments in json.loads(sys.argv[1]):
    sys.argv = [command, *arguments, "--gym-packages", "sb3_explore", "minigrid", "--device", "cpu"]
    {"train": train, "enjoy": enjoy}[command]()
"""


def bonus_steps(folder):
    (path,) = folder.glob(f"{folder.name.rpartition('_')[0]}.zip")
    return load_from_zip_file(path)[0]["explore_state"]["steps"]


@pytest.mark.learning
def test_every_config_trains_and_a_run_is_evaluated_played_and_resumed(tmp_path):
    def train(algo, env, *more, config=None):
        short = ["n_envs:2", "n_steps:16", "batch_size:32", "n_epochs:1"] if algo == "ppo" else ["learning_starts:32"]
        config = config or CONFIGS / f"{algo}.yml"
        options = ["--seed", "0", "-conf", str(config), "-n", "64"]
        return ["train", "--algo", algo, "--env", env, *options, "-params", *short, *more]

    entries = [
        (algo, env) for algo in ("ppo", "dqn", "sac") for env in yaml.safe_load((CONFIGS / f"{algo}.yml").read_text())
    ]
    wrapped = {
        "policy": "MlpPolicy",
        "n_timesteps": 64,
        "normalize": True,
        "vec_env_wrapper": [{"sb3_explore.VecBonusWrapper": {"bonus": "count", "weight": "1e2"}}],
    }
    (tmp_path / "wrapped.yml").write_text(yaml.safe_dump({"default": wrapped}))
    # Some untrained policies happen to reach MountainCar's flag, but none at this speed.
    evaluate = ["--eval-freq", "64", "--eval-episodes", "1", "--env-kwargs", "goal_velocity:1"]
    commands = [
        *(train(*entry, "--eval-freq", "-1") for entry in entries),
        train("ppo", "MountainCar-v0", *evaluate, "-i", "logs/ppo/MountainCar-v0_1/MountainCar-v0.zip"),
        ["enjoy", "--algo", "ppo", "--env", "MountainCar-v0", "-f", "logs", "-n", "200", "--no-render"],
        train("ppo", "MountainCar-v0", *evaluate, config=tmp_path / "wrapped.yml"),
    ]
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, json.dumps(commands)], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr

    logs = tmp_path / "logs"
    assert [bonus_steps(logs / algo / f"{env.replace('/', '-')}_1") for algo, env in entries] == [64] * len(entries)
    assert bonus_steps(logs / "ppo" / "MountainCar-v0_2") == 128
    assert "Episode Reward: -200.00" in done.stdout
    for run in (2, 3):
        assert np.load(logs / "ppo" / f"MountainCar-v0_{run}" / "evaluations.npz")["results"].tolist() == [[-200]]

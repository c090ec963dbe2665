import subprocess
import sys

import gymnasium as gym
import pandas as pd
import pytest

from sb3_explore.bonuses import bonus_names
from sb3_explore.cli import main
from sb3_explore.experiments.algorithms import AGENTS
from sb3_explore.experiments.figures import FIGURES


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("arguments", ["--help", "compare --help"])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "sb3_explore.cli", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "usage: sb3-explore" in done.stdout
    assert "gymnasium" in imported
    assert not imported & {"torch", "stable_baselines3", "numba", "scipy", "pandas", "matplotlib", "joblib"}


def test_list_describes_everything_on_a_line(capsys):
    assert main(["list"]) == 0
    lines = [line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    envs = [name for name in gym.registry if name.startswith("Explore/")]
    assert [name for name, _description in lines] == [*bonus_names(), *AGENTS, *envs, *FIGURES]


def test_compare_takes_sb3s_algorithms_and_ours(tmp_path, capsys):
    arguments = "compare --env FrozenLake-v1 --algo a2c ucbvi --bonus none count --seeds 2 --steps 1e2 --jobs 1"
    assert main([*arguments.split(), "--env-kwargs", "is_slippery=false", "--weight", "1e-2"]) == 0
    (path,) = tmp_path.glob("results/*.csv")
    table = pd.read_csv(path)
    assert table["method"].tolist() == ["a2c", "a2c + count", "ucbvi"]
    assert table["seeds"].tolist() == [2, 2, 2]
    assert path.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    assert "FrozenLake-v1 (is_slippery=False), 100 steps" in capsys.readouterr().out


def test_an_env_in_the_current_folder_is_found_and_its_failure_is_the_exit_status(tmp_path, capsys):
    (tmp_path / "local_env.py").write_text(
        "import gymnasium as gym\n"
        "class Broken(gym.Env):\n"
        "    observation_space = action_space = gym.spaces.Discrete(2)\n"
        "    def reset(self, *, seed=None, options=None): raise OSError('no simulator')\n"
        "gym.register('Broken-v0', Broken)\n"
    )
    (tmp_path / "study.yml").write_text("envs: [local_env:Broken-v0, CartPole-v1]\nmethods: a2c\nseeds: 9")
    assert main(["compare", "study.yml", "--seeds", "1", "--steps", "60", "--jobs", "1"]) == 1
    del gym.registry["Broken-v0"]
    assert "seed 0: OSError: no simulator" in capsys.readouterr().err
    assert pd.read_csv(next(tmp_path.glob("results/CartPole*.csv")))["seeds"][0] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare --env Acrobat-v1", "Did you mean 'Acrobot-v1'"),
        ("compare --env NineRooms-v0", "Did you mean 'Explore/NineRooms-v0'"),
        ("compare --env CartPole-v1 --algo pop", "Did you mean 'ppo'"),
        ("compare --env CartPole-v1 --bonus none rdn", "Did you mean 'rnd'"),
        ("compare --env CartPole-v1 --bonus akbx --bonus-kwargs alfa=1", "Did you mean 'alpha'"),
        ("compare --env CartPole-v1 --algo-kwargs nsteps=8", "Did you mean 'n_steps'"),
        ("compare --env CartPole-v1 --sedes 2", "Did you mean '--seeds'"),
        ("compare --env CartPole-v1 --algo-kwargs gamma", "KEY=VALUE"),
        ("compare --env CartPole-v1 --bonus none --weight 1", "need a bonus"),
        ("compare --env CartPole-v1 --jobs many", "`n_jobs`"),
        ("compare --env CartPole-v1 --algo ucbvi", "ucbvi on CartPole-v1"),
        ("compare --env FrozenLake-v1 --algo ucbvi --bonus rnd", "ucbvi + rnd on FrozenLake-v1"),
        ("compare --env nowhere:Env-v0", "No module named 'nowhere'"),
        ("compare study.yml", "Did you mean 'seeds'"),
        ("compare study.yml --algo dqn", "cannot go with the study file"),
        ("compare missing.yml", "missing.yml"),
        ("compare", "Give --env"),
        ("compar", "Did you mean 'compare'"),
        ("reproduce planers", "Did you mean 'planners'"),
        ("reproduce 5.3 --set seed=2", "Did you mean 'seeds'"),
        ("reproduce 5.3 --seeds 0", "at least 1"),
        ("zoo trian", "Did you mean 'train'"),
        ("demo --steps few", "`steps`"),
    ],
)
def test_a_mistake_gets_one_line_before_any_training(tmp_path, capsys, arguments, message):
    (tmp_path / "study.yml").write_text("envs: CartPole-v1\nmethods: ppo\nseed: 2")
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "results").exists()


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "rl_zoo3", None)
    assert main(["zoo", "train"]) == 2
    assert 'pip install "sb3_explore[zoo]"' in capsys.readouterr().err

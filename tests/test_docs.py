"""The examples and the manual's code samples run as written, with their training cut short."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from sb3_explore.bonuses import bonus_names, registry
from sb3_explore.experiments.demo import run_demo

ROOT = Path(__file__).parents[1]
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if SAMPLE.search(page.read_text())]
MAX_STEPS = 256


@pytest.fixture(autouse=True)
def short_runs(monkeypatch, tmp_path):
    """The budgets that were asked for."""
    budgets, setup_learn = [], BaseAlgorithm._setup_learn

    def capped(model, total_timesteps, *args, **kwargs):
        budgets.append(total_timesteps)
        if isinstance(model, OnPolicyAlgorithm):
            model.n_steps = model.rollout_buffer.buffer_size = min(model.n_steps, 8)
        return setup_learn(
            model, min(total_timesteps, 16 if isinstance(model, OnPolicyAlgorithm) else MAX_STEPS), *args, **kwargs
        )

    monkeypatch.setattr(BaseAlgorithm, "_setup_learn", capped)
    monkeypatch.setattr(registry, "_BONUSES", dict(registry._BONUSES))
    monkeypatch.chdir(tmp_path)
    return budgets


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(example, short_runs, capsys):
    runpy.run_path(str(example), run_name="__main__")
    last_line = capsys.readouterr().out.splitlines()[-1]
    assert short_runs
    assert np.isfinite(float(re.findall(r"\d+\.\d*|nan|inf", last_line)[-1]))


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_code_samples(page):
    namespace = {"__name__": "__main__"}
    for sample in SAMPLE.findall(page.read_text()):
        exec(compile(sample, str(page), "exec"), namespace)
    assert namespace.keys() > {"__name__", "__builtins__"}


def test_every_bonus_is_in_the_manual():
    page = (ROOT / "docs" / "bonuses.md").read_text()
    assert [name for name in bonus_names() if f"`{name}`" not in page] == []


def test_the_demo_prints_both_outcomes_and_draws_them(tmp_path, capsys):
    picture = run_demo(tmp_path / "new", steps=2048, seed=0)
    assert len(re.findall(r"saw \d+ of 233 states; return 0.0", capsys.readouterr().out)) == 2
    assert picture.read_bytes().startswith(b"\x89PNG")

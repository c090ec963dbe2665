"""The examples and the manual's code samples run as written, with their training cut short."""

import inspect
import re
import runpy
import sys
from pathlib import Path

import bonus_pictures
import bonus_report
import numpy as np
import publishing
import pytest
import suites_report
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import SubprocVecEnv

import sb3_explore
from sb3_explore.bonuses import bonus_names, registry
from sb3_explore.diagnosis import checkup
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
    monkeypatch.setattr(checkup, "_STEPS", MAX_STEPS)
    # A forked worker need not import torch again. The envs' own tests cover the other ways of starting one.
    monkeypatch.setattr(SubprocVecEnv.__init__, "__defaults__", ("fork",))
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


def test_the_reference_has_every_public_name_and_describes_every_option():
    hook = runpy.run_path(str(ROOT / "docs" / "hooks" / "reference.py"))
    page = hook["on_page_markdown"]((ROOT / "docs" / "api.md").read_text())
    assert [name for name in sb3_explore.__all__ if f"\n### {name} " not in page] == []
    assert "--coordinates X Y" in page
    classes = [item for item, path in hook["public_names"]().items() if inspect.isclass(item) and _is_exported(path)]
    undescribed = [
        f"{item.__name__}.{name}"
        for item in classes
        for name, owner in hook["described_in"](item).items()
        if owner is None and name != "verbose"
        if inspect.signature(item).parameters[name].default is not inspect.Parameter.empty
    ]
    assert len(classes) > 60
    assert undescribed == []


def _is_exported(path):
    module, _, name = path.rpartition(".")
    return ".envs." in path or name in getattr(sys.modules[module], "__all__", [])


def test_the_tutorial_quotes_the_report_that_its_env_gets():
    page, namespace = (ROOT / "docs" / "tutorial.md").read_text(), {}
    exec(SAMPLE.search(page)[1], namespace)
    report = str(sb3_explore.diagnose(namespace["Warehouse"](), 20_000, seed=0)).splitlines()
    quoted = re.search(r"```text\n(.*?)```", page, re.DOTALL)[1].splitlines()
    assert [line for line in quoted if line not in report] == []


@pytest.mark.learning
def test_the_demo_prints_both_outcomes_and_draws_them(tmp_path, capsys):
    picture = run_demo(tmp_path / "new", steps=2048, seed=0)
    assert len(re.findall(r"saw \d+ of 233 states; return 0.0", capsys.readouterr().out)) == 2
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_the_manuals_tables_are_those_of_the_stored_runs():
    pages = [page.read_text(encoding="utf-8") for page in publishing.pages()]
    shown = {name for text in pages for name in re.findall(r"<!-- table: (\S+) -->", text)}
    assert shown == {path.stem for path in publishing.MEASUREMENTS.glob("*.csv")}
    for text in pages:
        assert bonus_report.filled(text, bonus_report.stored()) == text
        assert suites_report.filled(text) == text
        assert all(publishing.filled(text, name) == text for name in shown)
    assert any(bonus_report.TABLE.search(text) for text in pages)


def test_a_published_row_replaces_only_its_own(tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    page.write_text("Before.\n<!-- table: speed -->\nstale\n<!-- end -->\nAfter.\n")
    monkeypatch.setattr(publishing, "MEASUREMENTS", tmp_path)
    monkeypatch.setattr(publishing, "pages", lambda: [page])
    publishing.report("speed", [{"Agent": "a", "Steps": "1,000"}, {"Agent": "b", "Steps": 2}], publish=True)
    publishing.report("speed", [{"Agent": "a", "Steps": 3}], publish=True)
    publishing.report("speed", [{"Agent": "b", "Steps": 4}], publish=False)
    assert re.findall(r"\| (\w) \| (.+) \|", page.read_text()) == [("a", "3"), ("b", "2")]
    assert "stale" not in page.read_text()
    assert page.read_text().endswith("<!-- end -->\nAfter.\n")


def test_the_aggregate_gives_each_task_the_same_weight_however_many_seeds_it_has():
    by_task = [np.zeros(5), np.full(1, 0.4), np.full(3, 0.6), np.ones(2)]
    assert bonus_pictures.stratified(by_task) == pytest.approx((0.5, 0.5, 0.5))
    _, low, high = bonus_pictures.stratified([np.array([0.0, 1.0])])
    assert (low, high) == (0, 1)

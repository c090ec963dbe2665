"""``diagnose``: a short spell of random play, and what it says about exploring an env."""

import math
from collections.abc import Sequence

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from sb3_explore import _checks
from sb3_explore.diagnosis.distractions import LEAST_STEPS, distractions
from sb3_explore.diagnosis.envs import env_name, make_env
from sb3_explore.diagnosis.history import History
from sb3_explore.diagnosis.maps import chosen_columns, draw
from sb3_explore.diagnosis.pictures import Curves, Picture
from sb3_explore.diagnosis.play import Play, play, readable_space
from sb3_explore.diagnosis.report import Finding, Report
from sb3_explore.diagnosis.rewards import judge_rewards
from sb3_explore.diagnosis.screens import noisy_screens
from sb3_explore.diagnosis.visits import Visits

_STEPS, _SECONDS, _MOST_STEPS = 20_000, 30.0, 1_000_000
_LINE = "from sb3_explore import BonusCallback\nmodel.learn(total_timesteps, callback=BonusCallback())"


def diagnose(
    env: gym.Env | VecEnv | str,
    steps: int | None = None,
    seed: int | None = None,
    *,
    coordinates: Sequence[int | str] | None = None,
) -> Report:
    """Play an env at random for a short while, and report what would keep an agent from exploring it.

    Print the report, read its ``findings``, or ``save`` it as a page. The env is reset and stepped, and left open.

    :param env: A Gymnasium env, an SB3 ``VecEnv``, or a Gymnasium id.
    :param steps: The number of steps to play. By default 20,000, or as many as fit in 30 seconds.
    :param seed: Seeds the env and the actions.
    :param coordinates: The two coordinates of the heat map, by number or by name. By default the slowest two.
    """
    budget = _STEPS if steps is None else _checks.integer("steps", steps, at_least=1, at_most=_MOST_STEPS)
    rng = np.random.default_rng(None if seed is None else _checks.integer("seed", seed, at_least=0))
    if isinstance(env, str):
        with make_env(env) as made:
            return diagnose(made, steps, seed, coordinates=coordinates)
    if not isinstance(env, gym.Env | VecEnv):
        raise TypeError(
            f"`env` must be a Gymnasium env, an SB3 VecEnv or an id; got {env!r}. "
            "Call a class or a factory first, and give one env in place of a Gymnasium vector env."
        )
    visits = Visits(readable_space(env), env.action_space)
    columns = chosen_columns(visits.coordinates, coordinates)
    played = play(env, budget, _SECONDS if steps is None else math.inf, rng)

    rewards = judge_rewards(played, rng)
    findings = played.mismatches + rewards.findings
    facts = {"Played": f"{len(played.rewards):,} steps, in {played.episodes[-1] + 1:,} episodes"} | rewards.facts
    if played.batch is None or len(played.batch) < LEAST_STEPS or visits.coordinates is None:
        facts["Coordinates"] = "not judged: the observations were too few, too large or unreadable"
    else:
        findings += distractions(played, visits.coordinates, rng) + noisy_screens(played)
    pictures: list[Picture] = []
    if played.batch is not None:
        history = History()
        new = visits.add(played.batch)
        history.add(new=new)
        kind = "" if visits.exact else " cells of similar observations"
        part = "the first " if len(new) < len(played.rewards) else ""
        facts["States visited"] = f"{visits.states:,}{kind}, in {part}{len(new):,} steps"
        caption = "A line that goes flat means that random play has found all that it will."
        lines = {"states": history.sums("new").cumsum()}
        pictures = [*draw(visits, columns).values(), Curves("Coverage", caption, history.sums("steps").cumsum(), lines)]
    pictures.append(_returns(played))
    return Report(f"Diagnosis of {env_name(env)}", facts, findings, _verdict(findings), _LINE, pictures)


def _returns(played: Play) -> Curves:
    history, ends = History(), played.terminated | played.truncated
    history.add(returns=np.bincount(played.episodes, played.rewards)[played.episodes] * ends, episodes=ends)
    lines = {"return": history.curve("returns", "episodes")}
    return Curves("Return", "The mean return of random play.", history.sums("steps").cumsum(), lines)


def _verdict(findings: list[Finding]) -> str:
    kinds = {finding.kind for finding in findings}
    first = "Fix the observations first. " if kinds & {"space_mismatch", "outlier"} else ""
    if "no_reward" in kinds:
        return f"{first}A bonus is worth trying, since random play finds no reward. Add this:"
    if "sparse_reward" in kinds:
        return f"{first}A bonus is worth trying, since random play seldom finds reward. Add this:"
    if "penalty" in kinds and "dense_reward" not in kinds:
        return f"{first}A bonus is worth trying, since penalties discourage exploring. Add this:"
    return f"{first}A bonus is probably not needed, since random play finds reward. If learning stalls, add this:"

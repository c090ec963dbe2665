"""Public benchmark suites as studies. Their envs come from their own packages, in the ``suites`` extra."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sb3_explore import _checks
from sb3_explore.experiments.settings import as_list
from sb3_explore.experiments.study import Study

_ENVS = "sb3_explore.experiments.suites.envs"
# Torch's fused Adam is the same method, and quicker on networks this small.
_PPO = {"batch_size": 256, "device": "cpu", "policy_kwargs": {"optimizer_kwargs": {"fused": True, "eps": 1e-5}}}
_GRID_SETTINGS = {"n_steps": 128, "n_epochs": 4, "ent_coef": 0.005, "learning_rate": 7e-4}
_GRID_PPO = {"algo": "ppo", "n_envs": 16, "algo_kwargs": _PPO | _GRID_SETTINGS}
_CONTROL_PPO = {"algo": "ppo", "n_envs": 8, "algo_kwargs": _PPO | {"n_steps": 256}}
_MILLION = 1_000_000


@dataclass(frozen=True)
class Suite:
    """Envs with their budgets, and the one learner that every method uses on them, as a study's entries."""

    learner: dict[str, Any]
    envs: list[dict[str, Any]]


def _deep_sea(size: int, stochastic: bool = False) -> dict[str, Any]:
    return {
        "id": f"{_ENVS}:Suites/DeepSea-v0",
        "kwargs": {"size": size, "stochastic": stochastic, "max_episode_steps": size},
        "episodes": 10_000,
        "label": f"deep_sea{'_stochastic' * stochastic} {size}",
    }


def _pooled(env_id: str, view: str, steps: int = _MILLION, **options: Any) -> dict[str, Any]:
    return {
        "id": f"envpool:{env_id}",
        "kwargs": {"num_threads": 1, **options},
        "wrappers": [f"{_ENVS}:{view}"],
        "steps": steps,
        "label": env_id.removeprefix("MiniGrid-").rpartition("-v")[0],
    }


def _minatar(game: str) -> dict[str, Any]:
    label = game.title().replace("_", "")
    return {"id": f"{_ENVS}:Suites/MinAtar-v0", "kwargs": {"game": game}, "steps": _MILLION, "label": label}


# On MiniGrid itself, because most of EnvPool's layouts for this task have a door that opens onto a wall.
_MULTI_ROOM = {
    "id": "minigrid:MiniGrid-MultiRoom-N6-v0",
    "wrappers": ["sb3_explore:MiniGridOneHotWrapper"],
    "steps": _MILLION,
    "label": "MultiRoom-N6",
}
_CONTROL_TASKS = ("CartpoleSwingupSparse", "AcrobotSwingupSparse", "FingerTurnHard", "ReacherHard")
# These test the defaults, so tune nothing on them.
_HELD_OUT_TASKS = ("BallInCupCatch", "PendulumSwingup", "CartpoleBalanceSparse", "CheetahRun")
# The actions are sticky. The screen is not used, so it is made as small as can be.
_ATARI = {"repeat_action_probability": 0.25, "max_episode_steps": 4500, "stack_num": 1, "img_height": 8, "img_width": 8}

SUITES = {
    "bsuite": Suite(_GRID_PPO, [*map(_deep_sea, range(10, 51, 10)), _deep_sea(10, True), _deep_sea(20, True)]),
    "minigrid": Suite(
        _GRID_PPO,
        [
            _MULTI_ROOM,
            _pooled("MiniGrid-KeyCorridorS6R3-v0", "MiniGridView", 3 * _MILLION),
            _pooled("MiniGrid-ObstructedMaze-2Dlhb-v0", "MiniGridView", 5 * _MILLION),
        ],
    ),
    "control": Suite(_CONTROL_PPO, [_pooled(f"{name}-v1", "FlatView") for name in _CONTROL_TASKS]),
    "held_out": Suite(_CONTROL_PPO, [_pooled(f"{name}-v1", "FlatView") for name in _HELD_OUT_TASKS]),
    "point_maze": Suite(_CONTROL_PPO, [_pooled("PointMaze_Large-v3", "FlatView", continuing_task=False)]),
    "minatar": Suite(_GRID_PPO, list(map(_minatar, ("asterix", "breakout", "freeway", "seaquest", "space_invaders")))),
    "obstructed_full": Suite(_GRID_PPO, [_pooled("MiniGrid-ObstructedMaze-Full-v0", "MiniGridView", 10 * _MILLION)]),
    "montezuma": Suite(
        _GRID_PPO | {"normalize": True}, [_pooled("MontezumaRevenge-v5", "MemoryView", 5 * _MILLION, **_ATARI)]
    ),
}


def suite_study(
    name: str, methods: Any = ("none", "recipe"), seeds: int | Sequence[int] = 3, envs: Sequence[str] | None = None
) -> Study:
    """A public suite as a study, in which every method has the suite's own PPO.

    :param name: ``"bsuite"``, ``"minigrid"``, ``"control"``, ``"held_out"``, ``"point_maze"``, ``"minatar"``,
        ``"obstructed_full"`` or ``"montezuma"``.
    :param methods: Bonuses' names or dotted paths, or ``"none"``; or mappings with the keys of a study's method.
    :param seeds: As for ``Study``.
    :param envs: The labels of the envs to run; by default all.
    """
    suite = SUITES[_checks.choice("suite", name, SUITES)]
    known = {entry["label"]: entry for entry in suite.envs}
    chosen = [known[_checks.choice(f"env of {name}", label, known)] for label in as_list(envs or list(known))]
    changes = [dict(method) if isinstance(method, Mapping) else {"bonus": method} for method in as_list(methods)]
    return Study(chosen, [suite.learner | change for change in changes], seeds)

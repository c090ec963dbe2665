"""What a run is worth on the env's true model: its regret, its recommended policy, and its plans for other rewards."""

from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_explore.agents.tabular.reward_free import RewardFreeAgent
from sb3_explore.callbacks.regret import RegretCallback
from sb3_explore.mdp import FiniteMDP

_MAX_GOALS = 20


def planning_error(agent: RewardFreeAgent, mdp: FiniteMDP) -> float:
    """The most that the agent's plan loses, over tasks that each pay 1 in one state (Domingues 2022, section 5.1).

    The goals are all the states, or 20 that are evenly spaced.
    """
    errors = []
    for goal in np.unique(np.linspace(0, mdp.n_states - 1, _MAX_GOALS).round().astype(int)):
        rewards = np.eye(1, mdp.n_states, goal)[0]
        task = mdp.with_rewards(rewards)
        errors.append(task.optimal_value(agent.horizon) - task.evaluate(agent.plan(rewards), agent.horizon))
    agent.plan(None)
    return max(*errors, 0.0)


def can_judge(model: BaseAlgorithm) -> bool:
    """Whether the env has a model, and the learner a policy that can be evaluated on it."""
    judge = Judge(np.zeros(0), by_episode=False)
    judge.init_callback(model)
    try:
        judge._prepare()
        if isinstance(judge._truth, FiniteMDP):
            judge._truth.solve(judge._stages)
    except ValueError:
        return False
    return True


class Judge(RegretCallback):
    """Notes the regret and the recommended policy's value at each of ``points``, and at the run's end.

    :param points: Numbers of steps, or with ``by_episode`` of episodes.
    """

    def __init__(self, points: np.ndarray, by_episode: bool) -> None:
        super().__init__()
        self._due, self._by_episode = points.tolist(), by_episode
        self._curves: list[tuple[float, float]] = []

    def summary(self) -> dict[str, Any]:
        """The final figures, and the curves, which end where the run did."""
        regrets, values = np.reshape(self._curves, (-1, 2)).T
        result: dict[str, Any] = {"regret": self.total_regret, "regret_curve": regrets}
        if isinstance(self._truth, FiniteMDP):
            result |= {"value": self._value(), "value_curve": values}
            if isinstance(self.model, RewardFreeAgent):
                result["planning_error"] = planning_error(self.model, self._started(self._truth))
        return result

    def _on_step(self) -> bool:
        super()._on_step()
        while self._due and (len(self.regrets) if self._by_episode else self.num_timesteps) >= self._due[0]:
            del self._due[0]
            self._curves.append((self.total_regret, self._value()))
        return True

    def _on_training_end(self) -> None:
        if self._due:  # a stopping rule fired between two points
            self._curves.append((self.total_regret, self._value()))

    def _value(self) -> float:
        if not isinstance(self._truth, FiniteMDP):
            return np.nan
        return float(self._start @ self._truth.policy_values(self._policy(deterministic=True), self._stages)[0])

    def _started(self, mdp: FiniteMDP) -> FiniteMDP:
        return FiniteMDP._from(mdp._outcomes, self._start)

    def _prepare(self) -> None:
        super()._prepare()
        if isinstance(self._truth, FiniteMDP):
            self._start = FiniteMDP.from_env(self.training_env.unwrapped.envs[0]).start  # type: ignore[attr-defined]

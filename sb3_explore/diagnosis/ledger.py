"""How each player's episodes have ended, and what that says about the rewards."""

from collections import defaultdict, deque
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sb3_explore.diagnosis.episode import Backlog, Episode
from sb3_explore.diagnosis.report import Finding
from sb3_explore.episodes import EpisodeTracker
from sb3_explore.observations.transitions import Transitions
from sb3_explore.search.returns import FEWEST, tolerance

# The latest episodes that are kept of each player, and of those that reached a goal.
_KEPT = 2048
# A reward is a prize if it lies this many times as far above the median as nine in ten ordinary ones do.
_PRIZE = 3.0
# Where nothing says that an ending is a success, its reward must be this multiple of the step's before.
_JUMP = 1.5
# Rewards from this share of the largest that has come with an ending are taken for the same one.
_ALIKE = 0.75


class Outcomes(NamedTuple):
    """Some episodes, with an entry in each array for each."""

    ended_at: np.ndarray
    totals: np.ndarray
    lengths: np.ndarray
    #: The reward of the step before the last, and of the last.
    previous_rewards: np.ndarray
    last_rewards: np.ndarray
    terminated: np.ndarray
    #: ``info["is_success"]``, or NaN where there was none.
    successes: np.ndarray

    def since(self, step: float) -> "Outcomes":
        """Those that ended after that step."""
        return Outcomes(*(column[self.ended_at > step] for column in self))


def success_of(info: dict[str, Any]) -> float:
    """SB3's ``is_success`` as 0 or 1, or NaN."""
    return np.nan if (value := info.get("is_success")) is None else float(np.all(value))


class Ledger:
    """Keeps the outcomes of episodes, and the best episode itself, in bounded memory."""

    def __init__(self) -> None:
        self.steps = 0
        #: The episode with the highest return, and the step at which it ended.
        self.best: Episode | None = None
        self.best_at = 0
        #: The two highest returns.
        self.highest = np.full(2, -np.inf)
        #: The number of episodes that said whether they succeeded, and of those that did.
        self.n_reported = self.n_successes = 0
        self._rows: dict[Any, deque[list[float]]] = defaultdict(partial(deque, maxlen=_KEPT))
        self._ordinary, self._largest_last, self._largest_on_way = np.zeros(0), -np.inf, -np.inf
        self.start_episodes(np.ones(1, bool))

    def start_episodes(self, at_start: np.ndarray) -> None:
        """Drop the unfinished episodes, and the next one of each env that is not at its start."""
        self._n_envs, self._longest, self._latest = len(at_start), 0, np.zeros(len(at_start))
        self._tracker, self._backlog = EpisodeTracker(self._n_envs, 3), Backlog(self._n_envs)
        self._tracker.add(np.zeros(self._n_envs, bool), *np.zeros((2, self._n_envs)), ~at_start)

    def add(self, batch: Transitions, rewards: np.ndarray, successes: Any, players: Any, seeds: Any = None) -> None:
        """Take in rows that go through the envs, step after step.

        :param successes: ``success_of`` each row that ends an episode, and ``players`` whose that episode was.
        :param seeds: The seed of each row's episode, or -1, if any are known.
        """
        ends = batch.terminated | batch.truncated
        totals, lengths, is_joined = self._tracker.add(ends, rewards, np.ones(len(ends)), np.zeros(len(ends)))
        self._backlog.add(batch, rewards, np.flatnonzero(lengths == 1), self._longest)
        self._longest = int((lengths * ~ends)[-self._n_envs :].max())
        self._largest_on_way = float(rewards[~batch.terminated].max(initial=self._largest_on_way))
        if len(self._ordinary) < _KEPT:
            self._ordinary = np.concatenate([self._ordinary, rewards[~batch.terminated]])
        rows = np.flatnonzero(ends & (is_joined == 0))
        previous, self._latest = np.split(np.concatenate([self._latest, rewards * ~ends]), [len(ends)])
        columns = totals, lengths, previous, rewards, batch.terminated, successes
        table = np.column_stack([self.steps + 1 + rows, *(each[rows] for each in columns)])
        for row, outcome in zip(rows.tolist(), table.tolist(), strict=True):
            self._note(players[row], outcome)
        if len(rows):
            # Of episodes that earn the same, the shortest is the clearest to watch.
            margin = tolerance(totals[rows])
            top = rows[totals[rows] >= totals[rows].max() - margin]
            row = int(top[lengths[top].argmin()])
            is_shorter = self.best is not None and lengths[row] < len(self.best.rewards)
            if totals[row] > self.highest[1] + (-margin if is_shorter else margin):
                success = None if np.isnan(successes[row]) else bool(successes[row])
                seed = None if seeds is None or seeds[row] < 0 else int(seeds[row])
                self.best = self._backlog.cut(row, int(lengths[row]), is_success=success, seed=seed) or self.best
            if totals[row] > self.highest[1] + margin:
                self.best_at = self.steps + row + 1
        self.highest = np.sort(np.concatenate([self.highest, totals[rows]]))[-2:]
        self.steps += len(ends)

    def of(self, player: Any) -> Outcomes:
        """The player's latest episodes."""
        return Outcomes(*np.reshape(self._rows[player], (-1, len(Outcomes._fields))).T)

    def reached_goal(self, outcomes: Outcomes) -> np.ndarray:
        """By ``is_success``. Without it, the goal is the ending with the largest reward, if that is a prize."""
        if self.n_reported:
            return outcomes.successes > 0
        is_largest = outcomes.last_rewards >= max(_ALIKE * self._largest_last, self._least_prize)
        return (outcomes.terminated > 0) & is_largest

    def conflict(self, preferred: Outcomes, player: str) -> Finding | None:
        """Whether the episodes that a player has come to prefer fail, and earn more than those that reached the goal.

        A goal that pays nothing of its own may be just one way out among others, and is not judged.
        """
        goals = self.of(None)
        is_paid = self.reached_goal(goals) & (goals.last_rewards >= self._least_prize)
        if not self.n_reported:
            # A runner that falls at full speed earns most in its last step too, but hardly more than in the one before.
            is_paid &= (goals.last_rewards >= _JUMP * goals.previous_rewards) & (not self._endings_pay_by_chance)
        # The quickest have paid the fewest costs, and have not lingered in a loop.
        paid = goals.totals[is_paid][np.argsort(goals.lengths[is_paid])[: 1 + is_paid.sum() // 10]]
        fails = ~self.reached_goal(preferred)
        if not len(paid) or fails.sum() < max(FEWEST, 0.75 * len(fails)):
            return None
        failing, succeeding = float(np.median(preferred.totals[fails])), float(paid.max())
        if failing <= succeeding + tolerance(paid):
            return None
        ending = "succeeded" if self.n_reported else "reached the ending with the largest reward"
        figures = f"{player} earns {failing:.4g}, and the quickest episodes that {ending} earned {succeeding:.4g}."
        length = np.median(preferred.lengths[fails])
        if preferred.terminated[fails].mean() > 0.5:
            cost = failing - float(paid.min())
            message = (
                f"Ending the episode early pays better than the goal. By ending it after {length:.0f} steps, {figures}"
            )
            advice = (
                f"Fix the reward first: make that ending cost about {2 * cost:.2g} more, or remove the cost of a step."
            )
        else:
            message = (
                f"Collecting reward until time runs out pays better than the goal. In {length:.0f} steps, {figures}"
            )
            advice = (
                "Fix the reward first: pay each reward on the way once an episode, or take it back when the agent "
                "undoes its progress. `report.best_episode` shows the loop."
            )
        return Finding("reward_conflict", message, advice)

    @property
    def _endings_pay_by_chance(self) -> bool:
        """Whether the endings' largest reward also comes on the way, and with few endings, as a game's points do."""
        players = [self.of(player) for player in self._rows if player is not None]
        n_endings = sum(outcomes.terminated.sum() for outcomes in players)
        n_paid = sum(self.reached_goal(outcomes).sum() for outcomes in players)
        return bool(self._largest_on_way >= _ALIKE * self._largest_last and n_paid < n_endings / 2)

    @property
    def _least_prize(self) -> float:
        if not len(self._ordinary):
            return np.inf
        median, high = np.quantile(self._ordinary, [0.5, 0.9], method="lower")
        return float(max(0, min(median + _PRIZE * (high - median), 2 * high)) + tolerance(self._ordinary))

    def _note(self, player: Any, outcome: list[float]) -> None:
        *_, last_reward, terminated, success = outcome
        self._rows[player].append(outcome)
        self.n_reported += not np.isnan(success)
        self.n_successes += success > 0
        if terminated:
            self._largest_last = max(self._largest_last, last_reward)
        # Under the key None are those of any player that may have reached the goal.
        if success > 0 or (np.isnan(success) and terminated and last_reward >= max(_ALIKE * self._largest_last, 1e-30)):
            self._rows[None].append(outcome)

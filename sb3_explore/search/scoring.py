"""From a rollout to episodes: where they end, what they earned, and whether one player played them whole."""

from typing import NamedTuple

import numpy as np

from sb3_explore.episodes import EpisodeTracker

# An episode that outlasts this many steps, and twice the longest finished one, may never end, and is scored in parts.
_LONG = 1024


class Scores(NamedTuple):
    """What a rollout adds. The first four have the shape (steps, envs)."""

    ends: np.ndarray
    #: Whether an episode ends here that the present player has played from its start, and whether it was also tagged.
    whole: np.ndarray
    tagged: np.ndarray
    #: The return of each step's episode so far.
    totals: np.ndarray
    #: The returns that have newly become fair to average, and those among them that were tagged.
    returns: np.ndarray
    tagged_returns: np.ndarray
    #: Whether the first episode has really ended, so that the parts which were scored before mean nothing.
    voids_earlier: bool


class Scorer:
    """Credits an episode to a player only if nobody else had a hand in it.

    Short episodes end first, so a return is held back until all the player's episodes that began no later have ended.
    Returns come in the order in which their episodes began. In that of their ends, the latest would be the longest.
    """

    def __init__(self, at_start: np.ndarray, longest: int = 0) -> None:
        """
        :param at_start: Whether each env is at the start of an episode.
        :param longest: The length of the longest episode that has ended so far.
        """
        self._tracker = EpisodeTracker(len(at_start))
        #: Whether each env's next step is the first of an episode.
        self.at_start = at_start.astype(bool)
        self._time, self._ages, self._began = 0, np.zeros(len(at_start), int), np.zeros(len(at_start), int)
        self.longest, self._voids_earlier = longest, False
        self._steps: list[tuple[np.ndarray, ...]] = []
        self.change_player()

    def change_player(self) -> None:
        """The running episodes then count for nobody."""
        self._is_whole = self.at_start.copy()
        # A column for each return that is held back, with the time at which its episode began and its tag.
        self._held = np.zeros((3, 0))

    def note_step(self, dones: np.ndarray, tags: np.ndarray | bool = True) -> np.ndarray:
        """Take in a step of all envs, and a tag for each one's episode. Returns where it ends a whole episode."""
        self._time += 1
        self._ages += 1
        if dones.any():
            if not self.longest and self._ages.max() > _LONG:
                self._voids_earlier, self._is_whole[:] = True, False
            self.longest, self._ages[dones] = max(self.longest, int(self._ages[dones].max())), 0
        self.at_start = ends = self._ages % max(_LONG, 2 * self.longest) == 0
        self._steps.append((ends, whole := ends & self._is_whole, whole & tags, self._began))
        self._is_whole, self._began = self._is_whole | ends, np.where(ends, self._time, self._began)
        return whole

    def score(self, rewards: np.ndarray) -> Scores:
        """The steps since the last call, given their rewards."""
        (ends, whole, tagged, began), self._steps = map(np.array, zip(*self._steps, strict=True)), []
        voids_earlier, self._voids_earlier = self._voids_earlier, False
        totals = self._tracker.add(ends.ravel(), rewards.ravel()).reshape(ends.shape)
        held = np.hstack([self._held, [totals[whole], began[whole], tagged[whole]]])
        held = held[:, held[1].argsort(kind="stable")]
        is_fair = held[1] < self._began[self._is_whole].min(initial=self._time)
        (returns, _, tags), self._held = held[:, is_fair], held[:, ~is_fair]
        return Scores(ends, whole, tagged, totals, returns, returns[tags > 0], voids_earlier)

"""Visit counts, over all history or within the episode."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np

from sb3_explore import _checks
from sb3_explore.bonuses.base import Bonus
from sb3_explore.bonuses.episodes import CountedEpisode, Episode, EpisodicBonus
from sb3_explore.bonuses.simhash import SimHashCounts
from sb3_explore.observations.batches import Observations
from sb3_explore.observations.hashing import MAX_TABLE_SIZE, CountTable, RepeatDetector, hash_rows
from sb3_explore.observations.transitions import Transitions
from sb3_explore.representations.registry import optional_representation
from sb3_explore.representations.training import FeatureStream
from sb3_explore.state.settings import Flag, Positive, Size, one_of
from sb3_explore.state.snapshots import Names

TableSize = Annotated[int, partial(_checks.integer, at_least=16, at_most=MAX_TABLE_SIZE)]


@dataclass(kw_only=True, eq=False)
class Count(Bonus):
    """One over the square root of the number of arrivals in a state: exact where observations repeat, else SimHash.

    :param alpha: The exponent in (1 + earlier arrivals)^-alpha.
    :param hashing: ``"exact"``, ``"simhash"``, or ``"auto"`` to tell from the data whether observations repeat.
    :param bits: The length of a SimHash code. More bits make finer cells.
    :param table_size: The most states that are counted, at 16 bytes each. Past it, rarely seen ones are forgotten.
    :param representation: Count these features instead of the observations; see ``EmbeddingBonus``.
    """

    saved: ClassVar[Names] = ("_features", "_table", "_detector", "_exact", "_simhash")

    representation: Annotated[Any, optional_representation] = None
    alpha: Positive = 0.5
    hashing: Annotated[str, one_of("auto", "exact", "simhash")] = "auto"
    bits: Size = 48
    table_size: TableSize = 2**20

    def setup(self) -> None:
        self._features = FeatureStream(self, self.representation)
        self._table = CountTable(self.table_size)
        self._detector = RepeatDetector(self._features.space)
        self._exact = self.hashing != "simhash"
        self._simhash = None
        if not self._exact or (self.hashing == "auto" and not self._detector.repeats):
            spaces = self._features.space, self.action_space
            self._simhash = SimHashCounts(*spaces, self.bits, self.table_size, self.rng)

    def score(self, batch: Transitions) -> np.ndarray:
        return self._novelty(batch.next_observations)

    def update(self, batch: Transitions) -> None:
        batch = self._features.learn(batch)
        if self.hashing != "simhash" and not (self.hashing == "auto" and self._detector.settled):
            self._detector.count(batch, self._table)
            # Any first few observations are new, so exact counts get the benefit of the doubt.
            self._exact = self.hashing == "exact" or self._detector.repeats or self._detector.seen < 256
        if self._simhash is not None:
            self._simhash.add(batch, active=not self._exact)

    def diagnostics(self) -> dict[str, float]:
        return {"exact_counts": self._exact, "counted_states": len(self._counts())}

    def _keys(self, observations: Observations) -> np.ndarray:
        features = self._features(observations)
        return hash_rows(features) if self._exact or self._simhash is None else self._simhash.keys(features)

    def _counts(self) -> CountTable:
        return self._table if self._exact or self._simhash is None else self._simhash.table

    def _novelty(self, observations: Observations) -> np.ndarray:
        return (1 + self._counts()[self._keys(observations)]) ** -self.alpha


@dataclass(kw_only=True, eq=False)
class EpisodicCount(Count, EpisodicBonus):
    """The same within the running episode alone.

    :param first_visit: Pay 1 at the episode's first sight of a state, and 0 afterwards.
    """

    saved = ()

    first_visit: Flag = False

    def score(self, batch: Transitions) -> np.ndarray:
        visits = self.episodic_term(batch)
        # A replayed step that was collected without this bonus has no visits on record.
        return np.where(visits == 1 if self.first_visit else visits > 0, np.maximum(visits, 1) ** -self.alpha, 0)

    def episode_points(self, observations: Observations) -> np.ndarray:
        return self._keys(observations)

    def new_episode(self) -> Episode:
        return CountedEpisode()

"""A base for users' bonuses on AKBX's representation, which programs may have imported."""

from dataclasses import dataclass
from typing import Any

from sb3_explore.bonuses.embedding import EmbeddingBonus
from sb3_explore.representations.adjacency import AdjacencySettings


@dataclass(kw_only=True, eq=False)
class AdjacencyBonus(AdjacencySettings, EmbeddingBonus):
    """An ``EmbeddingBonus`` whose representation is AKBX's, with that one's settings."""

    representation: Any = "akbx"

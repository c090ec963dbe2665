"""Another name for ``EmbeddingBonus``, which programs may have imported."""

from sb3_explore.bonuses.embedding import EmbeddingBonus

LearnedBonus = EmbeddingBonus

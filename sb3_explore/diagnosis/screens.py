"""Noise in part of an image, which the thumbnails that stand for its coordinates average away."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.diagnosis.play import Play
from sb3_explore.diagnosis.report import Finding
from sb3_explore.observations.encoding import image_shape
from sb3_explore.observations.ranges import noise_coordinates

# The most pixels to judge, and the fewest that count as a noisy area.
_JUDGED, _AREA = 2048, 4


def noisy_screens(played: Play) -> list[Finding]:
    """A finding for each image with pixels that are white noise, naming the box around them."""
    if played.batch is None:
        return []
    findings = []
    for name, before, after in _images(played.space, played.batch.observations, played.batch.next_observations, "obs"):
        if len(pixels := _noisy_pixels(before.reshape(len(before), -1), after.reshape(len(after), -1))) < _AREA:
            continue
        box = ", ".join(f"{axis.min()}:{axis.max() + 1}" for axis in np.unravel_index(pixels, after.shape[1:]))
        findings.append(
            Finding(
                "noise",
                f"Pixels in {name}[{box}] took a fresh random value at each change, so no two frames look alike.",
                "`BonusCallback()` sees a coarse copy of each frame, which hides faint or fine noise. With another "
                "bonus, or if the agent stops to watch, crop or blank that area with `feature_fn`.",
                (f"{name}[{box}]",),
            )
        )
    return findings


def _images(space: Any, before: Any, after: Any, name: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _images(part, before[key], after[key], f"{name}[{key!r}]")
    elif image_shape(space):
        yield name, before, after


def _noisy_pixels(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The numbers of the noisy columns, among an even selection of those that keep changing."""
    changes = before != after
    # Something that passes over a pixel changes it once or twice. Noise goes on changing it.
    restless = np.flatnonzero((changes[1:] & changes[:-1]).sum(axis=0) > 0.8 * changes.sum(axis=0))
    restless = restless[np.linspace(0, len(restless) - 1, min(len(restless), _JUDGED)).astype(int)]
    before, after = (side[:, restless].astype(np.float32) for side in (before, after))
    return restless[noise_coordinates(before, after, after.min(axis=0), after.max(axis=0))]

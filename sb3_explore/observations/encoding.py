"""Raw observations and actions as numbers that distances and networks can use."""

import math
from typing import Any

import numba
import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd

from sb3_explore.observations.batches import Observations, leaves, warn_if_changed
from sb3_explore.state.snapshots import Stateful

MAX_WIDTH = 50_000
_MIN_IMAGE_SIDE = 36  # the least that SB3's NatureCNN takes
_THUMBNAIL_SIDE = 16
_PATTERNS = 4093
_CLIP = 5.0
_MOST_ACTION_COLUMNS = 64


def image_shape(space: Any) -> tuple[int, int, int] | None:
    """(channels, height, width), if the space holds images that are large enough for convolutions.

    The frames of a stack of colour images count as further channels.
    """
    if not isinstance(space, spaces.Box) or len(space.shape) not in (2, 3, 4):
        return None
    frames, first, second, third = (1, 1, *space.shape)[-4:]
    shape = (first, second, third) if first <= third else (third, first, second)
    return (frames * shape[0], *shape[1:]) if min(shape[1:]) >= _MIN_IMAGE_SIDE else None


def _channels_first(space: Any, images: th.Tensor) -> th.Tensor:
    if images.ndim == 3:
        return images[:, None]
    images = images if space.shape[-3] <= space.shape[-1] else images.movedim(-1, -3)
    return images.flatten(1, -3)


def _sizes(space: Any) -> np.ndarray:
    return np.array(space.n if isinstance(space, spaces.Discrete) else space.nvec, np.int64).ravel()


def width(space: spaces.Space) -> int:
    """The length of a row of ``flatten``."""
    total = 0
    for leaf in leaves(space):
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            total += int(_sizes(leaf).sum())
        else:
            total += shape[0] * _THUMBNAIL_SIDE**2 if (shape := image_shape(leaf)) else math.prod(leaf.shape)
    return check_width(space, total)


def check_width(space: spaces.Space, total: int) -> int:
    """Refuse a space that makes too many features, before any memory is taken for them."""
    if total > MAX_WIDTH:
        raise ValueError(
            f"{space} makes {total:,} features, and the limit is {MAX_WIDTH:,}. "
            "Reduce it with `feature_fn` or `observation_keys`, or use exact counts."
        )
    return total


def flatten(space: spaces.Space, batch: Observations) -> np.ndarray:
    """A float32 row per element: discrete values one-hot, large images averaged down to 16 x 16, the rest as it is."""
    parts = [_flatten_leaf(*pair) for pair in zip(leaves(space), leaves(batch), strict=True)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _flatten_leaf(space: Any, array: np.ndarray) -> np.ndarray:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return _one_hot(space, array)
    if image_shape(space):
        return thumbnails(space, array).reshape(len(array), -1)
    rows = array.astype(np.float32)
    if array.dtype.itemsize > 4:
        warn_if_changed(
            array, rows, "Networks and distances work in single precision, for which an observation is too large"
        )
    return rows.reshape(len(array), math.prod(space.shape))


def thumbnails(space: Any, images: np.ndarray) -> np.ndarray:
    """Images averaged down to shape (batch, channels, 16, 16), over the patches of torch's adaptive pooling."""
    pooled = _pooled(*_as_frames(space, images))
    return pooled.reshape(len(images), -1, _THUMBNAIL_SIDE, _THUMBNAIL_SIDE)


def textures(space: Any, images: np.ndarray, contrast: float) -> np.ndarray:
    """For each patch of ``thumbnails``, a number under 1 that tells patterns apart, however small their parts are.

    It is 0 where the pixels differ by less than ``contrast``, so faint noise on a plain area changes nothing.
    """
    frames, channels = _as_frames(space, images)
    return _patterns(frames, channels, contrast).reshape(len(images), -1, _THUMBNAIL_SIDE, _THUMBNAIL_SIDE)


def _as_frames(space: Any, images: np.ndarray) -> tuple[np.ndarray, int]:
    """Shape (n, height, width x channels), with each pixel's channels side by side; and the number of those."""
    if images.ndim > 3 and space.shape[-3] > space.shape[-1]:
        *_, height, width, channels = images.shape
    else:
        *_, height, width, channels = *images.shape, 1
    frames = np.ascontiguousarray(images, np.promote_types(images.dtype, "u1" if images.dtype.kind != "f" else "f4"))
    return frames.reshape(-1, height, width * channels), channels


@numba.njit(cache=True)
def _patterns(frames: np.ndarray, channels: int, contrast: float) -> np.ndarray:
    side, height, width = _THUMBNAIL_SIDE, frames.shape[1], frames.shape[2] // channels
    patterns = np.zeros((len(frames), channels, side, side), np.float32)
    for index, row in np.ndindex(len(frames), side):
        lines = frames[index, row * height // side : -(-(row + 1) * height // side)]
        lows, highs = lines[0].copy(), lines[0].copy()
        for line in lines:
            for place in range(len(line)):
                lows[place], highs[place] = min(lows[place], line[place]), max(highs[place], line[place])
        for column, channel in np.ndindex(side, channels):
            places = range(
                column * width // side * channels + channel, -(-(column + 1) * width // side) * channels, channels
            )
            low, high, code = np.inf, -np.inf, 0
            for place in places:
                low, high = min(low, lows[place]), max(high, highs[place])
            if high - low >= contrast:
                # Four shades between the patch's own extremes keep an edge steady under noise.
                for line in lines:
                    for place in places:
                        code = (31 * code + int(3 * (line[place] - low) / (high - low) + 0.5)) % _PATTERNS
                patterns[index, channel, row, column] = (1 + code) / (4 * (_PATTERNS + 3))
    return patterns


@numba.njit(cache=True, fastmath=True)
def _pooled(frames: np.ndarray, channels: int) -> np.ndarray:
    side, height, width = _THUMBNAIL_SIDE, frames.shape[1], frames.shape[2] // channels
    pooled, sums = np.empty((len(frames), channels, side, side), np.float32), np.empty(frames.shape[2], np.float32)
    lefts, rights = np.arange(side) * width // side, -(-np.arange(1, side + 1) * width // side)
    for index, row in np.ndindex(len(frames), side):
        top, bottom = row * height // side, -(-(row + 1) * height // side)
        sums[:] = 0
        for line in range(top, bottom):
            for place in range(len(sums)):
                sums[place] += np.float32(frames[index, line, place])
        for channel in range(channels):
            for column in range(side):
                left, right, total = lefts[column], rights[column], np.float32(0)
                for place in range(left, right):
                    total += sums[np.uintp(place * channels + channel)]
                pooled[index, channel, row, column] = total / ((bottom - top) * (right - left))
    return pooled


def _one_hot(space: Any, array: np.ndarray) -> np.ndarray:
    values = (array - space.start).reshape(len(array), -1).astype(np.int64, copy=False)
    try:
        return _one_hot_rows(values, _sizes(space))
    except IndexError:
        raise ValueError(f"Got a value outside {space}. Fix the env or its space; SB3's check_env helps.") from None


@numba.njit(cache=True)
def _one_hot_rows(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    rows = np.zeros((len(values), sizes.sum()), np.float32)
    offset = 0
    for column, size in enumerate(sizes):
        for row, value in enumerate(values[:, column]):
            if not 0 <= value < size:
                raise IndexError
            rows[row, offset + value] = 1
        offset += size
    return rows


class _Input(Stateful):
    """One array of an observation as a float tensor, whitened by running statistics and clipped if need be."""

    saved = ("_whitens", "_moments", "_mean", "_scale")

    def __init__(self, space: Any, device: th.device, whiten: bool) -> None:
        self._space, self._device = space, device
        self.image_shape = image_shape(space)
        unit_range = not isinstance(space, spaces.Box) or (space.low.min() >= 0 and space.high.max() == 1)
        pixels = self.image_shape is not None and space.dtype == np.uint8
        shape = self.image_shape or (width(space),)
        self._whitens = bool(whiten or not (unit_range or pixels))
        self._moments = RunningMeanStd(1e-12, shape if self._whitens else ())
        self._mean = th.zeros(shape, device=device)
        self._scale = th.full(shape, 1 / 255 if pixels else 1.0, device=device)

    def __call__(self, array: np.ndarray) -> th.Tensor:
        tensor = self._tensor(array)
        if not self._whitens:
            return tensor * self._scale if self.image_shape else tensor
        return tensor.sub_(self._mean).mul_(self._scale).clamp_(-_CLIP, _CLIP)

    def update(self, array: np.ndarray) -> None:
        if not self._whitens:
            return
        rows = 64 if self.image_shape else 256
        for start in range(0, len(array), rows):
            tensor = self._tensor(array[start : start + rows])
            mean = tensor.mean(0)
            variance = tensor.sub_(mean).square_().mean(0)
            self._moments.update_from_moments(mean.cpu().numpy(), variance.cpu().numpy(), len(tensor))
        self._mean = th.tensor(self._moments.mean, dtype=th.float32, device=self._device)
        self._scale = th.tensor((self._moments.var + 1e-8) ** -0.5, dtype=th.float32, device=self._device)

    def _tensor(self, array: np.ndarray) -> th.Tensor:
        if self.image_shape:
            # Frames cross to the device as bytes.
            return _channels_first(self._space, th.tensor(array, device=self._device)).float()
        return th.from_numpy(_flatten_leaf(self._space, array)).to(self._device)


class Inputs(Stateful):
    """Turns raw observations into a network's input, a tensor per array of the space.

    :param whiten: Whiten everything. Otherwise pixels are divided by 255, and values in [0, 1] left alone.
    """

    saved = ("_parts",)

    def __init__(self, space: spaces.Space, device: th.device, whiten: bool = False) -> None:
        self.vector_width = width(spaces.Tuple([leaf for leaf in leaves(space) if not image_shape(leaf)]))
        self._parts = [_Input(leaf, device, whiten) for leaf in leaves(space)]
        self.image_shapes = [part.image_shape for part in self._parts]

    def __call__(self, observations: Observations) -> list[th.Tensor]:
        return [part(array) for part, array in zip(self._parts, leaves(observations), strict=True)]

    def update(self, observations: Observations) -> None:
        """Add observations to the running statistics."""
        for part, array in zip(self._parts, leaves(observations), strict=True):
            part.update(array)


def encode_actions(space: spaces.Space, actions: Observations) -> np.ndarray:
    """``flatten``, with bounded continuous actions mapped to [-1, 1]."""
    if isinstance(space, spaces.Box) and space.is_bounded():
        actions = (2 * actions - space.low - space.high) / np.maximum(space.high - space.low, 1e-8)
    return flatten(space, actions)


def action_features(space: spaces.Space, actions: np.ndarray) -> np.ndarray:
    """``encode_actions`` for a regression. Of very many discrete actions, several share a column."""
    if isinstance(space, spaces.Discrete) and space.n > _MOST_ACTION_COLUMNS:
        groups = (actions - space.start) * _MOST_ACTION_COLUMNS // space.n
        return _one_hot(spaces.Discrete(_MOST_ACTION_COLUMNS), groups)
    return encode_actions(space, actions)

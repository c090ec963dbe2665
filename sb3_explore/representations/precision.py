"""Features that are the same for a state whichever batch it is in.

A GPU rounds the inputs of a convolution to ten bits (TF32) for some sizes of batch and not for others. That can move
a state further than a kernel's bandwidth, so that it no longer counts as a visit to itself.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch as th
from torch.overrides import TorchFunctionMode

_ROUNDING = (th.conv1d, th.conv2d, th.conv3d, th.nn.functional.linear)


class _InDoublePrecision(TorchFunctionMode):
    """Torch's own switches for TF32 are global, and belong to the user."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function not in _ROUNDING or kwargs:
            return function(*args, **kwargs or {})
        return function(*(each.double() if th.is_tensor(each) else each for each in args)).to(args[0].dtype)


@contextmanager
def _exactly() -> Iterator[None]:
    with th.no_grad(), _InDoublePrecision():
        yield


def repeatably(device: th.device) -> Any:
    """A block in which to compute features, without gradients."""
    return _exactly() if device.type == "cuda" else th.no_grad()

"""Pickles that run no code unless they are trusted: they may hold data, and objects of classes that only hold data."""

import io
import pickle
import re
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
import torch as th

from sb3_explore import _checks
from sb3_explore.state.formats.names import MOVED
from sb3_explore.state.snapshots import Stateful

_BUILTINS = "bool bytearray bytes complex dict float frozenset int list range set slice str tuple"
_DATA = {
    "builtins": _BUILTINS,
    "__builtin__": f"{_BUILTINS} long",
    "_codecs": "encode",
    "collections": "Counter OrderedDict defaultdict deque",
    "numpy": "dtype ndarray",
    **{f"numpy.{core}.multiarray": "_reconstruct scalar" for core in ("core", "_core")},
    **{f"numpy.{core}.numeric": "_frombuffer" for core in ("core", "_core")},
}
# What a user's bonus that names nothing in `saved` commonly holds, and what a wrapper's arguments do.
_OBJECTS = {
    "numpy.random._pickle": "__bit_generator_ctor __generator_ctor",
    "numpy.random._pcg64": "PCG64",
    "numpy.random.bit_generator": "SeedSequence __pyx_unpickle_SeedSequence",
    "torch": "Size Tensor device float32 float64",
    "torch._utils": "_rebuild_parameter _rebuild_tensor_v2",
    "stable_baselines3.common.running_mean_std": "RunningMeanStd",
    "stable_baselines3.common.utils": "ConstantSchedule FloatSchedule LinearSchedule",
    "sb3_explore.observations.transitions": "Transitions",
    "sb3_explore.observations.view": "View",
}
_HOLDERS = Stateful, th.nn.Module, th.optim.Optimizer, gym.Space
# It follows a pickle that holds a function's bytecode, which crashes any other version of Python.
_PYTHON = b"Python %d.%d" % sys.version_info[:2]


class DataUnpickler(pickle.Unpickler):
    """Reads builtins and NumPy arrays."""

    def find_class(self, module: str, name: str) -> Any:
        module, name = MOVED.get((module, name), (module, name))
        if not (_checks.TRUSTED.get() or self._allows(module, name)):
            raise _checks.UntrustedError(f"{module}.{name}")
        try:
            return super().find_class(module, name)
        except (AttributeError, ImportError) as error:
            raise _checks.UntrustedError(f"{module}.{name}") from error

    def _allows(self, module: str, name: str) -> bool:
        return name in _DATA.get(module, "").split()


class ObjectUnpickler(DataUnpickler):
    """Also reads bonuses, their parts, networks and optimizers, if the program has imported their classes."""

    def _allows(self, module: str, name: str) -> bool:
        if super()._allows(module, name) or name in _OBJECTS.get(module, "").split():
            return True
        # Torch's other modules, such as those of torch.fx, are programs.
        is_program = module.startswith("torch.") and not module.startswith(("torch.nn.modules.", "torch.optim."))
        return not is_program and issubclass(_checks.loaded_class(module, name) or object, _HOLDERS)


def dumps(value: Any) -> bytes:
    """A pickle. For a reader that may not trust it, classes go by name where they have one, and not by their code."""
    return _stamped(_pickler(value).dumps(value))


def loads(data: bytes) -> Any:
    """What ``dumps`` was given."""
    data = _unstamped(data, "Give it again: to the callback, or to a new wrapper whose load you then call.")
    return ObjectUnpickler(io.BytesIO(data)).load()


def with_tensors(value: Any) -> np.ndarray:
    """The bytes of a pickle whose tensors can be read onto any device."""
    th.save(value, stream := io.BytesIO(), _pickler(value), pickle_protocol=4)
    return np.frombuffer(stream.getvalue(), np.uint8)


def write_attributes(attributes: dict[str, Any]) -> np.ndarray:
    """The bytes of a user's attributes, which may hold tensors and functions."""
    return np.frombuffer(_stamped(with_tensors(attributes).tobytes()), np.uint8)


def read_attributes(data: np.ndarray, built: Callable[[], dict[str, Any]], device: th.device) -> dict[str, Any]:
    """What ``write_attributes`` was given, for an owner with this device. It may keep some on the CPU.

    :param built: Gives the same as the owner has built them. If all were stored on the CPU, this shows which to move.
    """
    fix = "Load the bonus there, name what it has learnt in its class's `saved`, and save it again."
    data = np.frombuffer(_unstamped(data.tobytes(), fix), np.uint8)
    attributes = _read_placed(data, th.device("cpu"), device)
    if device.type != "cpu" and not _has_gpu_tensors(data):
        moved, fresh = _read_placed(data, device, device), built()
        attributes |= {name: value for name, value in moved.items() if _uses_gpu(fresh.get(name))}
    return attributes


def _stamped(data: bytes) -> bytes:
    return data + _PYTHON if b"_make_function" in data else data


def _unstamped(data: bytes, fix: str) -> bytes:
    if (writer := re.search(rb"Python \d+\.\d+\Z", data)) and writer[0] != _PYTHON:
        raise ValueError(f"A saved function runs only on {writer[0].decode()}. {fix}")
    return data.removesuffix(_PYTHON)


def _read_placed(data: np.ndarray, from_cpu: th.device, from_gpu: th.device) -> Any:
    def placed(*stored: Any) -> th.device:
        return from_cpu if th.device(*stored).type == "cpu" else from_gpu

    class Placing(ObjectUnpickler):
        def find_class(self, module: str, name: str) -> Any:
            return placed if (module, name) == ("torch", "device") else super().find_class(module, name)

    return read_tensors(data, lambda storage, location: storage.to(device=placed(location)), Placing)


def _uses_gpu(value: Any) -> bool:
    with _checks.trusting(True):
        return _has_gpu_tensors(with_tensors(value))


def _has_gpu_tensors(data: np.ndarray) -> bool:
    locations: set[str] = set()

    def noted(storage: Any, location: str) -> Any:
        locations.add(location)
        return storage

    read_tensors(data, noted)
    return bool(locations - {"cpu"})


def read_tensors(
    data: np.ndarray, place: str | Callable[..., Any] = "cpu", unpickler: type[ObjectUnpickler] = ObjectUnpickler
) -> Any:
    """What ``with_tensors`` was given. ``place`` is torch's ``map_location``."""
    if not data.tobytes().startswith(b"PK\x03\x04") or b"constants.pkl" in data.tobytes():
        raise ValueError("The saved attributes of the bonus are damaged.")  # torch would read them in other ways
    module = SimpleNamespace(__name__="pickle", Unpickler=unpickler)
    return th.load(io.BytesIO(data.tobytes()), place, module, weights_only=False)


def _pickler(value: Any) -> Any:
    if _checks.TRUSTED.get():
        return cloudpickle
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError):
        return cloudpickle
    return pickle

"""A wrapper's file runs no code, and damage to it is noticed."""

import io
import os
import pickle
import zipfile

import numpy as np
import pytest
import torch as th

from sb3_explore import Bonus, BonusWrapper
from sb3_explore.wrappers import files
from tests.release_runs import Mine, Walk, play


class Payload:
    """Makes a folder when it is unpickled."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def as_array(data):
    return np.frombuffer(data, np.uint8)


def with_tensors(value):
    th.save(value, stream := io.BytesIO())
    return as_array(stream.getvalue())


@pytest.mark.parametrize(
    "planted",
    [
        lambda state, payload: state | {"steps": payload},
        lambda state, payload: state | {"arguments": pickle.dumps({"bonus": payload})},
        lambda state, payload: state | {"arguments": pickle.dumps({"bonus": {"os.mkdir": {"path": payload.path}}})},
        lambda state, payload: state | {"options": state["options"] | {"feature_fn": as_array(pickle.dumps(payload))}},
        lambda state, payload: state | {"bonus": {"pickled": with_tensors({"visits": payload})}},
    ],
)
@pytest.mark.parametrize("is_zipped", [True, False])
def test_a_file_that_would_run_code_is_refused(planted, is_zipped, tmp_path):
    BonusWrapper(Walk(), Mine).save(path := tmp_path / "bonus.pkl")
    state = planted(files.read(path), Payload(tmp_path / "ran"))
    files.write(path, state) if is_zipped else path.write_bytes(pickle.dumps(state))
    with pytest.raises(ValueError, match="loading runs no code"):
        BonusWrapper.load(path, Walk())
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("start", [0, 0.3, 0.6, 0.95])
def test_a_file_with_a_part_overwritten_is_refused_and_nothing_changes(start, tmp_path):
    play(env := BonusWrapper(Walk(), "rnd"), 300)
    env.save(path := tmp_path / "bonus.pkl")
    assert zipfile.is_zipfile(path)
    data = bytearray(path.read_bytes())
    data[int(start * len(data)) : int(start * len(data)) + 4096] = bytes(4096)
    path.write_bytes(data)
    before = env.bonus.novelty([[1, 2]])
    with pytest.raises(ValueError, match="damaged"):
        env.load(path)
    assert env.bonus.novelty([[1, 2]]) == before


class Learning(Bonus):
    """What a user's bonus commonly holds, with none of it declared."""

    def setup(self):
        self.network, self.seen = th.nn.Sequential(th.nn.Linear(2, 4), th.nn.ReLU(), th.nn.Linear(4, 1)), {(0, 0)}
        self.optimizer = th.optim.Adam(self.network.parameters())

    def score(self, batch):
        return self.network(th.tensor(batch.next_observations)).detach().numpy()

    def update(self, batch):
        self.network(th.tensor(batch.next_observations)).sum().backward()
        self.optimizer.step()


def test_a_bonus_of_ones_own_needs_no_trust(tmp_path):
    play(env := BonusWrapper(Walk(), Learning), 30)
    env.save(tmp_path / "bonus")
    assert BonusWrapper.load(tmp_path / "bonus", Walk()).bonus.novelty([[1, 2]]) == env.bonus.novelty([[1, 2]])


class WithNetwork(Bonus):
    def setup(self):
        self.network = th.nn.Linear(2, 1)

    def score(self, batch):
        return np.ones(len(batch))

    def update(self, batch):
        pass

    def state_dict(self):
        return {"network": self.network.state_dict()}

    def load_state_dict(self, state):
        self.network.load_state_dict(state["network"])


def test_a_bonus_whose_own_state_holds_tensors_loads_untrusted(tmp_path, monkeypatch):
    (saved := BonusWrapper(Walk(), WithNetwork)).save(path := tmp_path / "bonus.pkl")
    assert th.equal(BonusWrapper.load(path, Walk()).bonus.network.weight, saved.bonus.network.weight)
    monkeypatch.delitem(globals(), "WithNetwork")
    with pytest.raises(ValueError, match="Define or import it first"):
        BonusWrapper.load(path, Walk(), trusted=True)


def test_bytecode_of_another_python_is_never_run(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr("sb3_explore.state.formats.unpickling._PYTHON", b"Python 3.9")
        play(saved := BonusWrapper(Walk(), "count", feature_fn=lambda states: states.round()), 50)
        saved.save(path := tmp_path / "bonus")
    with pytest.raises(ValueError, match=r"only on Python 3\.9\. Give it again"):
        BonusWrapper.load(path, Walk(), trusted=True)
    (given := BonusWrapper(Walk(), "count", feature_fn=np.round)).load(path)
    assert given.bonus.novelty([[0, 0]]) == saved.bonus.novelty([[0, 0]]) < 1


class WithFunction(Bonus):
    def setup(self):
        self.steps, self.decay = 0, lambda steps: 1 / (1 + steps)

    def score(self, batch):
        return np.full(len(batch), self.decay(self.steps))

    def update(self, batch):
        self.steps += len(batch)


def test_nor_is_bytecode_among_the_attributes_of_a_users_bonus(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr("sb3_explore.state.formats.unpickling._PYTHON", b"Python 3.9")
        play(saved := BonusWrapper(Walk(), WithFunction), 500)
        saved.save(path := tmp_path / "bonus")
        assert BonusWrapper.load(path, Walk(), trusted=True).bonus.steps == saved.bonus.steps > 0
    with pytest.raises(ValueError, match=r"only on Python 3\.9\. Load the bonus there"):
        BonusWrapper.load(path, Walk(), trusted=True)

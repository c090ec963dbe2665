"""Any bonus that counts or compares takes any representation."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.utils import get_device

from sb3_explore.bonuses import E3B, KernelCount
from sb3_explore.representations import Adjacency, InverseDynamics
from sb3_explore.representations.training import adam_step
from tests.toys import BUILT_IN, attached, path, small_settings

STATES = np.random.default_rng(0).normal(size=(65, 2)).cumsum(axis=0).astype(np.float32)
KINDS = {name: (lambda name=name: name) for name in ("raw", "scaled", "random", "inverse_dynamics", "akbx")} | {
    "function": lambda: np.round,
    "module": lambda: th.nn.Sequential(th.nn.Linear(2, 3), th.nn.Dropout()),
    "instance": lambda: InverseDynamics(net_arch=[4], embedding_dim=3),
}


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"sum", "product", "akbx_thesis"}))
def test_every_bonus_learns_and_resumes_with_every_representation(name):
    for make in KINDS.values():
        first, second = (attached(name, representation=make(), **small_settings(name)) for _ in range(2))
        first.update(path(STATES))
        second.load_state_dict(first.state_dict())
        for bonus in (first, second):
            bonus.update(path(STATES[::-1].copy()))
        assert np.isfinite(scores := first.score(path(STATES))).all()
        assert np.array_equal(scores, second.score(path(STATES)))


def test_one_argument_swaps_a_representation_and_it_is_trained():
    for bonus, kind in [
        (KernelCount(representation="inverse_dynamics"), InverseDynamics),
        (E3B(representation="akbx"), Adjacency),
    ]:
        bonus.attach(spaces.Box(0, 1, (2,)), spaces.Discrete(2), seed=0)
        before = bonus.embed(STATES)
        bonus.update(path(STATES))
        assert type(bonus.representation) is kind
        assert not np.array_equal(bonus.embed(STATES), before)


def test_a_count_is_over_the_features():
    bonus = attached("count", representation=lambda batch: batch[:, 0] > 0)
    bonus.update(path(STATES))
    positive = (STATES[1:, 0] > 0).sum()
    np.testing.assert_allclose(bonus.novelty([[5, 5], [-5, 5]]) ** -2 - 1, [positive, 64 - positive])


@pytest.mark.parametrize(("spec", "message"), [("inverse", "Did you mean 'inverse_dynamics'"), (3, "must be a name")])
def test_a_bad_representation_is_named(spec, message):
    with pytest.raises((ValueError, TypeError), match=message):
        KernelCount(representation=spec)


def test_the_quick_step_is_torchs_own_even_where_some_weights_get_no_gradient():
    def trained(step):
        first, second = weights = [th.nn.Parameter(th.arange(3.0, device=get_device())) for _ in range(2)]
        optimizer = th.optim.Adam(weights, 0.1, fused=True)
        for index in range(8):
            optimizer.zero_grad()
            (first.sin().sum() + (second.square().sum() if index % 3 == 2 else 0)).backward()
            step(optimizer)
        return th.cat(weights)

    assert th.equal(trained(adam_step), trained(th.optim.Adam.step))

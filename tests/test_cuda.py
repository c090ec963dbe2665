"""What can go wrong only with a GPU. `make test-cuda` runs these, and the other tests with their networks on it."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env

from sb3_explore import Bonus, BonusCallback, BonusWrapper
from sb3_explore.bonuses import make_bonus
from sb3_explore.integration.checkpoint import carried_state
from tests.release_runs import Walk, play
from tests.search.tasks import learner
from tests.toys import BUILT_IN, RandomEnv, attached, path, small_off_policy, small_settings

pytestmark = pytest.mark.skipif(not th.cuda.is_available(), reason="needs a GPU")

SCENE = spaces.Dict(frame=spaces.Box(0, 255, (36, 40, 1), np.uint8), room=spaces.Discrete(2))
RESUME = """
import stable_baselines3, sb3_explore
from stable_baselines3.common.env_util import make_vec_env
model = stable_baselines3.{algorithm}.load("model", make_vec_env("{env_id}", 4))
model.learn(0, sb3_explore.BonusCallback(), reset_num_timesteps=False).save("opened")
assert model.learn(1024, sb3_explore.BonusCallback(), reset_num_timesteps=False).device.type == "cpu"
"""


@pytest.mark.parametrize(("source", "target"), [("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.parametrize("name", BUILT_IN)
def test_a_bonus_moves_between_devices_and_leaves_the_gpus_random_state_alone(name, source, target, tmp_path):
    def wrapped(device):
        return BonusWrapper(RandomEnv(SCENE), name, 1, small_settings(name), device=device, monitor=False)

    def step(env):
        env.reset(seed=0)
        return [env.step(index % 3)[0] for index in range(40)]

    before = th.cuda.get_rng_state()
    seen = step(first := wrapped(source))
    first.save(tmp_path / "bonus")
    (second := wrapped(target)).load(tmp_path / "bonus")
    batch = {key: np.array([each[key] for each in seen]) for key in SCENE}
    np.testing.assert_allclose(second.bonus.novelty(batch), first.bonus.novelty(batch), 0.05, 1e-3)
    step(second)
    assert second.bonus.device.type == target
    assert th.equal(th.cuda.get_rng_state(), before)


@pytest.mark.parametrize("channels", [1, 4])
@pytest.mark.parametrize("name", ["akbx", "kernel_count"])
def test_a_frame_counts_as_itself_in_a_batch_of_any_size(name, channels):
    rng, space = np.random.default_rng(0), spaces.Box(0, 255, (84, 84, channels), np.uint8)
    frames = rng.integers(255, size=(1, *space.shape), dtype=np.uint8).repeat(20, axis=0)
    for index, frame in enumerate(frames):
        frame[2 * index : 2 * index + 6, 10:16] = 255
    bonus = attached(name, space)
    for _ in range(4):
        bonus.update(path(frames[rng.integers(20, size=513)]))
    alone = np.concatenate([bonus.embed(frame[None]) for frame in frames])
    for batch in (frames, np.tile(frames, (50, 1, 1, 1))):
        assert np.linalg.norm(bonus.embed(batch)[:20] - alone, axis=1).max() < 0.1 * bonus._bandwidth


class OnTheCpu(Bonus):
    """A user's bonus that names nothing in `saved`. Its network ignores `device`."""

    def place(self):
        return "cpu"

    def setup(self):
        self.layer = th.nn.Linear(2, 1).to(self.place())
        self.optimizer = th.optim.Adam(self.layer.parameters())
        self.inner = make_bonus("rnd", small_settings("rnd"))
        self.inner.attach(self.observation_space, self.action_space, 0, self.place())

    def errors(self, batch):
        return self.layer(th.tensor(batch.observations, device=self.place())).square().flatten()

    def score(self, batch):
        return self.errors(batch).detach().cpu().numpy() + self.inner.score(batch)

    def update(self, batch):
        self.optimizer.zero_grad()
        self.errors(batch).mean().backward()
        self.optimizer.step()
        self.inner.update(batch)


class OnTheDevice(OnTheCpu):
    def place(self):
        return self.device


class OnBoth(OnTheCpu):
    def setup(self):
        super().setup()
        self.offset = th.ones(1, device=self.device)

    def score(self, batch):
        return super().score(batch) + (self.offset * th.ones(2, device=self.device)).sum().item()


@pytest.mark.parametrize(("source", "target"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.parametrize("kind", [OnTheCpu, OnTheDevice, OnBoth])
def test_a_users_own_networks_open_where_setup_builds_them(kind, source, target, tmp_path):
    play(first := BonusWrapper(Walk(), kind, device=source), 100)
    first.save(tmp_path / "bonus")
    (second := BonusWrapper(Walk(), kind, device=target)).load(tmp_path / "bonus")
    states = np.float32([[0, 1], [3, -2]])
    np.testing.assert_allclose(second.bonus.novelty(states), first.bonus.novelty(states), 1e-3)
    play(second, 100)
    assert not np.allclose(second.bonus.novelty(states), first.bonus.novelty(states), 1e-3)


@pytest.mark.parametrize(("algorithm", "env_id"), [(PPO, "Pendulum-v1"), (DQN, "CartPole-v1"), (SAC, "Pendulum-v1")])
def test_a_search_resumes_on_a_machine_without_a_gpu(algorithm, env_id, tmp_path):
    env = make_vec_env(env_id, 4)
    model = learner(env, n_envs=4) if algorithm is PPO else small_off_policy(env, algorithm)
    model.learn(6144, BonusCallback()).save(tmp_path / "model")
    assert model.device.type == "cuda"
    script = RESUME.format(algorithm=algorithm.__name__, env_id=env_id)
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True
    )
    before, after = (carried_state(algorithm.load(tmp_path / name)) for name in ("model", "opened"))
    np.testing.assert_equal(after["bonus"], before["bonus"])


@pytest.mark.filterwarnings("error:RNN module weights")
def test_a_recurrent_scout_keeps_its_weights_in_one_block():
    learner(algorithm=RecurrentPPO).learn(2048, callback := BonusCallback(archive=False))
    assert callback._feed.logs()["scout_share"] > 0

"""Seeded runs on public names. `fixtures/release-1` has what the first release gave for them, with its defaults."""

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from sb3_explore import Bonus, BonusCallback, BonusWrapper, VecBonusWrapper
from sb3_explore.bonuses import RND, make_bonus

NAMES = [
    "recipe", "akbx", "akbx_thesis", "rnd", "kernel_count", "count", "episodic_kernel_count", "episodic_count", "ngu",
    "e3b", "noveld", "icm", "re3", "ride", "disagreement", "product", "sum",
]  # fmt: skip
#: A bonus, its settings, and whether the env's observations repeat.
CASES = {name: (name, {}, False) for name in NAMES} | {
    "recipe": ("state_count", {}, False),
    "recipe-exact": ("state_count", {}, True),
    "count-exact": ("count", {}, True),
    "akbx-discrete": ("akbx", {"net_arch": [8], "update_every": 32, "memory_size": 40}, True),
    "kernel_count-scaled": ("kernel_count", {"representation": "scaled", "use_actions": True}, False),
    "kernel_count-raw": ("kernel_count", {"representation": "raw", "memory_size": 40}, False),
    "kernel_count-random": ("kernel_count", {"representation": "random", "net_arch": [8]}, False),
    "product-networks": ("product", {"lifelong": {"rnd": {"net_arch": [8]}}, "episodic": "e3b"}, False),
}


#: The first release's defaults, where today's differ.
FIRST_DEFAULTS = {
    "akbx": {"learning_rate": 1e-3, "merge_repeats": False, "one_sided_error": False},
    "akbx_thesis": {"trajectory_length": 1},
    "rnd": {"net_arch": [64, 64], "embedding_dim": 32, "update_every": 512},
    "kernel_count": {"gradient_steps": 1, "learning_rate": 1e-3, "merge_repeats": False},
    "e3b": {"embedding_dim": 32, "rectify": False, "learning_rate": 1e-3, "update_every": 256, "ridge": 0.1},
    "re3": {"neighbours": 3, "normalize": False},
    "ride": {
        "forward_share": 0.2,
        "squared_loss": True,
        "learning_rate": 1e-3,
        "update_every": 256,
        "embedding_dim": 32,
    },
}
FIRST_DEFAULTS["product-networks"] = {
    "lifelong": {"rnd": FIRST_DEFAULTS["rnd"] | {"net_arch": [8]}},
    "episodic": {"e3b": FIRST_DEFAULTS["e3b"]},
}


class Mine(Bonus):
    """A user's bonus with a network, a table, and a built-in bonus of its own."""

    def setup(self):
        self.visits, self.layer = np.zeros(2), th.nn.Linear(2, 1)
        self.inner = make_bonus("kernel_count", {"net_arch": [8]})
        self.inner.attach(self.observation_space, self.action_space, seed=0)

    def score(self, batch):
        bias = self.layer.bias.item()
        return bias + (1 + self.visits[batch.actions]) ** -0.5 + self.inner.score(batch)

    def update(self, batch):
        np.add.at(self.visits, batch.actions, 1)
        if len(batch) and self.visits.sum() % 16 == 0:
            self.inner.update(batch)


class CountingRND(RND):
    """A user's subclass of a built-in bonus, with state of its own."""

    def setup(self):
        super().setup()
        self.updates = 0

    def update(self, batch):
        super().update(batch)
        self.updates += 1

    def score(self, batch):
        return super().score(batch) + self.updates


STORED = CASES | {"mine": (Mine, {}, False), "subclass": (CountingRND, {"net_arch": [8]}, False)}
ATTACHMENTS = ["wrapper", "vec_wrapper", "on_policy", "off_policy"]


class Walk(gym.Env):
    """A walk that ignores the actions, so that rounding in a policy cannot change what a bonus sees."""

    action_space = spaces.Discrete(2)

    def __init__(self, repeats=False):
        self.repeats = repeats
        self.observation_space = spaces.Discrete(41) if repeats else spaces.Box(-99, 99, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = np.zeros(2), 0
        return self.observe(), {}

    def step(self, action):
        self.place, self.time = self.place + self.np_random.normal(size=2), self.time + 1
        return self.observe(), float(self.place[1] > 3), self.place[0] > 5, self.time == 25, {}

    def observe(self):
        return int(np.clip(self.place[0] + 20, 0, 40)) if self.repeats else self.place.astype(np.float32)


class Earned(BaseCallback):
    """The rewards of the first rollouts, or of replay samples. The learner takes no gradient step."""

    def _on_training_start(self):
        self.rewards = []
        self.model.train = lambda **_: self.rewards.append(self.read().ravel().copy())

    def read(self):
        if isinstance(self.model, PPO):
            return self.model.rollout_buffer.rewards
        return self.model.replay_buffer.sample(16).rewards.numpy(force=True)

    def _on_step(self):
        return True


def learner(name, repeats=False):
    env, shared = make_vec_env(lambda: Walk(repeats), 2), {"seed": 0, "device": "cpu"}
    if name == "ppo":
        return PPO("MlpPolicy", env, n_steps=16, batch_size=32, policy_kwargs={"net_arch": []}, **shared)
    return DQN("MlpPolicy", env, train_freq=16, buffer_size=200, policy_kwargs={"net_arch": []}, **shared)


def wrapper(case):
    name, settings, repeats = STORED[case]
    return BonusWrapper(Walk(repeats), name, bonus_kwargs=settings)


def play(env, steps, seed=0):
    env.reset(seed=seed)
    rewards = []
    for step in range(steps):
        _, reward, terminated, truncated, _ = env.step(step % 2)
        rewards.append(reward)
        if terminated or truncated:
            env.reset()
    return np.array(rewards)


def trace(case, attachment, weight=0.5):
    """The rewards that a learner gets from a bonus with a stated weight, which fades."""
    name, settings, repeats = CASES[case]
    settings = FIRST_DEFAULTS.get(name, {}) | settings | (FIRST_DEFAULTS[case] if case == "product-networks" else {})
    steps = 64 if name == "akbx_thesis" else 320
    arguments = {"bonus": name, "weight": weight, "bonus_kwargs": settings, "total_timesteps": 400}
    if attachment == "wrapper":
        return play(BonusWrapper(Walk(repeats), **arguments), steps)
    if attachment == "vec_wrapper":
        env = VecBonusWrapper(make_vec_env(lambda: Walk(repeats), 4), **arguments)
        env.seed(0)
        env.reset()
        return np.ravel([env.step(np.arange(4) % 2)[1] for _ in range(steps // 4)])
    model, earned = learner("ppo" if attachment == "on_policy" else "dqn", repeats), Earned()
    model.learning_starts = 0
    model.learn(steps, [BonusCallback(**arguments), earned])
    return np.concatenate(earned.rewards)


def resumed(folder, name, **options):
    """The rewards that follow when a model saved with `BonusCallback()` goes on with `BonusCallback()`."""
    model = {"ppo": PPO, "dqn": DQN}[name].load(folder / f"{name}-recipe.zip", make_vec_env(Walk, 2), device="cpu")
    if name == "dqn":
        model.load_replay_buffer(folder / "dqn-recipe-buffer.pkl")
    model.learn(256, [BonusCallback(**options), earned := Earned()], reset_num_timesteps=False)
    return np.concatenate(earned.rewards)

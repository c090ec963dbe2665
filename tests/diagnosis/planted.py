"""Envs with one planted trouble each, and the finding that each must give."""

import io

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

MOVES = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])


class Room(gym.Env):
    """A point on a square grid, which starts in the middle. The options plant the troubles."""

    action_space = spaces.Discrete(4)

    def __init__(self, extra=None, reward=None, traps=(), goal=None, horizon=50, size=15, slip=0.0):
        self.extra, self.reward, self.traps, self.goal = extra, reward, traps, goal
        self.horizon, self.size, self.slip = horizon, size, slip
        self.observation_space = spaces.Box(-np.inf, np.inf, (2 + (extra is not None),))
        self.total, self.memory = 0, 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.time, self.action = np.full(2, self.size // 2, float), 0, 0
        return self.observe(), {}

    def step(self, action):
        self.time, self.total, self.action = self.time + 1, self.total + 1, action
        move = MOVES[action] + (self.slip * self.np_random.normal(size=2) if self.slip else 0)
        self.position = np.minimum(np.maximum(self.position + move, 0), self.size - 1)
        cell = tuple(self.position.round().tolist())
        trapped, arrived = cell in self.traps, cell == self.goal
        reward = (self.reward(self) if self.reward else 0.0) + arrived - trapped
        return self.observe(), reward, trapped or arrived, self.time >= self.horizon, {}

    def observe(self):
        return np.float32([*self.position, *([self.extra(self)] if self.extra else [])])


class Screen(gym.ObservationWrapper):
    """The room as a picture, in which the agent is a white square and the slice ``noisy`` shows noise."""

    def __init__(self, env, channels=1, noisy=np.s_[:0]):
        super().__init__(env)
        self.noisy = noisy
        side = 3 * env.unwrapped.size
        self.observation_space = spaces.Box(0, 255, (side, side, channels), np.uint8)

    def observation(self, observation):
        image, (row, column) = np.zeros(self.observation_space.shape, np.uint8), 3 * observation[:2].astype(int)
        image[row : row + 3, column : column + 3] = 255
        image[self.noisy] = self.np_random.integers(256, size=image[self.noisy].shape)
        return image


def images_in(folder):
    """The last picture under each tag in TensorBoard's files."""
    events = EventAccumulator(str(folder)).Reload()
    files = {tag: events.Images(tag)[-1].encoded_image_string for tag in events.Tags()["images"]}
    return {tag: np.asarray(Image.open(io.BytesIO(file))) for tag, file in files.items()}


def keyed(env, key="extra"):
    """The third coordinate under a key of its own."""
    space = spaces.Dict({"position": spaces.Box(-np.inf, np.inf, (2,)), key: spaces.Box(-np.inf, np.inf, (1,))})
    return gym.wrappers.TransformObservation(env, lambda obs: {"position": obs[:2], key: obs[2:]}, space)


def declared(env, space, function=lambda obs: obs):
    return gym.wrappers.TransformObservation(env, function, space)


def drift(env):
    env.memory = 0.98 * env.memory + env.np_random.normal()
    return env.memory


def with_extra(name, function):
    """A Gymnasium env with one more coordinate, a function of a generator and the step in the episode."""
    env, rng = gym.make(name), np.random.default_rng(0)
    space = spaces.Box(-np.inf, np.inf, (env.observation_space.shape[0] + 1,))
    return declared(env, space, lambda obs: np.float32([*obs, function(rng, env.get_wrapper_attr("_elapsed_steps"))]))


def rarely(value, usual):
    return lambda env: value if env.total % 1500 == 700 else usual(env)


def row(env):
    return env.position[0] / 2


#: name: (the env's factory, the kind, the coordinate)
TROUBLES = {
    "nothing": (Room, "no_reward", None),
    "nothing_but_costs": (lambda: Room(reward=lambda env: -0.01 * env.action), "no_reward", None),
    "distance": (lambda: Room(reward=lambda env: -np.abs(env.position).sum()), "dense_reward", None),
    "flat_cost": (lambda: Room(reward=lambda env: -0.1), "step_cost", None),
    "cost_and_goal": (lambda: Room(reward=lambda env: -0.1, goal=(3, 5)), "step_cost", None),
    "action_cost": (lambda: gym.make("MountainCarContinuous-v0"), "step_cost", None),
    "traps": (lambda: Room(traps=[(5, 5), (9, 8)]), "penalty", None),
    "fines": (lambda: Room(reward=lambda env: -1 - 20 * (env.position[0] == 4)), "penalty", None),
    "swamp": (lambda: Room(reward=lambda env: -0.5 * (env.position[0] > 7)), "penalty", None),
    "time_left": (lambda: Room(lambda env: 1 - env.time / 50, goal=(5, 5)), "clock", "obs[2]"),
    "phase": (lambda: Room(lambda env: np.sin(env.time / 5), slip=0.1), "clock", "obs[2]"),
    "lifetime": (lambda: Room(lambda env: env.total), "clock", "obs[2]"),
    "time_of_day": (lambda: Room(lambda env: env.total + 0.8 * env.np_random.random()), "clock", "obs[2]"),
    "weekday": (lambda: Room(lambda env: env.total % 7), "clock", "obs[2]"),
    "keyed_clock": (lambda: keyed(Room(lambda env: env.time)), "clock", "obs['extra'][0]"),
    "pole_clock": (lambda: with_extra("CartPole-v1", lambda rng, time: time / 500), "clock", "obs[4]"),
    "gaussian": (lambda: Room(lambda env: 5 + 1e-3 * env.np_random.normal()), "noise", "obs[2]"),
    "dice": (lambda: Room(lambda env: env.np_random.integers(6)), "noise", "obs[2]"),
    "drift": (lambda: Room(drift, slip=0.1), "noise", "obs[2]"),
    "pendulum_noise": (lambda: with_extra("Pendulum-v1", lambda rng, time: rng.random()), "noise", "obs[3]"),
    "television": (lambda: Screen(Room(), noisy=np.s_[3:9, 6:18]), "noise", "obs[3:9, 6:18, 0:1]"),
    "spike": (lambda: Room(rarely(999, row), slip=0.1), "outlier", "obs[2]"),
    "sentinel": (lambda: Room(lambda env: -1e6 if env.np_random.random() < 0.01 else row(env)), "outlier", "obs[2]"),
    "bounds": (lambda: declared(Room(), spaces.Box(0, np.float32([14, 9]))), "space_mismatch", "obs[1]"),
    "dtype": (
        lambda: declared(Room(), spaces.Box(0, 14, (2,)), lambda obs: obs.astype(float)),
        "space_mismatch",
        "obs",
    ),
    "shape": (lambda: declared(Room(), spaces.Box(0, 14, (3,))), "space_mismatch", "obs"),
    "nan": (lambda: Room(rarely(np.nan, row)), "space_mismatch", "obs[2]"),
    "state": (lambda: declared(Room(), spaces.Discrete(9), lambda obs: int(obs[0])), "space_mismatch", "obs"),
}

"""What the figures of chapter 5 share: random walks on nine rooms, and maps of it."""

from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from sb3_explore.bonuses import Transitions, make_bonus
from sb3_explore.envs.nine_rooms import NineRooms

ENV_ID = "Explore/NineRooms-v0"


def akbx_on_random_walks(episodes: int, random_start: bool, seed: int, **settings: Any) -> tuple[Any, np.ndarray]:
    """The thesis's AKBX, which holds the transitions of a random policy and has not trained yet, and their states."""
    env = gym.make(ENV_ID, random_start=random_start)
    horizon = env.get_wrapper_attr("horizon")
    actions = np.random.default_rng([seed, 1]).integers(4, size=(episodes, horizon))
    env.reset(seed=seed)
    states = np.array([[env.reset()[0], *(env.step(action)[0] for action in episode)] for episode in actions])
    never = np.zeros(actions.size, dtype=bool)
    # With one gradient step due only after more transitions than there are, `update` stores and does not train.
    bonus = make_bonus("akbx_thesis", {"update_every": actions.size + 1, "gradient_steps": 1, **settings})
    bonus.attach(env.observation_space, env.action_space, seed)
    bonus.update(Transitions(states[:, :-1].ravel(), actions.ravel(), states[:, 1:].ravel(), never, never))
    return bonus, states[:, 1:].ravel()


def draw_map(axes: Axes, values: ArrayLike, room_size: int = 5) -> None:
    """Colour each state by its value, from blue to magenta as the thesis does. Walls are grey and NaN is white."""
    grid = NineRooms(room_size).grid
    axes.imshow(grid < 0, cmap="Greys", vmin=0, vmax=1.5)
    axes.imshow(np.where(grid < 0, np.nan, np.asarray(values, dtype=float)[grid]), cmap="cool")
    axes.set(xticks=[], yticks=[])


def log_visits(counts: ArrayLike) -> np.ndarray:
    """The logarithm of each count, and NaN for a state that was not visited."""
    return np.log(np.where(np.asarray(counts) > 0, counts, np.nan))

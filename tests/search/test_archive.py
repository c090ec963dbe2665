"""The graph of cells, and the archive's play without any learner."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from misleading_envs import Bay, Maze
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_explore.observations.recorder import Recorder
from sb3_explore.observations.view import View
from sb3_explore.search.archive import Archive
from sb3_explore.search.graph import END, Graph
from sb3_explore.search.grid import Grid
from tests.toys import path


def add(graph, cells, actions, successors, rewards):
    cells, moves, successors = (np.array(each, np.uint64) for each in (cells, actions, successors))
    graph.add(cells, moves, successors, np.array(actions, float)[:, None], np.array(rewards, float))


def test_the_best_moves_on_slippery_ice_are_those_of_plain_value_iteration():
    outcomes, graph, values = gym.make("FrozenLake-v1").unwrapped.P, Graph(1), np.zeros(16)
    for state, action in np.ndindex(16, 4):
        for _, successor, reward, ends in outcomes[state][action]:
            add(graph, [1 + state], [action], [END if ends else 1 + successor], [reward])
    for _ in range(2000):
        q = [
            [sum(p * (r + 0.99 * values[s]) for p, s, r, _ in each) for each in outcomes[x].values()] for x in range(16)
        ]
        values = np.max(q, axis=1)
    model = graph.model()
    chosen = model.actions[model.best_moves(0.99)[1:], 0].astype(int)
    assert values[0] == pytest.approx(0.542, abs=1e-3)
    np.testing.assert_allclose(np.array(q)[np.arange(16), chosen], values, atol=1e-6)


def test_a_route_stops_at_the_prize_that_is_worth_most_from_where_it_starts():
    add(graph := Graph(1), [1, 2, 3, 2, 3, 4], [1, 1, 1, 0, 0, 0], [2, 3, 4, 1, 2, 3], np.zeros(6))
    model = graph.model()
    routes = model.moves_towards(np.array([[0, 1.0, 0, 0, 1.5], [0, 1.0, 0, 0, 9.0], [0, 1.0, 0, 0, 0]]), 0.5)[:, 1:]
    actions = [[None if move < 0 else model.actions[move, 0] for move in moves] for moves in routes]
    assert actions == [[None, 0, 1, None], [1, 1, 1, None], [None, 0, 0, 0]]


def test_a_full_graph_drops_the_edges_that_were_walked_longest_ago():
    graph, cells = Graph(1), np.arange(2, 50_002)
    for batch in range(4):
        add(graph, [1], [0], [2], [batch])
        add(graph, cells + 50_000 * batch, 0 * cells, cells, 0 * cells)
    state, model = graph.state_dict(), graph.model()
    assert 3.9 * 2**20 < sum(array.nbytes for array in state.values()) <= 4 * 2**20
    assert model.rewards[0] == 1.5
    assert np.diff(model.first_move)[model.find(np.array([60_000, 200_001], np.uint64))].tolist() == [0, 1]


def test_cells_leave_out_a_clock_and_keep_a_goal_that_differs_between_episodes():
    rng, times = np.random.default_rng(0), np.arange(2049) % 32
    actions, goals = rng.integers(2, size=2048), rng.integers(1, 5, 65).repeat(32)[:2049]
    states = np.float32(np.column_stack([np.append(0, 2 * actions - 1).cumsum() % 8, 1 - times / 32, goals]))
    steps = path(states, actions)[np.flatnonzero(times[1:])]
    grid = Grid(spaces.Box(-9, 9, (3,)), spaces.Discrete(2), rng)
    grid.observe(steps, is_search=True)
    assert grid.refit()
    same, later, other_goal, elsewhere = grid(np.float32([[1, 0.5, 2], [1, 0.25, 2], [1, 0.5, 3], [2, 0.5, 2]]))
    assert same == later
    assert len({same, other_goal, elsewhere}) == 3


@pytest.mark.parametrize(
    ("make", "rollouts", "least"),
    [
        (lambda: Maze(coin=0.1, slip=0.2), 6, 0.9),
        (lambda: Maze("cup", random_starts=True, progress=0.05), 6, 0.95),
        (Bay, 16, 0.1),  # in coarse cells a plan is rough, but random play never gets there
    ],
)
def test_the_archive_alone_finds_the_goal_and_shows_the_way(make, rollouts, least):
    env = DummyVecEnv([lambda: gym.wrappers.TimeLimit(make(), 120)] * 8)
    env.seed(0)
    archive = Archive(env.observation_space, env.action_space, np.random.default_rng(0))
    recorder, dones, successes = Recorder(View(env.observation_space), env.action_space, env.reset()), np.ones(8), []
    archive.start_episodes(8)
    for showing in [0.25] * rollouts + [1.0]:
        archive.plan(0.99)
        rewards, successes = [], []
        for _ in range(256):
            actions = archive.act(recorder.observations, dones, None, showing).reshape(8, *env.action_space.shape)
            observations, reward, dones, infos = env.step(actions := actions.astype(env.action_space.dtype))
            recorder.add(actions, observations, dones, infos)
            rewards.append(reward)
            successes += [infos[each]["is_success"] for each in np.flatnonzero(dones & archive.shows)]
        archive.note_batch(recorder.take(), is_own=True)
        archive.learn(np.concatenate(rewards))
    assert np.mean(successes) > least

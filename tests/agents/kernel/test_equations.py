"""The agents against plain transcriptions of chapter 4, computed from the whole history."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_explore import AdaptiveQL, KernelUCBVI, KeRNS, RSKernelUCBVI, RSKeRNS
from sb3_explore.agents.kernel import RestartBaseline

H, A, SIGMA, BETA = 4, 3, 0.15, 0.05
SETTINGS = {"bandwidth": SIGMA, "regularization": BETA, "min_weight": 0, "plan_interval": 1, "reward_range": (0, 1)}
QUERIES = np.random.default_rng(0).random((6, 2))


class Drift(gym.Env):
    """A noisy point in the unit square, which keeps its history as (episode, stage, s, a, r, s', terminated)."""

    observation_space = gym.spaces.Box(0, 1, (2,), np.float64)
    action_space = gym.spaces.Discrete(A)

    def __init__(self, ends=False, shift=0.0, factor=1.0):
        self.horizon, self.ends, self.shift, self.factor = H, ends, shift, factor
        self.history, self.episode = [], -1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.stage = self.np_random.random(2), 0
        return self.state, {}

    def step(self, action):
        self.episode += self.stage == 0
        following = np.clip(self.state + 0.15 * (action - 1) + self.np_random.normal(0, 0.1, 2), 0, 1)
        reward = self.shift + self.factor * self.state[0] * self.np_random.random()
        ended = bool(self.ends and following[1] > 0.8)
        self.history.append((self.episode, self.stage, self.state, action, reward, following, ended))
        self.state, self.stage = following, self.stage + 1
        return following, reward, ended, self.stage == H, {}


def trained(agent_class, episodes=12, env=None, **settings):
    """An agent that has planned on exactly ``episodes`` episodes, and those episodes."""
    env = env or Drift()
    agent = agent_class("KernelPolicy", env, seed=0, **SETTINGS | settings)
    while env.episode < episodes:
        agent.learn(1, reset_num_timesteps=False)
    return agent, [step for step in env.history if step[0] < episodes]


def gaussian(x, y):
    return np.exp(-np.sum((x - y) ** 2) / (2 * SIGMA**2))


def simplified(count, stage):
    return 1 / np.sqrt(count) + (H - stage) / count


def mild(count, stage):
    return 0.05 / np.sqrt(count) + BETA * (H - stage) / count


def kappas(count, stage):
    return 0.02 * H / np.sqrt(count) + 0.3 * BETA * H / count + 0.01


def estimate(data, point, action, stage, value, bonus, in_time=lambda episode: 1.0, low=0.0):
    """Algorithm 4.2, line 6, in units where rewards run from 0 to 1."""
    data = [step for step in data if step[3] == action]
    weights = np.array([in_time(step[0]) * gaussian(point, step[2]) for step in data])
    targets = [step[4] - low + (-low * (H - stage - 1) if step[6] else value(step[5])) for step in data]
    count = BETA + weights.sum()
    return weights @ targets / count + bonus(count, stage)


def backward_induction(history, bonus, stage_dependent=False, lipschitz=None, project=None, anchors=None, **terms):
    """Q at each stage, as a function of the state."""
    q_functions, values = [], {}
    for stage in reversed(range(H)):
        data = [step for step in history if step[1] == stage or not stage_dependent]

        def tilde(point, action, data=data, stage=stage, values=values):
            return estimate(data, point, action, stage, lambda end: values.get(tuple(end), 0), bonus, **terms)

        def direct(point, tilde=tilde, stage=stage):
            return np.array([tilde(project(point, stage) if project else point, action) for action in range(A)])

        pairs = (anchors(stage) if anchors else [step[2:4] for step in data]) if lipschitz else []
        table = [(x, a, tilde(x, a)) for x, a in pairs]

        def interpolated(point, table=table):
            bounds = [[q + lipschitz * np.linalg.norm(point - x) for x, a, q in table if a == b] for b in range(A)]
            return np.array([min(row, default=np.inf) for row in bounds])

        q_functions.insert(0, interpolated if lipschitz else direct)
        arrivals = {tuple(step[5]) for step in history if step[1] == stage - 1 or not stage_dependent}
        values = {y: min(H - stage, q_functions[0](np.array(y)).max()) for y in arrivals}
    return q_functions


def assert_q_values(agent, q_functions, deterministic=False, low=0.0):
    for stage, q_function in enumerate(q_functions):
        expected = [q_function(point) + low * (H - stage) for point in QUERIES]
        np.testing.assert_allclose(agent.q_values(QUERIES, stage, deterministic), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("stage_dependent", [False, True])
@pytest.mark.parametrize("lipschitz", [None, 0.7])
@pytest.mark.parametrize("name, bonus", [("simplified", simplified), ("mild", mild), ((0.02, 0.3, 0.01), kappas)])
def test_kernel_ucbvi_is_algorithm_4_2(stage_dependent, lipschitz, name, bonus):
    agent, history = trained(KernelUCBVI, bonus=name, lipschitz=lipschitz, stage_dependent=stage_dependent)
    assert_q_values(agent, backward_induction(history, bonus, stage_dependent, lipschitz))


def test_nothing_is_earned_or_paid_after_termination():
    agent, history = trained(KernelUCBVI, env=Drift(ends=True, shift=-1.0), reward_range=(-1, 0))
    assert any(step[6] for step in history)
    assert_q_values(agent, backward_induction(history, mild, low=-1.0), low=-1.0)


@pytest.mark.parametrize("stage_dependent", [False, True])
def test_several_envs_feed_one_model(stage_dependent):
    envs = [Drift(ends=True) for _ in range(3)]
    vector = DummyVecEnv([lambda env=env: env for env in envs])
    agent = KernelUCBVI("KernelPolicy", vector, seed=0, stage_dependent=stage_dependent, **SETTINGS).learn(54)
    history = [step for env in envs for step in env.history]
    assert any(step[6] for step in history)
    assert_q_values(agent, backward_induction(history, lambda count, stage: 0, stage_dependent), deterministic=True)


def test_the_recommended_policy_has_no_bonus_and_knows_the_latest_step():
    env = Drift()
    agent, _ = trained(KernelUCBVI, env=env, lipschitz=1.0)
    assert_q_values(agent, backward_induction(env.history, lambda count, stage: 0), deterministic=True)


@pytest.mark.parametrize("stage_dependent", [False, True])
@pytest.mark.parametrize("episodes", [9, 12])
@pytest.mark.parametrize(
    "setting, in_time", [({"forgetting": 0.8}, lambda age: 0.8**age), ({"window": 5}, lambda age: float(age < 5))]
)
def test_kerns_is_equation_4_7(stage_dependent, episodes, setting, in_time):
    agent, history = trained(KeRNS, episodes, stage_dependent=stage_dependent, **setting)
    expected = backward_induction(history, mild, stage_dependent, in_time=lambda i: in_time(episodes - i - 1))
    assert_q_values(agent, expected)


@pytest.mark.parametrize(
    "forgetful, setting, stationary",
    [
        (KeRNS, {"forgetting": 1}, KernelUCBVI),
        (KeRNS, {"window": 99}, KernelUCBVI),
        (RSKeRNS, {"forgetting": 1}, RSKernelUCBVI),
    ],
)
def test_without_forgetting_kerns_is_kernel_ucbvi(forgetful, setting, stationary):
    (first, one), (second, other) = trained(forgetful, 30, **setting), trained(stationary, 30)
    assert [step[3] for step in one] == [step[3] for step in other]
    np.testing.assert_array_equal(first.q_values(QUERIES), second.q_values(QUERIES))


def projected(history, radius, stage_dependent):
    """Algorithm 4.4: the history on its representatives, and each stage's representatives."""
    sets = [[] for _ in range(H + 1)] if stage_dependent else [[]] * (H + 1)

    def nearest(point, stage):
        return min(sets[stage], key=lambda other: np.linalg.norm(point - other))

    def admit(point, stage):
        if all(np.linalg.norm(point - other) > radius for other in sets[stage]):
            sets[stage].append(point)
        return nearest(point, stage)

    steps = [(t, h, admit(s, h), a, r, admit(y, h + 1), ended) for t, h, s, a, r, y, ended in history]
    return steps, sets, nearest


@pytest.mark.parametrize("stage_dependent", [False, True])
@pytest.mark.parametrize("lipschitz", [None, 0.7])
@pytest.mark.parametrize("forgetting", [1.0, 0.9])
def test_online_updates_equal_definition_c_16(stage_dependent, lipschitz, forgetting):
    settings = {"radius": 0.2, "forgetting": forgetting, "stage_dependent": stage_dependent, "lipschitz": lipschitz}
    agent, history = trained(RSKeRNS, 25, **settings)
    steps, sets, nearest = projected(history, 0.2, stage_dependent)
    expected = backward_induction(
        steps,
        mild,
        stage_dependent,
        lipschitz,
        nearest,
        anchors=lambda stage: [(x, action) for x in sets[stage] for action in range(A)],
        in_time=lambda i: forgetting ** (24 - i),
    )
    assert_q_values(agent, expected)


@pytest.mark.parametrize(
    "region", [lambda point: point[0] > 0.5, lambda point: np.array([True, False, point[1] > 0.5])]
)
def test_only_the_data_of_the_region_is_forgotten(region):
    agent, history = trained(KeRNS, forgetting=0.5, forgetting_region=region, bonus="mild")
    # Each step gets its weight in the place of its episode.
    fades = [np.broadcast_to(region(step[2]), A)[step[3]] for step in history]
    weighted = [(0.5 ** (11 - step[0]) if fade else 1, *step[1:]) for step, fade in zip(history, fades, strict=True)]
    assert any(fades) and not all(fades)
    assert_q_values(agent, backward_induction(weighted, mild, in_time=lambda weight: weight))


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"forgetting_region": lambda point: 0.3}, "True or False"),
        ({"forgetting_region": 3}, "must be a function"),
        ({"forgetting_region": bool, "window": 5}, "everywhere"),
    ],
)
def test_a_bad_region(settings, message):
    with pytest.raises(ValueError, match=message):
        trained(KeRNS, 2, **settings)


def test_each_of_the_bandits_memories_holds_the_counts_of_definition_c_17():
    env, factors = Drift(), [0.5, 0.9, 1.0]
    agent = RSKeRNS("KernelPolicy", env, seed=0, radius=0.2, forgetting=factors, block_length=3, **SETTINGS).learn(
        40 * H
    )
    steps, (states, *_), _ = projected(env.history, 0.2, False)
    np.testing.assert_array_equal(agent.representatives, states)
    index, layer = {tuple(state): i for i, state in enumerate(states)}, agent._model.layers[0]
    for memory, factor in enumerate(factors):
        moves, rewards = np.zeros((len(states), A, len(states))), np.zeros((len(states), A))
        for episode, _, state, action, reward, following, _ in steps:
            moves[index[tuple(state)], action, index[tuple(following)]] += factor ** (39 - episode)
            rewards[index[tuple(state)], action] += factor ** (39 - episode) * reward
        stored = np.zeros_like(moves)
        for state, action in np.ndindex(rewards.shape):
            np.add.at(stored[state, action], layer.successors[state, action], layer.moves[memory, state, action])
        np.testing.assert_allclose(stored, moves)
        np.testing.assert_allclose(layer.totals[memory, : layer.n, :, :2], np.stack([moves.sum(2), rewards], axis=2))


def test_a_restart_clears_rewards_and_bonus_counts_but_keeps_transitions():
    agent, history = trained(RestartBaseline, 14, radius=0.2, restart_every=10)
    steps, (states, *_), _ = projected(history, 0.2, False)
    values = dict.fromkeys(map(tuple, states), 0.0)
    for stage in reversed(range(H)):
        q_values = np.zeros((len(states), A))
        for i, action in np.ndindex(q_values.shape):
            rows = [
                (gaussian(states[i], s), t >= 10, r, values[tuple(y)]) for t, _, s, a, r, y, _ in steps if a == action
            ]
            weights, recent, rewards, onward = np.array(rows).T
            count = BETA + weights @ recent
            q_values[i, action] = (weights * recent) @ rewards / count + mild(count, stage)
            q_values[i, action] += weights @ onward / (BETA + weights.sum())
        values = dict(zip(values, np.minimum(q_values.max(axis=1), H - stage), strict=True))
        np.testing.assert_allclose(agent.q_values(states, stage, deterministic=False), q_values)


@pytest.mark.parametrize(
    "agent_class, settings", [(KernelUCBVI, {"lipschitz": 0.7}), (RSKernelUCBVI, {"radius": 0.2, "lipschitz": None})]
)
def test_real_time_planning_is_algorithm_4_3(agent_class, settings):
    agent, history = trained(agent_class, 40, real_time=True, stage_dependent=True, bonus="mild", **settings)
    lipschitz, nearest = settings["lipschitz"], None
    if "radius" in settings:
        history, sets, nearest = projected(history, 0.2, True)
    backups = [[] for _ in range(H + 1)]

    def value(stage, point):
        gaps = [(v, np.linalg.norm(point - x)) for x, v in backups[stage]]
        return min([H - stage, *(v + (lipschitz or 0) * gap for v, gap in gaps if lipschitz or gap == 0)])

    def tilde(point, stage, episode):
        data = [step for step in history if step[1] == stage and step[0] < episode]
        return [estimate(data, point, a, stage, lambda y: value(stage + 1, y), mild) for a in range(A)]

    for episode, stage, point, action, *_ in history:
        q_values = tilde(point, stage, episode)
        assert q_values[action] == pytest.approx(max(q_values))
        backups[stage].append((point, max(q_values)))
    for stage in (1, 2):
        points = sets[stage] if nearest else QUERIES
        expected = [tilde(point, stage, 40) for point in points]
        np.testing.assert_allclose(agent.q_values(points, stage, deterministic=False), expected)
        assert min(value(stage + 1, x) for x, _ in backups[stage + 1]) < H - stage - 1.2


@pytest.mark.parametrize("agent_class", [KernelUCBVI, RSKernelUCBVI])
def test_a_vanishing_bandwidth_gives_the_tabular_estimates(agent_class):
    steps = []

    class Recorded(gym.Wrapper):
        def step(self, action):
            state, outcome = self.unwrapped.s, super().step(action)
            steps.append((state, action, *outcome[:3]))
            return outcome

    env = Recorded(gym.make("FrozenLake-v1", max_episode_steps=30))
    agent = agent_class("KernelPolicy", env, seed=0, bandwidth=1e-9, regularization=1e-12).learn(6000)
    visits, rewards, moves = np.zeros((16, 4)), np.zeros((16, 4)), np.zeros((16, 4, 16))
    for state, action, following, reward, ended in steps:
        visits[state, action] += 1
        rewards[state, action] += reward
        moves[state, action, following] += not ended
    values, seen = np.zeros(16), np.flatnonzero(visits.any(axis=1))
    for _ in range(30):
        q_values = (rewards + moves @ values) / np.maximum(visits, 1)
        values = q_values.max(axis=1)
    assert values[0] > 0.1
    np.testing.assert_allclose(agent.q_values(seen), q_values[seen], atol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"real_time": True}, {"lipschitz": 1.0}])
def test_shifting_and_scaling_the_rewards_only_changes_the_units(settings):
    plain, _ = trained(RSKernelUCBVI, 30, radius=0.2, **settings)
    scaled = {key: 8 * value if key == "lipschitz" else value for key, value in settings.items()}
    other, _ = trained(RSKernelUCBVI, 30, Drift(shift=16, factor=8), radius=0.2, reward_range=(16, 24), **scaled)
    np.testing.assert_allclose(other.q_values(QUERIES, 0, False), 16 * H + 8 * plain.q_values(QUERIES, 0, False))


def test_adaptive_ql_is_optimistic_q_learning_on_boxes_that_split():
    env = Drift(ends=True)
    agent = AdaptiveQL("KernelPolicy", env, seed=0, bonus="simplified", bonus_scale=0.1, reward_range=(0, 1)).learn(
        1500
    )
    # Each leaf is (corner, side): [Q, visits].
    trees = {(h, a): {((0.0, 0.0), 1.0): [H - h, 0]} for h in range(H) for a in range(A)}

    def leaf(stage, action, point):
        point = np.minimum(point, 1 - 1e-12)
        return next(box for box in trees[stage, action] if all(0 <= x < box[1] for x in point - box[0]))

    def q_values(stage, point):
        return [trees[stage, action][leaf(stage, action, point)][0] for action in range(A)]

    for _, stage, point, action, reward, following, ended in env.history:
        assert q_values(stage, point)[action] == pytest.approx(max(q_values(stage, point)))
        tree, box = trees[stage, action], leaf(stage, action, point)
        q, n = tree[box][0], tree[box][1] + 1
        onward = 0 if ended or stage == H - 1 else min(H - stage - 1, max(q_values(stage + 1, following)))
        bonus = min(0.1 / np.sqrt(n) + (H - stage) / n, H - stage)
        tree[box] = [q + (H + 1) / (H + n) * (reward + onward + bonus - q), n]
        if n >= box[1] ** -2:
            (x, y), half, inherited = box[0], box[1] / 2, tree.pop(box)
            tree |= {((x + i * half, y + j * half), half): inherited for i in (0, 1) for j in (0, 1)}
    assert min(side for tree in trees.values() for _, side in tree) <= 1 / 8
    expected = [[np.argmax(q_values(stage, point)) for point in QUERIES] for stage in range(H)]
    np.testing.assert_array_equal(agent.policy_table(QUERIES, deterministic=False), expected)

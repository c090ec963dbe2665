"""The learn loop, through the tabular agents."""

import io
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import SubprocVecEnv, VecCheckNan, VecNormalize

from sb3_explore import BPIUCBVI, IDS, PSRL, RFUCRL, UCBVI, UCRL2, FiniteMDP, OptQL, RegretCallback, RFExpress

pytestmark = pytest.mark.filterwarnings("ignore:.*used up its budget")

RIVER = "Explore/RiverSwim-v0"
FIXTURES = Path(__file__).parents[1] / "fixtures" / "tabular"
AGENTS = [
    (UCBVI, {}),
    (UCBVI, {"real_time": True, "stage_dependent": True}),
    (OptQL, {"bonus": "hoeffding"}),
    (OptQL, {}),
    (PSRL, {}),
    (UCRL2, {}),
    (IDS, {"n_samples": 3}),
    (BPIUCBVI, {"majority_vote": True, "epsilon": 0.1}),
    (RFUCRL, {"epsilon": 0.1}),
    (RFExpress, {}),
]


def reloaded(agent, algorithm=None, **kwargs):
    file = io.BytesIO()
    agent.save(file)
    return (algorithm or type(agent)).load(file, **kwargs)


def assert_same(first, second):
    assert np.array_equal(first.visits, second.visits)
    for deterministic in (True, False):
        assert np.array_equal(first.policy_table(None, deterministic), second.policy_table(None, deterministic))


@pytest.mark.parametrize(("algorithm", "kwargs"), AGENTS)
def test_a_saved_agent_resumes_whole(algorithm, kwargs):
    agent = algorithm("TabularPolicy", RIVER, seed=0, **kwargs).learn(410)
    loaded = reloaded(agent)
    assert_same(agent, loaded)
    for each in (agent, loaded):
        each.set_env(make_vec_env(RIVER, seed=7))
        each.learn(400, reset_num_timesteps=False)
    assert_same(agent, loaded)
    assert loaded.num_timesteps == loaded.visits.sum() == 810


@pytest.mark.parametrize("algorithm", [UCBVI, OptQL, PSRL, UCRL2, IDS, BPIUCBVI, RFUCRL, RFExpress])
def test_stored_samples_of_format_1_load(algorithm):
    """Each learnt for 300 steps on this env, with seed 0."""
    env = gym.make("Explore/DoubleChain-v0", n_states=3, horizon=3, slip=0)
    agent = algorithm.load(FIXTURES / f"{algorithm.__name__.lower()}_v1.zip", env)
    assert evaluate_policy(agent, agent.get_env(), 1) == (2, 0)
    assert agent.learn(30).visits.sum() == 330


def test_files_that_do_not_fit_are_refused():
    agent = UCBVI("TabularPolicy", RIVER)
    with pytest.raises(ValueError, match=r"UCBVI\.load"):
        reloaded(agent, PSRL)
    with pytest.raises(RuntimeError, match="'horizon': 20"):
        reloaded(agent, horizon=10)
    with pytest.raises(ValueError, match="set_env"):
        reloaded(agent).learn(1)
    agent._format = ["UCBVI", 4]
    with pytest.raises(ValueError, match="Upgrade"):
        reloaded(agent)


def test_load_and_set_env_take_what_the_constructor_takes():
    agent = reloaded(UCBVI("TabularPolicy", RIVER), env=RIVER).learn(20)
    agent.set_env(RIVER)
    normalised = VecNormalize(make_vec_env(RIVER), norm_obs=False)
    for call in (agent.set_env, lambda env: reloaded(agent, env=env)):
        with pytest.raises(ValueError, match="Remove it"):
            call(normalised)
    assert agent.learn(20).visits.sum() == 40


def test_load_checks_the_arguments_that_it_changes():
    agent = OptQL("TabularPolicy", RIVER)
    assert reloaded(agent, env=RIVER, bonus="hoeffding", delta="1e-2").learn(20).delta == 0.01
    with pytest.raises(ValueError, match="Did you mean 'hoeffding'"):
        reloaded(agent, bonus="hoefding")
    with pytest.raises(TypeError, match="Did you mean 'delta'"):
        reloaded(agent, detla=0.01)


def test_a_loaded_reward_range_may_be_wider_but_not_narrower():
    agent = UCBVI("TabularPolicy", paying(2.0), reward_range=(0, 2)).learn(20)
    with pytest.raises(RuntimeError, match=r"rewards in \[0.0, 2.0\].*`reward_range`"):
        reloaded(agent, reward_range=(0, 1))
    assert reloaded(agent, env=paying(3.0), reward_range=(0, 3)).learn(20).visits.sum() == 40


def test_set_parameters_forgets_the_rewards_seen_since():
    agent = UCBVI("TabularPolicy", RIVER, seed=0).learn(200)
    parameters, values = agent.get_parameters(), agent.estimated_values
    agent.set_env(paying(-50.0))
    agent.learn(20).set_parameters(parameters)
    assert agent.get_parameters()["policy"]["state"]["_rewards"] == parameters["policy"]["state"]["_rewards"]
    assert np.array_equal(agent.estimated_values, values)


@pytest.mark.parametrize(("algorithm", "kwargs"), AGENTS)
def test_pauses_callbacks_and_evaluation_change_nothing(algorithm, kwargs):
    plain, disturbed = (algorithm("TabularPolicy", RIVER, seed=3, **kwargs) for _ in range(2))
    evaluation = callbacks.EvalCallback(make_vec_env(RIVER), n_eval_episodes=1, eval_freq=70, deterministic=False)
    disturbed.learn(133, [evaluation, RegretCallback()]).policy_table()
    assert_same(plain.learn(400), disturbed.learn(267, reset_num_timesteps=False))


@pytest.mark.parametrize("n_envs", [1, 3])
def test_direct_stepping_equals_the_vec_env_s(n_envs):
    runs = []
    for wrap in (lambda env: env, VecCheckNan):
        seen = []

        def watch(names, _, seen=seen):
            ends = [
                (info.get("terminal_observation"), info.get("TimeLimit.truncated", False)) for info in names["infos"]
            ]
            arrays = [names["self"]._last_obs, *(names[key] for key in ("actions", "new_obs", "rewards", "dones"))]
            seen.append((ends, np.array(arrays).tolist()))
            return True

        env = wrap(make_vec_env("FrozenLake-v1", n_envs, env_kwargs={"max_episode_steps": 6}))
        runs.append((UCBVI("TabularPolicy", env, seed=0).learn(600, watch), seen))
    assert_same(runs[0][0], runs[1][0])
    assert runs[0][1] == runs[1][1] and len(runs[0][1]) == 600 // n_envs


def test_envs_in_other_processes():
    env = make_vec_env("FrozenLake-v1", 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    callback = RegretCallback()
    agent = UCBVI("TabularPolicy", env, seed=0).learn(200, callback)
    assert (agent.horizon, agent.visits.sum(), len(callback.regrets)) == (100, 200, agent._episode_num)
    env.close()


def test_the_horizon_cuts_episodes_short_in_other_processes_too():
    runs = []
    for vec_env in ({}, {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}):
        env, callback = make_vec_env("FrozenLake-v1", 2, **vec_env), RegretCallback()
        agent = UCBVI("TabularPolicy", env, horizon=7, seed=0).learn(300, callback)
        runs.append((agent, callback.regrets, [info["l"] for info in agent.ep_info_buffer]))
        env.close()
    assert_same(runs[0][0], runs[1][0])
    assert runs[0][1:] == runs[1][1:] and min(runs[1][2]) < max(runs[1][2]) == 7
    with pytest.raises(ValueError, match="max_episode_steps=1"):
        UCBVI("TabularPolicy", VecCheckNan(make_vec_env(RIVER)), horizon=1).learn(9)


def test_sb3_s_callbacks_logger_and_progress_bar(tmp_path):
    agent = UCBVI("TabularPolicy", "CliffWalking-v1", horizon=10, seed=0)
    agent.set_logger(configure(str(tmp_path), ["csv"]))
    stops = [callbacks.StopTrainingOnMaxEpisodes(5), callbacks.CheckpointCallback(25, tmp_path)]
    agent.learn(1000, stops, log_interval=2, progress_bar=True)
    assert agent.visits.sum() == 50, "the last step is learnt before the run stops"
    assert UCBVI.load(tmp_path / "rl_model_25_steps.zip").visits.sum() == 25
    log = np.genfromtxt(tmp_path / "progress.csv", delimiter=",", names=True)
    assert (log["timetotal_timesteps"].tolist(), log["rolloutep_len_mean"].tolist()) == ([20, 40], [10, 10])


def test_the_stage_travels_in_state():
    agent = UCBVI("TabularPolicy", RIVER, seed=0).learn(3000)
    stages = np.array([0, 19, 19, 20])
    actions, (after,) = agent.predict(np.zeros(4, int), (stages,), np.array([0, 0, 1, 0], bool), deterministic=True)
    assert (actions.tolist(), after.tolist(), stages.tolist()) == ([1, 0, 1, 1], [1, 20, 1, 1], [0, 19, 19, 20])
    assert agent.predict(0, episode_start=True, deterministic=True)[0].shape == ()
    for episode_start in (None, False):
        with pytest.warns(UserWarning, match="no `state`"):
            agent.predict(0, episode_start=episode_start)
    with pytest.raises(ValueError, match="observation space"):
        agent.predict(6, episode_start=True)


@pytest.mark.parametrize(
    ("space", "show"),
    [
        (spaces.Discrete(6, start=-2), lambda s: s - 2),
        (spaces.MultiDiscrete([3, 2]), lambda s: np.array(divmod(s, 2))),
        (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(2)]), lambda s: divmod(s, 2)),
        (spaces.Dict(a=spaces.Discrete(3), b=spaces.MultiBinary(1)), lambda s: {"a": s // 2, "b": np.array([s % 2])}),
    ],
)
def test_any_finite_space_is_numbered(space, show):
    env = gym.wrappers.TransformObservation(gym.make(RIVER), show, space)
    env = gym.wrappers.TransformAction(env, lambda action: action - 5, spaces.Discrete(2, start=5))
    regrets = RegretCallback(FiniteMDP.from_env(RIVER)), RegretCallback()
    agent = UCBVI("TabularPolicy", env, seed=0).learn(600, regrets[0])
    assert_same(agent, UCBVI("TabularPolicy", RIVER, seed=0).learn(600, regrets[1]))
    assert regrets[0].regrets == regrets[1].regrets
    assert evaluate_policy(agent, agent.get_env(), 5)[0] > 0.1


def paying(reward):
    return gym.wrappers.TransformReward(gym.make(RIVER), lambda _: reward)


@pytest.mark.parametrize(
    ("env", "kwargs", "message"),
    [
        ("CliffWalking-v1", {}, "Pass `horizon="),
        (RIVER, {"action_bins": 3}, "Leave it out"),
        (VecNormalize(make_vec_env(RIVER), norm_obs=False), {}, "Remove it"),
        (RIVER, {"reward_range": (1, 0)}, "at least 1"),
        (RIVER, {"horizn": 3}, "Did you mean 'horizon'"),
        (None, {}, "needs an env"),
    ],
)
def test_bad_arguments(env, kwargs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        UCBVI("TabularPolicy", env, **kwargs)


@pytest.mark.parametrize(("reward", "message"), [(2.0, "Widen `reward_range`"), (np.nan, "finite")])
def test_a_bad_reward_is_not_learnt(reward, message):
    agent = UCBVI("TabularPolicy", paying(0.1), reward_range=["0", "1e-1"]).learn(30)
    agent.set_env(paying(reward))
    with pytest.raises(ValueError, match=message):
        agent.learn(10)
    assert agent.visits.sum() == 30


def test_a_horizon_past_the_time_limit_warns():
    with pytest.warns(UserWarning, match="time limit of 20"):
        UCBVI("TabularPolicy", RIVER, horizon=30)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_time_limit_inside_a_longer_one_warns_when_it_strikes():
    agent = UCBVI("TabularPolicy", gym.wrappers.TimeLimit(gym.make(RIVER), 30))
    with pytest.warns(UserWarning, match="truncated an episode before horizon=30"):
        agent.learn(20)
    UCBVI("TabularPolicy", "FrozenLake-v1", horizon=5, seed=0).learn(100)


@pytest.mark.parametrize("n_envs", [1, 2])
def test_a_budget_in_episodes(n_envs):
    agent = UCBVI("TabularPolicy", make_vec_env("FrozenLake-v1", n_envs), seed=0).learn(total_episodes=30)
    assert 30 <= sum(len(env.episode_returns) for env in agent.env.envs) < 30 + n_envs
    assert agent.learn(10, total_episodes=30).num_timesteps == 10
    with pytest.raises(TypeError, match="needs a budget"):
        agent.learn()

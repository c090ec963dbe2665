"""Hard exploration instances, registered with Gymnasium under ``Explore/``."""

import gymnasium as gym
from gymnasium.envs.registration import WrapperSpec

_ENTRY_POINTS = {
    "NineRooms-v0": "nine_rooms:NineRooms",
    "NineRoomsNoisyTV-v0": "noisy_rooms:NineRoomsNoisyTV",
    "NineRoomsNoisyCoordinates-v0": "noisy_rooms:NineRoomsNoisyCoordinates",
    "DeepSea-v0": "deep_sea:DeepSea",
    "HardMDP-v0": "hard_mdp:HardMDP",
    "RiverSwim-v0": "river_swim:RiverSwim",
    "DoubleChain-v0": "double_chain:DoubleChain",
    "TwinRooms-v0": "twin_rooms:TwinRooms",
    "ShiftingRewards-v0": "shifting_rewards:ShiftingRewards",
    "LinearMDP-v0": "linear_mdp:LinearMDP",
}


def _default_time_limit(env: gym.Env) -> gym.Env:
    """Truncate at the env's ``horizon``, unless ``gym.make`` was given ``max_episode_steps``.

    A registration can only hold a constant limit, and ours depend on the envs' arguments.
    """
    if env.spec is not None and env.spec.max_episode_steps is not None:
        return env
    return gym.wrappers.TimeLimit(env, env.get_wrapper_attr("horizon"))


for _name, _entry_point in _ENTRY_POINTS.items():
    gym.register(
        f"Explore/{_name}",
        entry_point=f"{__name__}.{_entry_point}",
        # The tests run Gymnasium's full checks, so a step need not pass through its passive one.
        disable_env_checker=True,
        additional_wrappers=(WrapperSpec("DefaultTimeLimit", f"{__name__}:_default_time_limit", {}),),
    )

"""Which feed serves a model, given the callback's arguments."""

from typing import Any

from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from sb3_explore.integration.feeds import Feed, OffPolicyFeed
from sb3_explore.integration.lasting import can_last
from sb3_explore.integration.policies import is_torch_actor_critic
from sb3_explore.integration.rare_actions import has_discrete_actions
from sb3_explore.integration.value_guard import can_guard
from sb3_explore.rewards.intrinsic import IntrinsicReward
from sb3_explore.search.feed import CoachedFeed
from sb3_explore.search.players import allows_archive
from sb3_explore.search.turns import Turns

_NEEDS = {
    "scout": "an on-policy learner",
    "archive": "an on-policy learner with bounded actions, whose policy chooses them as SB3's do",
    "rehearse": "an on-policy learner",
    "lasting_actions": "the archive, or an off-policy learner that chooses Discrete or Box actions as SB3's do",
    "guard_values": "DQN or QR-DQN, and no stated weight",
    "rare_actions": "discrete actions, and the bonus's critic",
}


def feed_for(model: Any, reward: IntrinsicReward, asks_for_lasting: bool) -> Feed:
    """A new feed. A part that was asked for and cannot act is refused.

    :param asks_for_lasting: Whether this callback was given ``lasting_actions=True``. In a stored state it may date
        from format 2, when any on-policy learner could have them.
    """
    options, on_policy = reward.options, isinstance(model, OnPolicyAlgorithm)
    searches = on_policy and bool(reward.automatic or options.scout or options.archive)
    possible = {
        "scout": on_policy,
        "archive": on_policy and allows_archive(model),
        "rehearse": on_policy,
        "lasting_actions": searches and options.archive is not False if on_policy else can_last(model),
        "guard_values": can_guard(model) and reward.automatic,
        "rare_actions": has_discrete_actions(model) and reward.critic is not None,
    }
    asked = vars(options) | {"lasting_actions": asks_for_lasting}
    for part, needs in _NEEDS.items():
        if asked[part] and not possible[part]:
            raise ValueError(f"`{part}=True` needs {needs}. Leave it out.")
    if not on_policy:
        return OffPolicyFeed(model, reward)
    if not (searches or reward.critic or options.rehearse):
        return Feed(model, reward)
    if not is_torch_actor_critic(model.policy):
        raise TypeError(
            f"The scout and the bonus's critic need one of SB3's PyTorch policies, which {type(model.policy).__name__} "
            "is not. State a weight, as in BonusCallback(weight=0.01), and the bonus is simply added to the rewards."
        )
    return (Turns if searches else CoachedFeed)(model, reward)

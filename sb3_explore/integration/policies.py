"""Copies of a learner's policy, and what it makes of stored steps."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.utils import obs_as_tensor
from torch.overrides import TorchFunctionMode

from sb3_explore.observations.batches import Observations
from sb3_explore.state.snapshots import restore, snapshot

Weights = dict[str, np.ndarray]
_LIBRARIES = ("stable_baselines3", "sb3_contrib", "sb3_explore", "gymnasium", "torch")
# An action whose value is lower by this share of a typical value counts as e times less likely.
_TEMPERATURE = 0.05
_CHOOSING = ("forward", "get_distribution", "_get_action_dist_from_latent", "action_dist", "action_net")


class _Detaching(TorchFunctionMode):
    """A policy keeps its last distribution, and torch refuses to copy tensors that a gradient can flow through."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is th.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return function(*args, **kwargs or {})


def uncompiled(policy: Any) -> Any:
    """The policy itself, if ``torch.compile`` has wrapped it."""
    return getattr(policy, "_orig_mod", policy)


def deep_copy(value: Any) -> Any:
    """A copy of anything that holds networks."""
    with _Detaching():
        return copy.deepcopy(value)


def copy_of(policy: Any) -> Any:
    """A policy of its own, with its optimizer."""
    copied = deep_copy(uncompiled(policy))
    for module in copied.modules():
        if isinstance(module, th.nn.RNNBase):
            module.flatten_parameters()  # cuDNN needs the weights in one block, and a copy has them apart
    return copied


def acting_part(policy: Any) -> Any:
    """The network that chooses an off-policy learner's actions, without critics and targets; or the whole policy."""
    return next((getattr(policy, name) for name in ("actor", "q_net", "quantile_net") if hasattr(policy, name)), policy)


def has_actor(policy: Any) -> bool:
    """Whether it has a network that gives actions, and not just their values."""
    return hasattr(policy, "actor") or hasattr(policy, "action_net")


def has_weights(policy: Any) -> bool:
    """Whether its weights are PyTorch's."""
    return next(iter(policy.parameters()), None) is not None


def weights_of(policy: Any) -> Weights:
    """A copy of the policy's parameters and buffers."""
    return snapshot(uncompiled(policy))


def give_weights(policy: Any, source: Any, is_alike: bool = False) -> None:
    """Overwrite the policy's weights with stored ones, or with another policy's.

    :param is_alike: They are near the present ones, so the optimizer's moments still hold. Otherwise those of a policy
        that had converged would make its next steps huge.
    """
    if isinstance(source, dict):
        restore(uncompiled(policy), source)
    else:
        uncompiled(policy).load_state_dict(uncompiled(source).state_dict())
    if not is_alike:
        forget_moments(policy)


def forget_moments(policy: Any) -> None:
    """Start the policy's optimizer afresh. SAC's and TD3's policies have theirs in their parts."""
    for part in (policy, *policy.children()):
        if getattr(part, "optimizer", None) is not None:
            part.optimizer.state.clear()


def freeze_alike(policy: Any, source: Any) -> None:
    """Keep those weights from learning that are frozen in the other policy."""
    for weights, original in zip(policy.parameters(), source.parameters(), strict=True):
        weights.requires_grad = original.requires_grad


def is_torch_actor_critic(policy: Any) -> bool:
    """SBX's policies, for one, are not: they keep their weights in JAX."""
    return all(hasattr(policy, name) for name in ("evaluate_actions", "predict_values", "optimizer"))


def chooses_freely(policy: Any) -> bool:
    """Whether the policy could choose any action that the masks allow. Code of the user's own may forbid some."""
    return are_stock(*(getattr(uncompiled(policy), name, None) for name in _CHOOSING))


def are_stock(*parts: Any) -> bool:
    """Whether these methods and objects are the libraries', and not the user's own."""
    return all(getattr(part, "__module__", "").partition(".")[0] in _LIBRARIES for part in parts)


def is_recurrent(policy: Any) -> bool:
    """Whether the policy must be shown an episode's steps in order."""
    return hasattr(policy, "lstm_actor")


def evaluate(
    policy: Any, inputs: Observations, actions: np.ndarray, masks: Any, size: float
) -> tuple[th.Tensor, th.Tensor]:
    """The values of some steps and the log-probabilities of their actions. A recurrent policy reads an episode.

    An off-policy learner's policy has no such probabilities, and is given some that peak at its deterministic action.

    :param size: The typical size of a value.
    """
    chosen = th.as_tensor(actions, device=policy.device)
    is_discrete = isinstance(policy.action_space, spaces.Discrete)
    chosen = chosen.long().flatten() if is_discrete else chosen.float().flatten(1)
    if not hasattr(policy, "evaluate_actions"):
        return _evaluate_greedy(policy, obs_as_tensor(inputs, policy.device), chosen, size)
    extra = {} if masks is None else {"action_masks": masks}
    if is_recurrent(policy):
        from sb3_contrib.common.recurrent.type_aliases import RNNStates

        blank = (th.zeros(policy.lstm_hidden_state_shape, device=policy.device),) * 2
        extra = {"lstm_states": RNNStates(blank, blank), "episode_starts": th.zeros(len(chosen), device=policy.device)}
    values, log_probs, _ = policy.evaluate_actions(obs_as_tensor(inputs, policy.device), chosen, **extra)
    return values.flatten(), log_probs


def _evaluate_greedy(policy: Any, inputs: Any, chosen: th.Tensor, size: float) -> tuple[th.Tensor, th.Tensor]:
    if not isinstance(policy.action_space, spaces.Discrete):
        # A sampled action's error has the policy's noise in it too. gSDE's noise is drawn only between rollouts.
        has_sde = getattr(policy.actor, "use_sde", False)
        errors = (policy._predict(inputs, deterministic=has_sde) - chosen).square().sum(dim=1)
        values = policy.critic(inputs, chosen)
        return (values if th.is_tensor(values) else th.cat(values, dim=1)).flatten(1).mean(dim=1), -errors
    values = policy.q_net(inputs) if hasattr(policy, "q_net") else policy.quantile_net(inputs).mean(dim=1)
    log_probs = (values / (_TEMPERATURE * size)).log_softmax(dim=1)
    return values.gather(1, chosen[:, None])[:, 0], log_probs.gather(1, chosen[:, None])[:, 0]


class StandIn:
    """Takes a policy's place in ``collect_rollouts``, and plays otherwise. Nothing is trained on such a rollout.

    :param choose: Gives the envs' actions in their own units, from the masks or None. Without it the policy plays
        deterministically.
    """

    def __init__(self, policy: Any, choose: Callable[[Any], np.ndarray] | None = None) -> None:
        self._policy, self._choose = policy, choose

    def __getattr__(self, name: str) -> Any:
        return getattr(self._policy, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        actions, *others = self._policy(*args, **kwargs, deterministic=True)
        if self._choose is not None:
            chosen = self._choose(kwargs.get("action_masks")).reshape(actions.shape)
            actions = actions.new_tensor(self._policy.scale_action(chosen) if self._policy.squash_output else chosen)
        return actions, *others

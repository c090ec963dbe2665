"""Advantage-weighted regression as an SB3 algorithm."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import (
    ActorCriticCnnPolicy,
    ActorCriticPolicy,
    BasePolicy,
    MultiInputActorCriticPolicy,
)
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, PyTorchObs, Schedule
from stable_baselines3.common.utils import explained_variance, obs_as_tensor

from sb3_explore import _checks
from sb3_explore._files import replacing
from sb3_explore.agents.awr.equations import advantage_weights, lambda_returns
from sb3_explore.agents.awr.trajectories import Trajectories

_FORMAT = 1


class AWR(OffPolicyAlgorithm):
    """Advantage-weighted regression (Peng et al. 2019).

    Each update fits the critic to the TD(lambda) returns of the whole buffer, then makes the actor imitate the
    buffer's actions, weighted by their advantages. Under a ``BonusCallback`` the buffer is first scored again with
    the current bonus, as in Algorithm 5.3 of Domingues (2022). ``AWR.THESIS`` holds that work's Table 5.3.

    :param policy: ``"MlpPolicy"``, ``"CnnPolicy"``, ``"MultiInputPolicy"``, or a subclass of ``ActorCriticPolicy``.
    :param env: The environment, or its id.
    :param learning_rate: The actor's; a number, or a function of the progress remaining.
    :param critic_learning_rate: The critic's.
    :param buffer_size: Number of transitions kept.
    :param batch_size: Transitions in a minibatch; None takes one whole episode.
    :param update_interval: Env steps between updates, summed over the envs.
    :param critic_steps: Gradient steps of the critic in an update.
    :param actor_steps: Gradient steps of the actor in an update.
    :param gamma: Discount factor.
    :param td_lambda: Lambda of the TD(lambda) returns.
    :param temperature: Beta, which divides the standardised advantages. Lower is greedier.
    :param max_weight: Cap on a transition's weight.
    :param stats_window_size: Number of episodes that the logged means cover.
    :param tensorboard_log: Folder for TensorBoard's logs.
    :param policy_kwargs: Arguments of the policy. Actor and critic default to ReLU layers of 128 and 64.
    :param verbose: 0 is silent, and 1 prints the logs.
    :param seed: Seed of the random generators.
    :param device: Where the networks run.
    :param _init_setup_model: Whether to build the networks now; ``load`` does not.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": ActorCriticPolicy,
        "CnnPolicy": ActorCriticCnnPolicy,
        "MultiInputPolicy": MultiInputActorCriticPolicy,
    }
    THESIS: ClassVar[dict[str, Any]] = {
        "learning_rate": 1e-4,
        "critic_learning_rate": 1e-2,
        "buffer_size": 300_000,
        "batch_size": None,
        "update_interval": 2048,
        "critic_steps": 200,
        "actor_steps": 1000,
        "td_lambda": 0.95,
        "temperature": 0.5,
        "max_weight": 40.0,
    }
    policy: ActorCriticPolicy
    replay_buffer: ReplayBuffer

    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 1e-3,
        critic_learning_rate: float = 3e-3,
        buffer_size: int = 20_000,
        batch_size: int | None = 256,
        update_interval: int = 2048,
        critic_steps: int = 50,
        actor_steps: int = 50,
        gamma: float = 0.99,
        td_lambda: float = 0.95,
        temperature: float = 0.5,
        max_weight: float = 40.0,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        self.critic_learning_rate = _checks.number("critic_learning_rate", critic_learning_rate, above=0)
        self.update_interval = _checks.integer("update_interval", update_interval, at_least=1)
        self.critic_steps = _checks.integer("critic_steps", critic_steps, at_least=1)
        self.actor_steps = _checks.integer("actor_steps", actor_steps, at_least=1)
        self.td_lambda = _checks.number("td_lambda", td_lambda, at_least=0, at_most=1)
        self.temperature = _checks.number("temperature", temperature, above=0)
        self.max_weight = _checks.number("max_weight", max_weight, above=1)
        self.format_version = _FORMAT
        if isinstance(policy, str):
            _checks.choice("policy", policy, self.policy_aliases)
        if (policy_kwargs or {}).get("share_features_extractor"):
            raise ValueError("AWR trains its actor and its critic apart. Leave out `share_features_extractor`.")
        super().__init__(
            policy,
            env,
            learning_rate if callable(learning_rate) else _checks.number("learning_rate", learning_rate, above=0),
            buffer_size=_checks.integer("buffer_size", buffer_size, at_least=self.update_interval),
            learning_starts=0,
            batch_size=None if batch_size is None else _checks.integer("batch_size", batch_size, at_least=1),  # type: ignore[arg-type]
            gamma=_checks.number("gamma", gamma, at_least=0, at_most=1),
            policy_kwargs={
                "net_arch": [128, 64],
                "activation_fn": th.nn.ReLU,
                "share_features_extractor": False,
                **(policy_kwargs or {}),
            },
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            device=device,
            support_multi_env=True,
            seed=seed,
            sde_support=False,
            supported_action_spaces=(spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary),
        )
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        if self.format_version > _FORMAT:
            raise ValueError(
                f"This AWR was saved in format {self.format_version}, and this version reads {_FORMAT}. "
                "Upgrade sb3_explore."
            )
        self.train_freq = max(self.update_interval // self.n_envs, 1)
        super()._setup_model()
        policy = self.policy
        critic = th.nn.ModuleList([policy.vf_features_extractor, policy.mlp_extractor.value_net, policy.value_net])
        in_critic = set(critic.parameters())
        groups = [[weight for weight in policy.parameters() if weight not in in_critic], list(critic.parameters())]
        # On networks this small Adam's loop over the tensors costs as much as the gradient, unless it is fused.
        fused: dict[str, Any] = {"fused": True} if policy.optimizer_class is th.optim.Adam else {}
        policy.optimizer = policy.optimizer_class(
            [{"params": group} for group in groups], **fused | policy.optimizer_kwargs
        )

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 20,
        tb_log_name: str = "AWR",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Collect and update in turn. The arguments are SB3's; ``log_interval`` counts episodes."""
        buffer = self.replay_buffer
        if buffer.size():
            # The env may be reset now, and returns must not run on from the last stored step into the new episode.
            last = buffer.pos - 1
            buffer.timeouts[last, buffer.dones[last] == 0] = 1
            buffer.dones[last] = 1
        return super().learn(total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar)

    def train(self, gradient_steps: int, batch_size: int) -> None:
        """One update. SB3 passes the two arguments; the numbers of steps and the batch size are the model's own."""
        actor_group, critic_group = self.policy.optimizer.param_groups
        actor_group["lr"] = self.lr_schedule(max(self._current_progress_remaining, 0))
        critic_group["lr"] = self.critic_learning_rate
        data = Trajectories(self.replay_buffer)
        rewards = data.learner_rewards(self._vec_normalize_env)
        critic_loss = self._fit(self._critic_loss, data, self._returns(data, rewards), self.critic_steps)
        returns, values = self._returns(data, rewards), self._values(data, data.observations)
        weights = advantage_weights(returns - values, self.temperature, self.max_weight)
        actor_loss = self._fit(self._actor_loss, data, weights, self.actor_steps)

        self._n_updates += 1
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/learning_rate", actor_group["lr"])
        self.logger.record("train/critic_loss", critic_loss)
        self.logger.record("train/actor_loss", actor_loss)
        self.logger.record("train/explained_variance", explained_variance(values, returns))

    def _fit(self, loss_of: Callable[..., th.Tensor], data: Trajectories, labels: np.ndarray, steps: int) -> float:
        """Descend a loss of the observations, the actions and a label per row, and return its mean."""
        self.policy.set_training_mode(True)
        losses = []
        for rows in data.minibatches(steps, self.batch_size):
            observations = self._policy_input(data.observations(rows))
            loss = loss_of(observations, data.actions(rows), th.as_tensor(labels[rows], device=self.device))
            # The other network's gradients are now None, so the optimiser passes over it.
            self.policy.optimizer.zero_grad()
            loss.backward()
            self.policy.optimizer.step()
            losses.append(loss.detach())
        self.policy.set_training_mode(False)
        return th.stack(losses).mean().item()

    def _critic_loss(self, observations: PyTorchObs, actions: np.ndarray, returns: th.Tensor) -> th.Tensor:
        return th.nn.functional.mse_loss(self.policy.predict_values(observations).flatten(), returns)

    def _actor_loss(self, observations: PyTorchObs, actions: np.ndarray, weights: th.Tensor) -> th.Tensor:
        distribution = self.policy.get_distribution(observations)
        flat = actions if isinstance(self.action_space, spaces.Discrete) else actions.reshape(len(actions), -1)
        log_probabilities = distribution.log_prob(th.as_tensor(flat, dtype=th.float32, device=self.device))
        return -(weights * log_probabilities).mean()

    def _returns(self, data: Trajectories, rewards: np.ndarray) -> np.ndarray:
        rows, next_values = data.rows, self._values(data, data.next_observations)
        returns = np.empty(rows.size, np.float32)
        returns[rows] = lambda_returns(
            rewards[rows], next_values[rows], data.terminated[rows], data.truncated[rows], self.gamma, self.td_lambda
        )
        return returns

    @th.no_grad()
    def _values(self, data: Trajectories, observations: Callable[[np.ndarray], Any]) -> np.ndarray:
        return data.evaluate(
            lambda rows: self.policy.predict_values(self._policy_input(observations(rows))).flatten().cpu().numpy(),
            observations,
        )

    def _policy_input(self, observations: Any) -> PyTorchObs:
        if self._vec_normalize_env is not None:
            observations = self._vec_normalize_env.normalize_obs(observations)
        return obs_as_tensor(observations, self.device)

    @th.no_grad()
    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """The action for the env, and the unclipped one for the buffer: a fit to clipped ones would be too narrow."""
        distribution = self.policy.get_distribution(obs_as_tensor(self._last_obs, self.device))  # type: ignore[arg-type]
        actions = distribution.sample().cpu().numpy().reshape(n_envs, *self.action_space.shape or ())
        space = self.action_space
        return np.clip(actions, space.low, space.high) if isinstance(space, spaces.Box) else actions, actions

    def save(self, path: Any, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None) -> None:
        """As SB3's ``save``, but an earlier file is replaced only once the new one is whole."""
        with replacing(path, ".zip") as file:
            super().save(file, exclude, include)  # type: ignore[arg-type]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []

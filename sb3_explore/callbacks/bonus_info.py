"""A wrapper cannot see the model, so this callback carries its figures to SB3's logger."""

from stable_baselines3.common.callbacks import BaseCallback


class BonusInfoCallback(BaseCallback):
    """Logs the ``explore/`` figures that the bonus wrappers put in ``info``, averaged over envs and time."""

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            if "explore/weight" in info:
                for key, value in info.items():
                    if key.startswith("explore/"):
                        self.logger.record_mean(key, value)
        return True

"""The other callbacks of a run."""

from collections.abc import Callable, Iterator
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList


def flattened(callback: Any) -> Iterator[Any]:
    """The callbacks in a list, and in the lists inside it."""
    if isinstance(callback, CallbackList):
        for child in callback.callbacks:
            yield from flattened(child)
    else:
        yield callback


class LastInLine(BaseCallback):
    """Calls three hooks after those of all other callbacks, which may still write rewards into the rollout buffer."""

    def __init__(self, company: CallbackList, hooks: tuple[Callable[[], Any], ...]) -> None:
        super().__init__()
        self._company, self._hooks = company, hooks

    @classmethod
    def join(cls, company: Any, *hooks: Callable[[], Any]) -> "LastInLine | None":
        """Go to the end of the run's list of callbacks, if there is one.

        :param hooks: Those for the start of a rollout, for a step, and for the end of a rollout.
        """
        for callback in list(flattened(company)):
            if isinstance(callback, cls):  # an interrupted run left it there
                callback.leave()
        if not isinstance(company, CallbackList):
            return None
        # A new list, since the old one is the user's.
        company.callbacks = [*company.callbacks, last := cls(company, hooks)]
        last.init_callback(company.model)
        return last

    def leave(self) -> None:
        """Leave the list as it was found."""
        self._company.callbacks = [callback for callback in self._company.callbacks if callback is not self]

    def update_locals(self, locals_: dict[str, Any]) -> None:
        """The hooks' owner has them."""

    def _on_rollout_start(self) -> None:
        self._hooks[0]()

    def _on_step(self) -> bool:
        return self._hooks[1]()

    def _on_rollout_end(self) -> None:
        self._hooks[2]()

"""Parts of a result that are worked out on first use, and that leave the data behind when the result is pickled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from policybounds.errors import ModelError, PolicyBoundsError

T = TypeVar("T")


class Deferred(Generic[T]):
    """A value that needs the problem, and with it the user's rows. A pickle holds the value alone.

    Parameters
    ----------
    name : how the user reads it, such as ".penalty".
    is_carried : whether to work it out for a pickle. Otherwise a pickle has it only if it was read before.
    """

    def __init__(self, name: str, compute: Callable[..., T], is_carried: Callable[[], bool] | bool = True) -> None:
        self._name, self._is_carried = name, is_carried
        self._compute: Callable[..., T] | None = compute
        self._known: list[T] = []

    @property
    def is_available(self) -> bool:
        return self._compute is not None or bool(self._known)

    def __call__(self, *options: Any) -> T:
        """With options, it is worked out anew, if the problem is still at hand."""
        if self._compute is not None and (options or not self._known):
            self._known = [self._compute(*options)]
        if not self._known:
            raise ModelError(
                f"{self._name} needs the data, which a pickled result does not hold. "
                "Use it once before pickling, and the copy keeps what it found."
            )
        return self._known[0]

    def __getstate__(self) -> dict[str, Any]:
        if self._is_carried() if callable(self._is_carried) else self._is_carried:
            # What cannot be worked out must not stop the rest from being saved.
            with suppress(PolicyBoundsError):
                self()
        return {**self.__dict__, "_compute": None, "_is_carried": False}

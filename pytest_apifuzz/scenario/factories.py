"""A value of `apifuzz_values` that the user's own code makes, anew whenever one is needed."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_apifuzz.errors import UsageError
from pytest_apifuzz.scenario.model import Made
from pytest_apifuzz.settings import plain_values
from pytest_apifuzz.wire import lanes, loops
from pytest_apifuzz.wire.crashes import describe


@dataclass(frozen=True)
class Factory:
    name: str
    function: Callable[[], Any]
    on_made: Callable[[dict[str, Any]], None]
    """Is told each value by its name, which may be that of a secret."""

    def new(self) -> Any:
        """Raises `UsageError`."""
        try:
            made = lanes.on_first_thread(self.function)
            made = loops.wait_for(made) if inspect.isawaitable(made) else made
        except Exception as error:
            raise UsageError(f"the factory for {self.name!r} failed:\n{describe(error).traceback}") from error
        if made is None:
            raise UsageError(f"the factory for {self.name!r} returned None; return the key of what it makes")
        try:
            plain = plain_values({self.name: made})
        except ValueError as error:
            raise UsageError(f"apifuzz_values: {error}; let its factory return the key of what it makes") from None
        self.on_made(plain)
        return plain[self.name]


def lack_of_factory(variable: Any, values: Mapping[str, Any]) -> str | None:
    """Steps that change or delete what a factory made must not be aimed at the record of a plain value."""
    if isinstance(variable, Made) and not isinstance(values.get(variable.name), Factory):
        return f"{variable.name!r} needs a factory in apifuzz_values, because what it names may be changed or deleted"
    return None


def value_of(configured: Any) -> Any:
    return configured.new() if isinstance(configured, Factory) else configured

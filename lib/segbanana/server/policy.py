"""What the operator allows a request to choose."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from segbanana.errors import InputError
from segbanana.server.messages import MOST_MINUTES
from segbanana.server.replies import Refusal
from segbanana.settings import OFFLINE_ENGINE, Settings, load_settings
from segbanana.training.budget import DEFAULT_MINUTES


@dataclass(frozen=True)
class Policy:
    settings: Settings
    engines: tuple[str, ...]
    """The first is the default."""
    auto_train: bool = False
    train_minutes: float = DEFAULT_MINUTES

    @classmethod
    def of(
        cls,
        config: Path | None,
        engines: Iterable[str] = (),
        max_cost: float | None = None,
        auto_train: bool = False,
        train_minutes: float = DEFAULT_MINUTES,
    ) -> Self:
        """Raises InputError for an engine that does not exist, or that the site bans."""
        if not 0 < train_minutes <= MOST_MINUTES:
            raise InputError(f"--train-minutes is {train_minutes:g}. Give a number above 0, and up to {MOST_MINUTES}.")
        settings = load_settings(config, max_cost=max_cost)
        allowed = tuple(dict.fromkeys((settings.engine, OFFLINE_ENGINE, *engines)))
        for engine in allowed:
            if settings.changed(engine=engine).is_hosted:
                settings.require_hosted()
        return cls(settings, allowed, auto_train, train_minutes)

    @property
    def max_cost(self) -> float | None:
        return self.settings.max_cost if any(map(self.is_hosted, self.engines)) else None

    @staticmethod
    def is_hosted(engine: str) -> bool:
        return engine != OFFLINE_ENGINE

    def chosen(self, engine: str | None, max_cost: float | None) -> Settings:
        engine = engine or self.engines[0]
        if engine not in self.engines:
            raise Refusal(
                403,
                f"This server does not allow the engine {engine!r}. "
                f"Choose {' or '.join(self.engines)}, or ask its operator for --allow-engine.",
            )
        if max_cost and max_cost > (self.max_cost or 0):
            raise Refusal(
                403,
                f"This server lets a job spend at most ${self.max_cost or 0:.2f}. "
                "Ask for less, or ask its operator to raise --max-cost.",
            )
        budget = {} if max_cost is None or not self.is_hosted(engine) else {"max_cost": max_cost}
        return self.settings.changed(engine=engine, **budget)

"""The one place where an engine's name becomes an engine."""

from segbanana.engines.gemini.engine import GeminiEngine
from segbanana.engines.hybrid.engine import HybridEngine
from segbanana.engines.local.engine import LocalEngine
from segbanana.settings import Settings
from segbanana.volume.engine import Engine

ENGINES: dict[str, type[Engine]] = {"local": LocalEngine, "gemini": GeminiEngine, "hybrid": HybridEngine}


def choose_engine(settings: Settings) -> Engine:
    return ENGINES[settings.engine](settings)

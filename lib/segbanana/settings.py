"""Every setting, typed and validated. The defaults, with what each is for, are in configs/default.toml."""

import json
import os
import sys
import tomllib
from importlib import resources
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from segbanana.errors import Flag, InputError

_DEFAULTS = tomllib.loads(resources.files("segbanana.configs").joinpath("default.toml").read_text("utf-8"))
OFFLINE_ENGINE = "local"
PRESETS = ("fast", "paper")
# Not platformdirs: on Linux a user's XDG_CONFIG_DIRS would move it.
SITE_FILE = Path("C:/ProgramData/segbanana/site.toml" if sys.platform == "win32" else "/etc/segbanana/site.toml")


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class ModelSettings(_Section):
    dino: str = Field(min_length=1)
    sam: str = Field(min_length=1)
    text: str = Field(min_length=1)
    encoder: str = Field(min_length=1)


class AgentSettings(_Section):
    rounds: int = Field(ge=1, le=10)
    candidates: int = Field(ge=1, le=8)
    supports_each: int = Field(ge=1, le=8)
    relevance: float = Field(ge=0, le=1)
    accept_above: float = Field(ge=0, le=1)
    click_turns: int = Field(ge=1, le=20)
    retrieval: bool
    critic: bool
    state: bool
    editing: bool
    clicking: bool
    verification: bool
    refining: bool
    consistency: bool
    memory: bool


class Price(_Section):
    input: float = Field(ge=0)
    output: float = Field(ge=0)
    image: float = Field(default=0.0, ge=0)


class GeminiSettings(_Section):
    painter: str = Field(pattern=r"^[\w.-]+$")
    vision: str = Field(pattern=r"^[\w.-]+$")
    painter_thinking: Literal["", "minimal", "low", "medium", "high"]
    vision_thinking: Literal["", "minimal", "low", "medium", "high"]
    outlines: bool
    concurrency: int = Field(ge=1, le=64)
    calls_per_minute: int = Field(ge=1)
    timeout_s: float = Field(gt=0)
    attempts: int = Field(ge=1, le=10)
    backoff_s: float = Field(ge=0)
    hybrid_share: float = Field(ge=0)
    prices: dict[str, Price]


class Settings(_Section):
    """`Settings(device="cpu", agent={"rounds": 1})`: whatever is left out keeps its default."""

    version: Literal[1]
    engine: Literal["local", "gemini", "hybrid"]
    allow_hosted: bool
    max_cost: float = Field(ge=0)
    device: Literal["auto", "cpu", "cuda", "mps"]
    cache_gb: float = Field(ge=0)
    models: ModelSettings
    agent: AgentSettings
    gemini: GeminiSettings

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError("\n".join(_explain(each) for each in error.errors()[:2])) from None
        if self.is_hosted:
            self.require_hosted()

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        return _merged(_DEFAULTS, values) | ({"allow_hosted": False} if site_ban() else {})

    @property
    def is_hosted(self) -> bool:
        """Whether the engine sends pictures of the scan away, and may cost money."""
        return self.engine != OFFLINE_ENGINE

    def require_hosted(self) -> None:
        """Raises InputError where nothing may be sent to a hosted model."""
        if ban := site_ban() or (None if self.allow_hosted else "the setting allow_hosted"):
            raise InputError(
                f"Hosted engines are banned here by {ban}, so nothing was sent. Use ", Flag("--engine local"), "."
            )

    def changed(self, **values: Any) -> Self:
        return type(self)(**_merged(self.model_dump(), values))


def site_ban() -> str | None:
    """What bans hosted engines on this machine, whatever the settings say. A ban that is unclear still holds."""
    if os.environ.get("SEGBANANA_ALLOW_HOSTED", "").strip().lower() not in ("", "1", "true", "yes"):
        return "SEGBANANA_ALLOW_HOSTED"
    try:
        SITE_FILE.lstat()
        allowed = _read(SITE_FILE).get("allow_hosted") is True
    except (FileNotFoundError, NotADirectoryError):
        allowed = True
    except (OSError, InputError):
        allowed = False
    return None if allowed else f"the site's {SITE_FILE.name}"


def load_settings(config: Path | None = None, **overrides: Any) -> Settings:
    """The defaults, changed by a TOML file or a preset, then by the overrides that are not None."""
    if config and str(config) in PRESETS and not config.is_file():
        config = Path(str(resources.files("segbanana.configs").joinpath(f"{config}.toml")))
    given = {key: value for key, value in overrides.items() if value is not None}
    # --engine local must work with a file that names a banned engine.
    local = {"engine": OFFLINE_ENGINE} if given.get("engine") == OFFLINE_ENGINE else {}
    try:
        settings = Settings(**_read(config) | local) if config else Settings()
    except InputError as error:
        raise InputError(f"{config}: {error}") from None
    if config:
        models = {role: _beside(config, source) for role, source in settings.models.model_dump().items()}
        settings = settings.changed(models=models)
    return settings.changed(**given)


def _beside(config: Path, source: str) -> str:
    """A folder such as ./dino that is not in the working folder may have been copied along with the settings."""
    folder = config.resolve().parent / source
    return str(folder) if source.startswith(("./", ".\\")) and folder.is_dir() and not Path(source).is_dir() else source


def _read(config: Path) -> dict[str, Any]:
    try:
        content = config.read_bytes()
        # Windows editors write a byte order mark, and PowerShell writes UTF-16.
        text = content.decode(json.detect_encoding(content))
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"it is not valid TOML: {error}. Write paths in 'single quotes'.") from None


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    nested = {
        k: _merged(base[k], v) for k, v in changes.items() if isinstance(v, dict) and isinstance(base.get(k), dict)
    }
    return base | changes | nested


def _explain(error: Any) -> str:
    key = ".".join(str(part) for part in error["loc"])
    if error["type"] != "extra_forbidden":
        return f"The setting {key} is {error['input']!r}. {error['msg']}."
    section = _DEFAULTS
    for part in error["loc"][:-1]:
        section = section.get(part, {})
    return f"There is no setting {key}. The settings there are: {', '.join(section or Price.model_fields)}."

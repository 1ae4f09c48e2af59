"""What a model stores about itself: how it makes features, and how much it remembers."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import orjson

from nbstream.errors import BadModel, BadSettings

FORMAT = 1
TOKENIZERS = ("words",)


def check_format(version: object, where: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise BadModel(f"{where} is damaged: it has no format version")
    if version > FORMAT:
        raise BadModel(
            f"{where} has format version {version}, and this release reads up to {FORMAT}; "
            "upgrade nbstream"
        )


@dataclass(frozen=True, slots=True)
class Settings:
    """A model's feature settings, fixed when it is created.

    A stored model lacks the keys that were added after it, so a default here never changes, and
    a tokenizer that gives other tokens gets a new name. Presets are free to change.
    """

    preset: str = "textbook"
    rule: str = "multinomial"
    """The rule that scores when none is asked for."""
    tokenizer: str = "words"
    lowercase: bool = True

    def encode(self) -> str:
        return orjson.dumps(asdict(self)).decode()

    @classmethod
    def decode(cls, stored: str) -> Self:
        try:
            values: dict[str, Any] = {
                key: tuple(value) if type(value) is list else value
                for key, value in orjson.loads(stored).items()
            }
            return cls(**values)
        except (ValueError, TypeError, AttributeError):
            raise BadModel(
                "the model's settings are damaged or come from a newer release; upgrade nbstream"
            ) from None


PRESETS = {"textbook": Settings()}


def new_settings(asked: Mapping[str, Any]) -> Settings:
    """A preset with the asked changes."""
    preset = asked.get("preset", "textbook")
    if preset not in PRESETS:
        raise BadSettings(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
    if unknown := asked.keys() - Settings.__dataclass_fields__.keys():
        raise BadSettings(f"unknown setting {min(unknown)!r}")
    for key, value in asked.items():
        if not isinstance(value, kind := type(getattr(PRESETS[preset], key))):
            raise BadSettings(f"{key} must be a {kind.__name__}")
    if asked.get("tokenizer", TOKENIZERS[0]) not in TOKENIZERS:
        raise BadSettings(f"unknown tokenizer; choose from {', '.join(TOKENIZERS)}")
    return replace(PRESETS[preset], **asked)


def check_agreement(stored: Settings, asked: Mapping[str, Any]) -> None:
    """Refuse what contradicts a stored model. A preset agrees by name, whatever it now holds."""
    wanted = new_settings(asked)
    for key in asked:
        if getattr(wanted, key) != getattr(stored, key):
            raise BadSettings(
                f"the model was created with {key} {getattr(stored, key)!r:.60}, not "
                f"{getattr(wanted, key)!r:.60}. Feature settings cannot change: leave the option "
                "out, or build a second model"
            )


@dataclass(frozen=True, slots=True)
class Window:
    """Keep the last `size` messages of each class, and none older than `age` seconds."""

    size: int | None = None
    age: float | None = None

    def __post_init__(self) -> None:
        if self.size is not None and not (isinstance(self.size, int) and 0 < self.size < 10**12):
            raise BadSettings("the window's size must be a whole number, at least 1")
        if self.age is not None and not 0 < self.age < 10**12:
            raise BadSettings("the window's age must be more than 0 seconds")

    def __bool__(self) -> bool:
        return self.size is not None or self.age is not None

    def __str__(self) -> str:
        size = self.size and f"the last {self.size:,} messages of each class"
        age = self.age and f"messages younger than {self.age:,.10g} seconds"
        return ", and only ".join(part for part in (size, age) if part) or "every message"

    def horizon(self, now_ms: int) -> int:
        """The time before which everything has expired."""
        return 0 if self.age is None else max(0, now_ms - round(self.age * 1000))

    def encode(self) -> str:
        return orjson.dumps(asdict(self)).decode() if self else ""

    @classmethod
    def decode(cls, stored: str) -> Self:
        return cls(**orjson.loads(stored)) if stored else cls()

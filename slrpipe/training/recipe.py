"""The training hyperparameters, read from TOML."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from slrpipe.errors import InputError, prefix_errors_with_source, wrap_parse_errors
from slrpipe.models.config import Fraction01, NetworkConfig, Settings, Stream, Window, wrap_validation_errors
from slrpipe.preprocessing.profiles import ProfileName
from slrpipe.utils.limits import MAX_TEXT_BYTES, require_file

BUILT_IN_RECIPES = {path.stem: path for path in sorted((Path(__file__).parent / "recipes").glob("*.toml"))}


class Recipe(Settings):
    """`recipes/default.toml` describes each setting."""

    profile: ProfileName
    window: Window
    streams: Annotated[tuple[Stream, ...], Field(min_length=1)]
    seed: Annotated[int, Field(ge=0)]
    epochs: Annotated[int, Field(ge=1)]
    batch_size: Annotated[int, Field(ge=2)]
    block_batch_size: Annotated[int, Field(ge=2)]
    optimizer: Literal["muon", "sgd"]
    learning_rate: Annotated[float, Field(gt=0)]
    weight_decay: NonNegativeFloat
    warmup: Fraction01
    drops: tuple[Fraction01, ...]
    label_smoothing: Fraction01
    margin: NonNegativeFloat
    balance: NonNegativeFloat
    augmentation: NonNegativeFloat
    hand_rotation: NonNegativeFloat
    mixing: Annotated[float, Field(ge=0, le=1)]
    mixing_end: Annotated[float, Field(ge=0, le=1)]
    bfloat16: bool
    network: NetworkConfig

    @field_validator("streams")
    @classmethod
    def _reject_duplicate_streams(cls, streams: tuple[Stream, ...]) -> tuple[Stream, ...]:
        if len(set(streams)) < len(streams):
            raise ValueError(f"streams={list(streams)} must list each stream only once")
        return streams

    @model_validator(mode="after")
    def _validate_window(self) -> Self:
        if self.profile == "paper" and self.network.bypass and self.window % 2:
            raise ValueError(f"window={self.window} must be even, since network.bypass pools pairs of frames")
        return self


def read_recipe(name: str | Path, **overrides: object) -> Recipe:
    """Read a built-in recipe, or a file that overrides settings of its `base` recipe. Overrides of None are ignored."""
    with prefix_errors_with_source(name), wrap_validation_errors():
        return Recipe.model_validate(
            _read_settings(name) | {key: value for key, value in overrides.items() if value is not None}
        )


def _read_settings(name: str | Path) -> dict[str, Any]:
    path = BUILT_IN_RECIPES.get(str(name), Path(name))
    require_file(path, MAX_TEXT_BYTES)
    with wrap_parse_errors("a TOML file"):
        settings = tomllib.loads(path.read_text("utf-8-sig"))
        if str(name) in BUILT_IN_RECIPES:
            return settings
        if (base_name := settings.pop("base", "default")) not in BUILT_IN_RECIPES:
            raise InputError(f"`base` must be one of {', '.join(BUILT_IN_RECIPES)}, got {base_name!r}")
        base = _read_settings(base_name)
        return base | settings | {"network": base["network"] | settings.get("network", {})}

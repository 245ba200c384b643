"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import slrpipe

if TYPE_CHECKING:
    from slrpipe import PoseOptions, Recognizer

type Command = Callable[..., None]

InputPaths = Annotated[
    list[Path], Argument(metavar="PATH...", readable=False, help="Videos, pose files, and directories of them.")
]
Signer = Annotated[
    int | None, Option(min=1, metavar="N", help="Only this person, counted from the left. [default: everyone]")
]
Topk = Annotated[int, Option(min=1, metavar="N", help="The number of predictions.")]
Fps = Annotated[
    float | None,
    Option(min=1, max=1000, metavar="N", help="The frame rate of pose files. [default: the file's own, or 25]"),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object per line.")]
Workers = Annotated[
    int | None, Option(min=1, metavar="N", help="Worker processes. [default: one per core, or two per GPU]")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")]
CheckpointFile = Annotated[Path | None, Option(metavar="FILE", help="The model. [default: the bundled WLASL2000]")]
Vocabulary = Annotated[
    str | None,
    Option(metavar="NAME|FILE", help="Only these glosses: wlasl100, wlasl300, wlasl1000, or a list in a file."),
]
NewCheckpoint = Annotated[Path, Option(metavar="FILE", help="The .safetensors file to write.")]
Videos = Annotated[
    Path | None,
    Option(metavar="PATH", help="The directory of a manifest's or annotation file's videos, or one .eaf file's video."),
]
Split = Annotated[str, Option(metavar="NAME", help="Which split, or splits joined by +, of data that has several.")]


def add_option_group(name: str, build: Callable[..., Any]) -> Callable[[Callable[..., Any]], Command]:
    """Give a command the options of `build`, and pass it their result as `name`. Typer has no option groups."""

    def decorate(command: Callable[..., Any]) -> Command:
        group_parameters = inspect.signature(build).parameters
        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for parameter in (*inspect.signature(command).parameters.values(), *group_parameters.values())
            if parameter.name != name
        ]

        @functools.wraps(command)
        def wrapper(**values: Any) -> Any:
            group_value = build(**{key: values.pop(key) for key in group_parameters})
            return command(**values, **{name: group_value})

        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def _build_pose_options(
    pose: Annotated[
        Literal["blaze", "hrnet", "mmpose"] | None,
        Option(help="The pose estimator. [default: the checkpoint's, or blaze]"),
    ] = None,
    pose_weights: Annotated[
        str | None,
        Option(metavar="PATH", help="blaze: a directory. hrnet, mmpose: a file, or w48, w48-sam-slr or w32."),
    ] = None,
    pose_config: Annotated[
        str | None, Option(metavar="FILE", help="mmpose: a config file, or one's name in MMPose.")
    ] = None,
    flip_test: Annotated[
        bool | None, Option(help="Average with the mirrored frame. [default: off for hrnet, the config's for mmpose]")
    ] = None,
    full_precision: Annotated[bool, Option("--full-precision", help="Estimate poses in float32.")] = False,
    device: Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
) -> "PoseOptions":
    return slrpipe.PoseOptions(pose or "", pose_weights, pose_config, flip_test, full_precision, device)


with_pose = add_option_group("options", _build_pose_options)


@with_pose
def _build_recognizer(
    options: "PoseOptions",
    vocabulary: Vocabulary = None,
    checkpoint: CheckpointFile = None,
) -> "Recognizer":
    return slrpipe.Recognizer(checkpoint, vocabulary=vocabulary, pose=options, device=options.device)


with_recognizer = add_option_group("recognizer", _build_recognizer)

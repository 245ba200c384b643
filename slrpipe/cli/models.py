"""The commands that create, evaluate and describe checkpoints."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import slrpipe
from slrpipe.cli.options import (
    CheckpointFile,
    Json,
    NewCheckpoint,
    Split,
    Videos,
    Vocabulary,
    Workers,
    with_pose,
    with_recognizer,
)
lazy from slrpipe.cli.printing import print_evaluation, print_info, print_teaching_report

if TYPE_CHECKING:
    from slrpipe import PoseOptions, Recognizer

Data = Annotated[
    list[Path],
    Argument(
        metavar="DATA...",
        help="A directory for each gloss, a manifest, .eaf files, WLASL or MS-ASL JSON, a keypoint set, or "
        "*_data_joint.npy.",
    ),
]
Glosses = Annotated[Path | None, Option(metavar="FILE", help="The glosses, in class order.")]
Tiers = Annotated[
    list[str] | None, Option(metavar="NAME", help="The tier of .eaf files that holds the glosses. May be repeated.")
]
TierSigner = Annotated[
    int | None, Option(min=1, metavar="N", help="Who signs that tier, as spot counts. [default: who moves most in it]")
]
StreamFile = Annotated[Path | None, Option(metavar="FILE", help="That stream's .pt file.")]


@with_pose
def train(
    options: "PoseOptions",
    data: Data,
    out: NewCheckpoint,
    val: Annotated[
        list[Path] | None, Option(metavar="DATA", help="Held-out clips, for curves and calibration.")
    ] = None,
    val_signers: Annotated[
        list[str] | None, Option(metavar="ID,...", help="Hold these signers' clips out of DATA, and validate on them.")
    ] = None,
    recipe: Annotated[str, Option(metavar="NAME|FILE", help="default, paper, or a TOML file.")] = "default",
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="[default: the recipe's]")] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="[default: the recipe's]")] = None,
    start: Annotated[Path | None, Option("--from", metavar="FILE", help="Fine-tune this checkpoint.")] = None,
    split: Split = "train",
    glosses: Glosses = None,
    videos: Videos = None,
    tier: Tiers = None,
    signer: TierSigner = None,
    workers: Workers = None,
) -> None:
    """Train a model. The same command resumes an interrupted run."""
    slrpipe.train(
        data,
        out,
        val=val or (),
        val_signers=val_signers or (),
        recipe=recipe,
        epochs=epochs,
        seed=seed,
        start=start,
        split=split,
        glosses=glosses,
        videos=videos,
        tier=tier or (),
        signer=signer,
        pose=options,
        workers=workers,
        progress=True,
    )


@with_recognizer
def evaluate(
    recognizer: "Recognizer",
    data: Data,
    split: Split = "test",
    confusion: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the confusion matrix to a new .png file.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write each clip's ranking to a new .csv file.")] = None,
    compare: Annotated[
        Path | None, Option(metavar="FILE", help="Also score this checkpoint on the same clips.")
    ] = None,
    json: Json = False,
    glosses: Glosses = None,
    videos: Videos = None,
    tier: Tiers = None,
    signer: TierSigner = None,
    workers: Workers = None,
) -> None:
    """Score a model on labelled clips. A clip without a prediction counts as wrong."""
    evaluation = slrpipe.evaluate(
        data,
        recognizer,
        split=split,
        videos=videos,
        tier=tier or (),
        signer=signer,
        glosses=glosses,
        confusion=confusion,
        out=out,
        compare=compare,
        workers=workers,
        progress=True,
    )
    print_evaluation(evaluation, json=json)


@with_pose
def teach(
    options: "PoseOptions",
    data: Data,
    out: NewCheckpoint,
    add: Annotated[bool, Option("--add", help="Keep the checkpoint's own glosses too.")] = False,
    checkpoint: CheckpointFile = None,
    json: Json = False,
    split: Split = "train",
    glosses: Glosses = None,
    videos: Videos = None,
    tier: Tiers = None,
    signer: TierSigner = None,
    workers: Workers = None,
) -> None:
    """Create a checkpoint for new signs, in any sign language, from one to five clips of each."""
    report = slrpipe.teach(
        data,
        out,
        checkpoint=checkpoint,
        add=add,
        split=split,
        glosses=glosses,
        videos=videos,
        tier=tier or (),
        signer=signer,
        pose=options,
        workers=workers,
        progress=True,
    )
    print_teaching_report(report, json=json)
    if report.failures:
        raise Exit(1)


def import_(
    glosses: Annotated[Path, Option(metavar="FILE", help="The glosses, in class order.")],
    out: NewCheckpoint,
    joint: StreamFile = None,
    bone: StreamFile = None,
    joint_motion: StreamFile = None,
    bone_motion: StreamFile = None,
    window: Annotated[int, Option(metavar="N", help="The frames that the networks read: 100 for AUTSL.")] = 120,
) -> None:
    """Convert the DSTA-SLR authors' checkpoints, any subset of the four streams."""
    slrpipe.import_checkpoints(
        out, glosses, joint=joint, bone=bone, joint_motion=joint_motion, bone_motion=bone_motion, window=window
    )


def export(
    out: Annotated[Path, Option(metavar="FILE", help="The .onnx file to write.")],
    checkpoint: CheckpointFile = None,
    vocabulary: Vocabulary = None,
) -> None:
    """Write a model as an ONNX graph, from normalised joints to fused scores."""
    slrpipe.export(out, checkpoint, vocabulary=vocabulary)


def info(
    checkpoint: CheckpointFile = None,
    glosses: Annotated[bool, Option("--glosses", help="Print only the glosses, all of them, one a line.")] = False,
    json: Json = False,
) -> None:
    """Show a checkpoint, its glosses, the devices and the cached models."""
    print_info(slrpipe.info(checkpoint), only_glosses=glosses, json=json)

"""The command that serves the review page."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import slrpipe
from slrpipe.cli.options import CheckpointFile, Fps


def review(
    results: Annotated[Path, Argument(help="The .csv or .jsonl rows of recognize, spot or search.")],
    out: Annotated[Path, Option(metavar="FILE", help="The .csv file of corrections. Run again to resume.")],
    video: Annotated[Path | None, Option(metavar="FILE", help="The recording of rows that have no path.")] = None,
    checkpoint: CheckpointFile = None,
    fps: Fps = None,
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", show_default=False, help="The port. [default: any free one]")
    ] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's URL.")] = False,
) -> None:
    """Check and correct glosses in a browser. teach, train and evaluate read the corrections."""
    slrpipe.serve_review(
        results,
        out,
        video=video,
        checkpoint=checkpoint,
        fps=fps,
        port=port,
        open_browser=not no_browser,
        on_listening=partial(print, flush=True),
    )

"""Serve the review page on the loopback interface."""

import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from slrpipe.errors import require_extra
from slrpipe.utils.logs import get_logger
lazy from slrpipe.models.checkpoint import get_checkpoint_path, read_metadata
lazy from slrpipe.models.synonyms import SynonymIndex
lazy from slrpipe.video.sampling import resolve_fps

logger = get_logger(__name__)


def serve_review(
    results: str | Path,
    out: str | Path,
    *,
    video: str | Path | None = None,
    checkpoint: str | Path | None = None,
    fps: float | None = None,
    port: int = 0,
    open_browser: bool = True,
    on_listening: Callable[[str], object] = print,
) -> None:
    """Serve a [page](review.md) for checking and correcting glosses, until SIGINT or SIGTERM.

    Args:
        results: The `.csv` or `.jsonl` rows of `recognize`, `spot` or `search`. It is never changed.
        out: The `.csv` corrections file, which is a manifest. If an earlier review wrote it, that review resumes.
        video: The recording of the rows that have no `path`, as `spot` 0.4.0 wrote them.
        checkpoint: The model whose glosses the search box completes. The default is the bundled model.
        fps: The frame rate of pose files, if the command that wrote `results` was given one.
        port: The TCP port on 127.0.0.1. With 0, the system chooses a free one.
        open_browser: Open the page in the default browser.
        on_listening: Called with the page's URL, which contains the access token, once the server is listening.

    Raises:
        InputError: `results` is unreadable, `video` is missing, or `fps` is not positive.
        SlrpipeError: `out` is another kind of file or is open in another review, the rows need `video`, `port` is in
            use, `checkpoint` is unreadable, or the extra `review` is not installed.
    """
    with require_extra("review"):
        from slrpipe.review.access import AccessControl
        from slrpipe.review.corrections import open_corrections
        from slrpipe.review.http_server import HttpServer, create_listener
        from slrpipe.review.identity import compute_row_keys
        from slrpipe.review.routes import Handlers, create_app
        from slrpipe.review.rows import read_result_rows
        from slrpipe.review.session import ReviewSession

    results_path, fps = Path(results), None if fps is None else resolve_fps(fps)
    synonyms = _read_synonyms(checkpoint) if checkpoint else {}
    rows = read_result_rows(results_path)
    keys = compute_row_keys(rows, results_path, Path(video) if video else None)
    with create_listener(port) as listener, open_corrections(Path(out)) as corrections:
        session = ReviewSession(rows, keys, corrections, fps)
        app = AccessControl(create_app(Handlers(session, results_path.name, synonyms, lambda: server.should_exit)))
        server: HttpServer = HttpServer(app, on_stopped=corrections.compact)
        origin = "http://{}:{}".format(*listener.getsockname())
        with suppress(KeyboardInterrupt):
            on_listening(origin + app.page_path)
            logger.info("%s", f"{len(session.decisions):,} of {len(rows):,} rows are reviewed. Stop with Ctrl-C.")
            if open_browser:  # on a thread, since a terminal's browser blocks
                threading.Thread(target=webbrowser.open, args=[origin + app.create_launch_path()], daemon=True).start()
            if not checkpoint:  # its imports are slow, and here they overlap the browser's start-up
                synonyms.update(_read_synonyms(None))
            server.run([listener])


def _read_synonyms(checkpoint: str | Path | None) -> dict[str, tuple[str, ...]]:
    """Return the synonyms of each of the model's glosses."""
    metadata = read_metadata(get_checkpoint_path(checkpoint))
    index = SynonymIndex(metadata.synonyms, metadata.glosses)
    return {gloss: index.list_synonyms(gloss_index) for gloss_index, gloss in enumerate(metadata.glosses)}

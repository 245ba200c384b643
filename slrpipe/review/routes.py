"""The page's HTTP interface. A request names a row by its index, and never a file.

The handlers run on the event loop, which serialises their access to the session. Only clips are encoded on threads.
"""

import asyncio
import json
import math
import mimetypes
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from slrpipe.errors import InputError, SlrpipeError
from slrpipe.review.rows import Seconds
from slrpipe.review.session import DecisionRequest, QueueOptions, ReviewSession
lazy from slrpipe.review import clips
lazy from slrpipe.review.elan import save_reviewed_spans

STATIC_DIRECTORY = Path(__file__).with_name("static")
MAX_REQUEST_BYTES = 1 << 16
CANCELLATION_POLL_SECONDS = 0.02
MAX_ENCODER_COUNT = 3  # the page prefetches two clips at a time, which leaves one encoder for the current row


class ClipRequest(msgspec.Struct, forbid_unknown_fields=True):
    start: Seconds = 0.0
    end: float = math.inf
    original: bool = False  # allows the whole file as it is, which needs no encoding


class AsciiJsonResponse(JSONResponse):
    """Escapes every non-ASCII character, since a file name can contain lone surrogates."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


def create_app(handlers: Handlers) -> Starlette:
    mimetypes.add_type("text/javascript", ".js")  # the Windows registry may have a type that browsers do not run
    routes = [
        Route("/session", handlers.get_session),
        Route("/progress", handlers.get_progress),
        Route("/queue", handlers.get_queue),
        Route("/rows", handlers.get_rows),
        Route("/rows/{index:int}/clip", handlers.get_clip),
        Route("/rows/{index:int}/decision", handlers.put_decision, methods=["PUT"]),
        Route("/rows/{index:int}/elan", handlers.post_elan, methods=["POST"]),
        Route("/undo", handlers.post_undo, methods=["POST"]),
        Mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True)),
    ]
    error_handlers = dict.fromkeys((SlrpipeError, OSError, msgspec.DecodeError), _report_error)
    return Starlette(routes=routes, exception_handlers=error_handlers, max_body_size=MAX_REQUEST_BYTES)


async def _report_error(request: Request, error: Exception) -> Response:
    return AsciiJsonResponse({"error": str(error)}, 422 if isinstance(error, InputError | msgspec.DecodeError) else 500)


class Handlers:
    """`synonyms` has a key for each gloss of the model. `is_stopping` returns whether the server is shutting down."""

    def __init__(
        self,
        session: ReviewSession,
        results_name: str,
        synonyms: Mapping[str, Sequence[str]],
        is_stopping: Callable[[], bool],
    ) -> None:
        self.session, self._results_name, self._synonyms = session, results_name, synonyms
        self._is_stopping = is_stopping
        self._encoder_semaphore = asyncio.Semaphore(MAX_ENCODER_COUNT)

    async def get_session(self, request: Request) -> Response:
        session = self.session
        row_glosses = sorted(set(session.list_row_glosses()) - {""})
        return AsciiJsonResponse(
            {
                "results": self._results_name,
                "corrections": session.corrections.path.name,
                "synonyms": [
                    (gloss, self._synonyms.get(gloss, ())) for gloss in sorted({*self._synonyms, *row_glosses})
                ],
                "glosses": row_glosses,
                "signers": sorted({row.signer for row in session.rows if row.signer}),
            }
        )

    async def get_progress(self, request: Request) -> Response:
        return AsciiJsonResponse(self.session.get_progress())

    async def get_queue(self, request: Request) -> Response:
        session = self.session
        indices = session.select_rows(msgspec.convert(dict(request.query_params), QueueOptions, strict=False))
        return AsciiJsonResponse(
            {"indices": indices, "reviewed": list(session.decisions), "progress": session.get_progress()}
        )

    async def get_rows(self, request: Request) -> Response:
        indices = msgspec.convert(request.query_params.getlist("index"), list[int], strict=False)
        return AsciiJsonResponse([self._describe_row(self._require_index(index)) for index in indices])

    async def get_clip(self, request: Request) -> Response:
        session, index = self.session, self._require_index(request.path_params["index"])
        options = msgspec.convert(dict(request.query_params), ClipRequest, strict=False)
        path, signer = Path(session.keys[index][0]), session.rows[index].signer
        clip = await asyncio.to_thread(clips.read_original_clip, path) if options.original else None
        try:
            encode = partial(clips.encode_clip, path, options.start, options.end, signer, session.fps)
            clip = clip or await self._run_encoder(request, encode)
        except clips.EncodingCancelledError:
            return Response(status_code=503)
        timing = {
            "start": clip.start,
            "end": clip.end,
            "frameInterval": clip.frame_interval,
            "isTruncated": clip.is_truncated,
        }
        return Response(clip.content, headers={"Clip-Timing": json.dumps(timing)}, media_type="video/mp4")

    async def _run_encoder[Result](self, request: Request, encode: Callable[[threading.Event], Result]) -> Result:
        """Call `encode` on a thread. Its event is set if the page moves on, or if the server is stopping."""
        cancellation = threading.Event()
        async with self._encoder_semaphore:
            task = asyncio.create_task(asyncio.to_thread(encode, cancellation))
            while not task.done():
                if self._is_stopping() or await request.is_disconnected():
                    cancellation.set()
                await asyncio.wait([task], timeout=CANCELLATION_POLL_SECONDS)
        return task.result()

    async def put_decision(self, request: Request) -> Response:
        index = self._require_index(request.path_params["index"])
        self.session.decide(index, msgspec.json.decode(await request.body(), type=DecisionRequest))
        return self._report_change(index)

    async def post_undo(self, request: Request) -> Response:
        return self._report_change(self.session.undo())

    async def post_elan(self, request: Request) -> Response:
        recording, _ = self.session.keys[self._require_index(request.path_params["index"])]
        path, span_count, shortened_count = save_reviewed_spans(self.session.corrections, recording)
        return AsciiJsonResponse({"path": str(path), "spanCount": span_count, "shortenedCount": shortened_count})

    def _require_index(self, index: int) -> int:
        if not 0 <= index < len(self.session.rows):
            raise HTTPException(404, f"there is no row {index}")
        return index

    def _report_change(self, index: int) -> Response:
        return AsciiJsonResponse({"row": self._describe_row(index), "progress": self.session.get_progress()})

    def _describe_row(self, index: int) -> dict[str, Any]:
        row, decision = self.session.rows[index], self.session.decisions.get(index)
        predictions = [
            msgspec.structs.asdict(candidate)
            | {"synonyms": candidate.synonyms or self._synonyms.get(candidate.gloss, ())}
            for candidate in row.predictions or ()
        ]
        return msgspec.structs.asdict(row) | {
            "index": index,
            "path": row.path or self.session.keys[index][0],
            "predictions": predictions,
            "decision": decision and asdict(decision),
        }

"""Videos and poses to ranked glosses: `load_pose`, then `preprocess_clip`, then `predict`."""

import hashlib
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from slrpipe.data.discovery import Paths, find_inputs
from slrpipe.data.sources import Clip, ClipLoader, LoadedClip, Source, get_clip_path
from slrpipe.data.workers import open_pose_pool
from slrpipe.errors import InputError, SlrpipeError, prefix_errors_with_source, wrap_os_errors
from slrpipe.inference.ranking import OUT_OF_RANGE_MESSAGE, rank_scores
from slrpipe.inference.results import Result, Verification
from slrpipe.inference.sign_detection import SignDetector
from slrpipe.inference.streaming import SignStream
from slrpipe.inference.vocabulary import Vocabulary, require_known_glosses, select_class_indices
from slrpipe.models.backends import Ensemble, load_ensemble
from slrpipe.models.checkpoint import get_checkpoint_path, read_checkpoint
from slrpipe.models.classifier import Classifier, normalize_vectors
from slrpipe.models.scoring import VocabularyScorer, VocabularyScores, compute_similarities
from slrpipe.parallel.options import ExecutionOptions
from slrpipe.parallel.pool import WorkerPool
from slrpipe.pose.estimators.factory import load_estimator
from slrpipe.pose.options import PoseOptions
from slrpipe.preprocessing.normalization import Joints
from slrpipe.preprocessing.profiles import get_profile
from slrpipe.utils.files import compute_sha256
from slrpipe.utils.logs import get_logger
from slrpipe.utils.progress import open_progress_bar

logger = get_logger(__name__)

VERIFICATION_THRESHOLD = 0.24
_LOADING_LOCK = threading.Lock()


class Recognizer:
    """A checkpoint, a vocabulary and a pose estimator. Each network is loaded on first use.

    It is safe to share between threads. It keeps its networks, and the worker processes of `recognize_all`, until
    `close`, the end of a `with` block, or its garbage collection.

    Args:
        checkpoint: A `.safetensors` file. The default is the bundled WLASL2000 model.
        vocabulary: Rank only these glosses: `wlasl100`, `wlasl300`, `wlasl1000`, a gloss list file, or a sequence.
        pose: The pose estimator's name or options. The default is the estimator that the checkpoint names.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.

    Raises:
        SlrpipeError: The checkpoint is unreadable, the device is absent, or the model lacks a gloss of `vocabulary`.
    """

    def __init__(
        self,
        checkpoint: str | Path | None = None,
        *,
        vocabulary: Vocabulary | None = None,
        pose: str | PoseOptions | None = None,
        device: str = "auto",
    ) -> None:
        self.checkpoint_path = get_checkpoint_path(checkpoint)
        self.checkpoint = read_checkpoint(self.checkpoint_path)
        metadata = self.checkpoint.metadata
        self.class_indices = select_class_indices(metadata.glosses, vocabulary)
        self.glosses = [metadata.glosses[index] for index in self.class_indices]
        pose_options = PoseOptions.resolve(pose, metadata.estimator, device)
        self.device = pose_options.device
        self.loader = ClipLoader(pose_options, get_profile(metadata.profile))
        self._pools: dict[int | None, WorkerPool] = {}  # by the requested number of workers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, object]:
        """A pickled copy loads its own networks and starts its own workers."""
        return {name: value for name, value in vars(self).items() if name != "_ensemble"} | {"_pools": {}}

    def close(self) -> None:
        """Stop the worker processes, and unload the networks. A later call loads them again."""
        while self._pools:
            self._pools.popitem()[1].close()
        for name in ("_ensemble", "_classifier"):
            vars(self).pop(name, None)
        load_estimator.cache_clear()

    def recognize(
        self, clip: Clip, *, topk: int = 5, fps: float | None = None, vocabulary: Vocabulary | None = None
    ) -> Result:
        """Rank the glosses for one clip, in this process.

        Args:
            clip: A video or pose file, as a path, `bytes` or a binary file object; a `Pose`; keypoints (T, 133, 3);
                or RGB frames (H, W, 3) of `uint8`.
            topk: The number of predictions.
            fps: The frame rate of keypoint arrays and RGB frames (default 25). It overrides a pose file's own rate.
            vocabulary: Rank only these glosses in this call, in place of the recognizer's own vocabulary.

        Returns:
            The ranking.

        Raises:
            InputError: The clip is unreadable, or shows no person, no sign or several signs.
        """
        scorer = self._get_scorer(vocabulary)
        embeddings, loaded_clip = self.embed_clip(clip, fps)
        [result] = self.rank_embeddings(embeddings, topk, scorer)
        return self._complete_result(result, get_clip_path(clip), loaded_clip, scorer)

    def embed(self, clip: Clip, *, fps: float | None = None) -> np.ndarray:
        """Compute the embedding that `teach` averages. The dot product of two is their mean cosine over the streams.

        Args:
            clip: Any input of `recognize`.
            fps: As in `recognize`.

        Returns:
            A one-dimensional unit vector of `float32`.

        Raises:
            InputError: As in `recognize`.
        """
        return normalize_vectors(normalize_vectors(self.embed_clip(clip, fps)[0]).ravel())

    def verify(
        self, clip: Clip, gloss: str, *, threshold: float = VERIFICATION_THRESHOLD, fps: float | None = None
    ) -> Verification:
        """Test whether a clip shows one given sign. The other glosses and the vocabulary do not affect the result.

        Args:
            clip: Any input of `recognize`.
            gloss: Any gloss of the checkpoint. The score is the highest among it and its synonyms.
            threshold: The lowest score to accept. The default is [tuned](benchmarks.md#verification) for the bundled
                model.
            fps: As in `recognize`.

        Returns:
            The decision and its score.

        Raises:
            InputError: The checkpoint lacks `gloss`, or the clip is unusable, as in `recognize`.
            SlrpipeError: The checkpoint has no cosine classifier.
        """
        metadata = self.checkpoint.metadata
        if not metadata.network.embedding:
            raise SlrpipeError(
                f"{self.checkpoint_path}: `verify` needs a cosine classifier, but network.embedding is 0"
            )
        [gloss] = require_known_glosses([gloss], metadata.glosses)
        [similarities] = compute_similarities(self._classifier(self.embed_clip(clip, fps)[0]), metadata.network)
        mask = self._scorer.unrestricted_synonyms.get_mask(metadata.glosses.index(gloss))
        score = round(similarities[mask].max().item(), 6)
        return Verification(gloss, score >= threshold, score)

    def open_stream(self, *, topk: int = 5, vocabulary: Vocabulary | None = None) -> SignStream:
        """Start recognising the signs of a video whose frames the caller pushes.

        Args:
            topk: The number of predictions for each sign.
            vocabulary: Rank only these glosses in this stream, in place of the recognizer's own vocabulary.

        Returns:
            A stream that is independent of any other.
        """
        return SignStream(replace(self.create_sign_detector(topk, vocabulary), requires_person=False))

    def recognize_all(
        self,
        paths: Paths,
        *,
        topk: int = 5,
        fps: float | None = None,
        vocabulary: Vocabulary | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: bool = False,
    ) -> Iterator[Result]:
        """Rank the glosses for many files, in worker processes.

        Args:
            paths: Videos, pose files, and directories of them.
            topk: The number of predictions for each file.
            fps: The frame rate of every pose file, in place of its own or the default of 25.
            vocabulary: Rank only these glosses in this call, in place of the recognizer's own vocabulary.
            workers: The number of worker processes. The default is one for each core, or two for each GPU.
            scheduler: The address of a Dask scheduler, to run on its cluster.
            progress: Show a progress bar on stderr.

        Yields:
            One result for each file, in order. A file that fails has an `error`.

        Raises:
            SlrpipeError: `paths` holds no input, or the workers cannot run.
        """
        execution = ExecutionOptions(workers, scheduler, progress)
        for results in self.recognize_in_batches(find_inputs(paths).paths, topk, fps, execution, vocabulary):
            yield from results

    def recognize_in_batches(
        self,
        paths: Sequence[str],
        topk: int,
        fps: float | None,
        execution: ExecutionOptions,
        vocabulary: Vocabulary | None = None,
    ) -> Iterator[list[Result]]:
        """Yield the results of the files `paths`, in order, in batches of those that finished together."""
        if not paths:
            return
        remaining_paths = iter(paths)
        with (
            self.open_pool(execution) as pool,
            open_progress_bar("Recognising", len(paths), show=execution.progress) as advance,
        ):
            sources = (Source(Path(path).absolute(), fps=fps) for path in paths)
            batches = pool.map_ordered(self.loader.load_clip, sources)
            _, scorer = self.ensemble, self._get_scorer(vocabulary)  # loaded while the workers read the first clips
            for batch in batches:
                clips = [clip.joints for clip in batch if not isinstance(clip, InputError)]
                ranked, results = iter(self.predict(clips, topk, scorer)), []
                for clip, path in zip(batch, remaining_paths, strict=False):
                    if isinstance(clip, InputError):
                        results.append(replace(Result.from_error(clip), path=path))
                    else:
                        _log_signer_choice(path, clip.person_count)
                        results.append(self._complete_result(next(ranked), path, clip, scorer))
                yield results
                advance(len(batch))

    def create_sign_detector(self, topk: int, vocabulary: Vocabulary | None = None) -> SignDetector:
        _, scorer = self.ensemble, self._get_scorer(vocabulary)  # loaded now, so that the first sign is not delayed
        return self._create_detector(topk, scorer)

    def _create_detector(self, topk: int, scorer: VocabularyScorer) -> SignDetector:
        return SignDetector(self.loader, lambda joints: self.predict([joints], topk, scorer)[0], len(scorer.glosses))

    def _complete_result(self, result: Result, path: str, clip: LoadedClip, scorer: VocabularyScorer) -> Result:
        """Add the clip's details. The result is not confident if the clip splits into different signs."""
        if result.confident and clip.sequence_pose:
            signs = self._create_detector(1, scorer).detect_in_single_sign_clip(clip.sequence_pose)
            result = replace(result, confident=len({sign.predictions[0].gloss for sign in signs}) < 2)
        return replace(result, path=path, people=clip.person_count)

    def predict(self, clips: Sequence[Joints], topk: int, scorer: VocabularyScorer | None = None) -> list[Result]:
        """Rank the glosses for preprocessed clips."""
        return self.rank_embeddings(self.ensemble.compute_embeddings(clips), topk, scorer) if clips else []

    def rank_embeddings(
        self, embeddings: np.ndarray, topk: int, scorer: VocabularyScorer | None = None
    ) -> list[Result]:
        """Rank the glosses for embeddings (N, streams, features), without loading a network."""
        if topk < 1:
            raise SlrpipeError(f"topk must be at least 1, got {topk}")
        scorer = scorer or self._scorer
        scores = scorer(self._classifier(embeddings))
        return list(rank_scores(scores, scorer.glosses, topk, lambda score: float(f"{score:.6g}")))

    def embed_clip(self, clip: Clip, fps: float | None) -> tuple[np.ndarray, LoadedClip]:
        """Return the embeddings (1, streams, features) of a clip of one sign, and the preprocessed clip."""
        with prefix_errors_with_source(name := get_clip_path(clip) or "the clip"):
            loaded_clip = self.loader.preprocess_pose(self.loader.load_pose(clip, fps))
            if not np.isfinite(embeddings := self.ensemble.compute_embeddings([loaded_clip.joints])).all():
                raise InputError(OUT_OF_RANGE_MESSAGE)
        _log_signer_choice(name, loaded_clip.person_count)
        return embeddings, loaded_clip

    def open_pool(self, execution: ExecutionOptions) -> AbstractContextManager[WorkerPool]:
        """Connect to a cluster for one job, or return the local workers that this recognizer keeps."""
        if execution.scheduler:
            return open_pose_pool(self.loader.pose_options, execution)
        with _LOADING_LOCK:
            if execution.workers not in self._pools:
                self._pools[execution.workers] = open_pose_pool(self.loader.pose_options, execution)
            return nullcontext(self._pools[execution.workers])

    def hash_settings(self, *job_settings: object, includes_vocabulary: bool = True) -> str:
        """Return a string that changes with the checkpoint, the vocabulary, the pose estimator and `job_settings`."""
        class_indices = self.class_indices if includes_vocabulary else None
        settings = self.checksum, class_indices, self.loader.pose_options.compute_fingerprint(), *job_settings
        return hashlib.sha256(ascii(settings).encode()).hexdigest()[:16]

    def predict_scores(self, clips: Sequence[Joints]) -> VocabularyScores:
        """Score the vocabulary's glosses for preprocessed clips."""
        return self._scorer(self._classifier(self.ensemble.compute_embeddings(clips)))

    @property
    def ensemble(self) -> Ensemble:
        with _LOADING_LOCK:  # `cached_property` alone builds one for each concurrent caller
            return self._ensemble

    @cached_property
    def _ensemble(self) -> Ensemble:
        return load_ensemble(self.checkpoint, self.device)

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of the checkpoint file."""
        with wrap_os_errors(self.checkpoint_path):
            return compute_sha256(self.checkpoint_path)

    @cached_property
    def _classifier(self) -> Classifier:
        return Classifier(self.checkpoint)

    @cached_property
    def _scorer(self) -> VocabularyScorer:
        return VocabularyScorer(self.checkpoint, self.class_indices)

    def _get_scorer(self, vocabulary: Vocabulary | None) -> VocabularyScorer:
        if vocabulary is None:
            return self._scorer
        return self._scorer.replace_vocabulary(select_class_indices(self.checkpoint.metadata.glosses, vocabulary))


def _log_signer_choice(name: str, person_count: int) -> None:
    if person_count > 1:
        message = "%s: %d people are in view: chose the signer whose hands move most. `spot` ranks every signer"
        logger.warning(message, name, person_count)

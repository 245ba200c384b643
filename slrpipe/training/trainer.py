"""Train one stream for some epochs, from its saved state. Worker processes run this."""

import zlib
from pathlib import Path

import numpy as np
import torch

from slrpipe.data.glosses import normalize_gloss
from slrpipe.errors import SlrpipeError
from slrpipe.models.checkpoint import read_checkpoint
from slrpipe.models.config import Stream
from slrpipe.models.ensemble import average_over_views, build_network, load_weights
from slrpipe.training.batches import BatchLoader
from slrpipe.training.optim import compute_learning_rate
from slrpipe.training.run import EpochMetrics, StreamState, TrainingRun
from slrpipe.training.step import TrainingStep
from slrpipe.utils.devices import resolve_device, wrap_out_of_memory_errors
from slrpipe.utils.heartbeat import send_heartbeat

VALIDATIONS_PER_RUN = 8


def train_stream(run: TrainingRun, device: str, last_epoch: int, stream: Stream) -> None:
    """Continue `stream` through `last_epoch`, and save its state. This is a worker's task."""
    with wrap_out_of_memory_errors(f"lower `workers`, or remove {run.directory} and lower the recipe's batch_size"):
        state = run.read_state(stream)
        if len(state.curve) >= last_epoch:
            return
        trainer = StreamTrainer(run, stream, resolve_device(device))
        if state.curve:
            trainer.restore_state(state)
        elif run.parent_path:
            trainer.load_parent_weights(run.parent_path)
        while len(trainer.curve) < last_epoch:
            trainer.train_epoch()
        run.write_state(stream, trainer.get_state())


class StreamTrainer:
    """One stream's network and optimisers, on a device."""

    def __init__(self, run: TrainingRun, stream: Stream, device: torch.device) -> None:
        self.run = run
        self.stream = stream
        self.device = device
        self.curve: list[EpochMetrics] = []
        self._seed_generators(epoch=0)
        self.network = build_network(run.metadata, stream).to(device)
        clips, labels = run.read_split("train")
        class_count = len(run.metadata.glosses)
        class_counts = torch.tensor(np.bincount(labels, minlength=class_count), device=device)
        self._batches = BatchLoader(clips, labels, class_count, stream, run.recipe, device)
        self._step = TrainingStep(self.network, run.recipe, class_counts)

    def get_state(self) -> StreamState:
        optimizer_states = [optimizer.state_dict() for optimizer in self._step.optimizers]
        return StreamState(self.curve, self.network.state_dict(), optimizer_states)

    def restore_state(self, state: StreamState) -> None:
        self.curve = list(state.curve)
        self.network.load_state_dict(state.network)
        for optimizer, optimizer_state in zip(self._step.optimizers, state.optimizers, strict=True):
            optimizer.load_state_dict(optimizer_state)

    def load_parent_weights(self, path: Path) -> None:
        """Load a checkpoint's weights. The classifier's rows for glosses that it lacks keep their initial values."""
        parent = read_checkpoint(path)
        weights = dict(parent.streams[self.stream])
        for name, initial_rows in self.network.classifier.state_dict(prefix="classifier.").items():
            parent_rows = dict(
                zip(map(normalize_gloss, parent.metadata.glosses), weights[name].astype(np.float32), strict=True)
            )
            rows = zip(self.run.metadata.glosses, initial_rows.cpu().numpy(), strict=True)
            weights[name] = np.stack(
                [parent_rows.get(normalize_gloss(gloss), initial_row) for gloss, initial_row in rows]
            )
        load_weights(self.network, weights)

    def train_epoch(self) -> None:
        """Train the next epoch, and append its metrics to `curve`."""
        recipe, epoch, steps_per_epoch = self.run.recipe, len(self.curve) + 1, len(self._batches)
        self.network.train()
        totals = torch.zeros(2, device=self.device)  # the loss and top-1, on the device to avoid synchronising
        batches = self._batches.iterate_epoch(self._seed_generators(epoch), epoch)
        for step_count, (inputs, targets) in enumerate(batches, (epoch - 1) * steps_per_epoch + 1):
            learning_rate = compute_learning_rate(recipe, (step_count - 0.5) / (steps_per_epoch * recipe.epochs))
            totals += self._step(inputs, targets, learning_rate, step_count)
            send_heartbeat()
        if not totals.isfinite().all():
            raise SlrpipeError(f"the {self.stream} stream diverged in epoch {epoch}: lower the recipe's learning_rate")
        loss, top1 = (totals / steps_per_epoch).tolist()
        is_due = epoch * VALIDATIONS_PER_RUN // recipe.epochs > (epoch - 1) * VALIDATIONS_PER_RUN // recipe.epochs
        val_top1 = self._compute_validation_accuracy() if is_due and self.run.has_split("val") else None
        metrics = EpochMetrics(self.stream, epoch, round(learning_rate, 7), round(loss, 4), round(top1, 2), val_top1)
        self.curve.append(metrics)

    def _seed_generators(self, epoch: int) -> np.random.Generator:
        """Seed torch's global generator and return NumPy's. A seed for each epoch makes resuming exact."""
        seed = zlib.crc32(f"{self.run.recipe.seed} {self.stream} {epoch}".encode())
        torch.manual_seed(seed)
        return np.random.default_rng(seed)

    @torch.no_grad()
    def _compute_validation_accuracy(self) -> float:
        clips, labels = self.run.read_split("val")
        batch_size, correct_count = self.run.recipe.batch_size, 0
        self.network.eval()
        for start in range(0, len(clips), batch_size):
            batch = slice(start, start + batch_size)
            logits = average_over_views(
                self.network, np.array(clips[batch]), self.stream, self.run.metadata, self.device
            )
            correct_count += int((logits.argmax(1).cpu().numpy() == labels[batch]).sum())
            send_heartbeat()
        return round(100 * correct_count / len(labels), 2)

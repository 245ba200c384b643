"""One optimisation step of a stream's network."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from slrpipe.models.dsta import DSTA
from slrpipe.training.optim import build_optimizers
from slrpipe.training.recipe import Recipe
from slrpipe.utils.devices import has_bfloat16

MIN_BATCH_NORM_MOMENTUM = 0.1


class TrainingStep:
    def __init__(self, network: DSTA, recipe: Recipe, class_counts: Tensor) -> None:
        """`class_counts` is each gloss's number of training clips, on the network's device."""
        self._network = network
        self._recipe = recipe
        # Logit adjustment: with the class prior added in training, the network does not learn to favour common glosses.
        self._log_prior = recipe.balance * class_counts.clamp(min=1).log()
        self._uses_bfloat16 = recipe.bfloat16 and has_bfloat16(class_counts.device)
        self._batch_norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d)]
        self.optimizers = build_optimizers(network, recipe, torch.bfloat16 if self._uses_bfloat16 else torch.float32)

    def __call__(self, inputs: Tensor, targets: Tensor, learning_rate: float, step_count: int) -> Tensor:
        """Update the network, and return the batch's loss and top-1 in percent. `step_count` includes this step."""
        # A cumulative average at first, or a short run would retain much of the initial statistics.
        for batch_norm in self._batch_norms:
            batch_norm.momentum = max(MIN_BATCH_NORM_MOMENTUM, 1 / step_count)
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=self._uses_bfloat16):
            branch_embeddings = self._network.compute_branch_embeddings(inputs, self._recipe.block_batch_size)
        branch_logits = self._network.compute_branch_logits([embeddings.float() for embeddings in branch_embeddings])
        loss = self._compute_loss(branch_logits, targets)
        loss.backward()
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
            optimizer.step()
            optimizer.zero_grad()
        clip_count = len(branch_logits[0])  # the clips that every branch read
        predictions = torch.stack([logits[:clip_count] for logits in branch_logits]).sum(0).argmax(1)
        return torch.stack([loss.detach(), 100 * (predictions == targets[:clip_count].argmax(1)).float().mean()])

    def _compute_loss(self, branch_logits: list[Tensor], targets: Tensor) -> Tensor:
        """Return the mean of the branches' cross-entropies with `targets` (N, glosses), after adjustment and margin."""
        offsets, smoothing = self._log_prior - self._recipe.margin * targets, self._recipe.label_smoothing
        losses = [
            F.cross_entropy(logits + offsets[: len(logits)], targets[: len(logits)], label_smoothing=smoothing)
            for logits in branch_logits
        ]
        return torch.stack(losses).mean()

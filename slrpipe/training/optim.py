"""The optimisers and the learning-rate schedule."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from slrpipe.models.dsta import DSTA
from slrpipe.training.recipe import Recipe

NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5
ADAMW_UPDATE_RMS = 0.2
MIN_MUON_DIMENSION = 16  # AdamW optimises narrower matrices


class Muon(torch.optim.Optimizer):
    """Muon (Jordan et al., 2024) with Nesterov momentum, and updates scaled to AdamW's root mean square.

    `torch.optim.Muon` always multiplies in bfloat16. Most CPUs emulate that, which then dominates the training time.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        *,
        dtype: torch.dtype,
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})
        self.dtype = dtype  # of the orthogonalisation

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            lr, momentum = group["lr"], group["momentum"]
            for matrix in group["params"]:
                state = self.state[matrix]
                if not state:
                    state["momentum_buffer"] = torch.zeros_like(matrix)
                update = matrix.grad.lerp(state["momentum_buffer"].lerp_(matrix.grad, 1 - momentum), momentum)
                update = _orthogonalize(F.normalize(update.flatten(), dim=0).view_as(update).to(self.dtype))
                matrix.mul_(1 - lr * group["weight_decay"])
                matrix.sub_(update, alpha=ADAMW_UPDATE_RMS * max(matrix.shape) ** 0.5 * lr)


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Move every singular value, which must be at most 1, close to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


def build_optimizers(network: DSTA, recipe: Recipe, muon_dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    """Return SGD, or Muon for the hidden linear layers and AdamW for the rest. The caller sets the learning rate."""
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if recipe.optimizer == "sgd":
        return [torch.optim.SGD(parameters, momentum=0.9, nesterov=True, weight_decay=recipe.weight_decay)]
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear) and layer is not network.classifier]
    matrices = [layer.weight for layer in layers if min(layer.weight.shape) >= MIN_MUON_DIMENSION]
    remaining = [parameter for parameter in parameters if not any(parameter is matrix for matrix in matrices)]
    adamw_groups = [
        {"params": [parameter for parameter in remaining if parameter.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [parameter for parameter in remaining if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    adamw = torch.optim.AdamW(adamw_groups, fused=True)
    return [Muon(matrices, weight_decay=recipe.weight_decay, dtype=muon_dtype), adamw] if matrices else [adamw]


def compute_learning_rate(recipe: Recipe, progress: float) -> float:
    """Return the rate at `progress` (0 to 1): a linear warm-up, then step decay at `drops`, or else linear decay."""
    if progress < recipe.warmup:
        return recipe.learning_rate * progress / recipe.warmup
    if recipe.drops:
        return recipe.learning_rate * 0.1 ** sum(progress >= milestone for milestone in recipe.drops)
    return recipe.learning_rate * (1 - progress) / (1 - recipe.warmup)

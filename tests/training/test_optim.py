import pytest
import torch

from slrpipe.training.optim import Muon, compute_learning_rate
from slrpipe.training.recipe import read_recipe


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(16, 48), (40, 16)])
def test_muon_matches_torch_muon(shape, dtype):
    torch.manual_seed(0)
    initial = torch.randn(shape)
    actual, reference = initial.clone(), initial.clone()
    optimizer = Muon([actual], dtype=dtype)
    reference_optimizer = torch.optim.Muon([reference], adjust_lr_fn="match_rms_adamw")
    for _ in range(4):
        actual.grad = reference.grad = torch.randn(shape)
        optimizer.step()
        reference_optimizer.step()
    assert (actual - reference).norm() < 0.04 * (reference - initial).norm()
    torch.testing.assert_close(optimizer.state[actual], reference_optimizer.state[reference])


@pytest.mark.parametrize(
    ("warmup", "drops", "expected_rates"),
    [
        (0.2, (), {0: 0, 0.1: 1, 0.2: 2, 0.6: 1, 1: 0}),
        (0, (), {0: 2, 0.5: 1}),
        (0.2, (0.6, 0.8), {0.1: 1, 0.59: 2, 0.6: 0.2, 0.9: 0.02}),
    ],
    ids=["linear decay", "no warm-up", "step decay"],
)
def test_learning_rate_schedule(warmup, drops, expected_rates):
    recipe = read_recipe("default", learning_rate=2, warmup=warmup, drops=drops)
    actual_rates = {progress: compute_learning_rate(recipe, progress) for progress in expected_rates}
    assert actual_rates == pytest.approx(expected_rates)

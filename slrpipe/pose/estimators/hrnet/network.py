"""HRNet (Sun, Xiao, Liu and Wang, 2019) for inference, built from a state dict with its batch norms folded in."""

import torch.nn.functional as F
from torch import Tensor, nn

from slrpipe.errors import InputError
from slrpipe.pose.wholebody import KEYPOINT_COUNT

type State = dict[str, Tensor]
MODULES_PER_STAGE = {2: 1, 3: 4, 4: 3}  # stage n has n branches, each at half the resolution of the previous one
BLOCKS_PER_BRANCH = 4


class Convolution(nn.Module):
    """A convolution with a bias, then an optional residual sum and an optional ReLU."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int = 1, *, relu: bool = False) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(weight.float(), False), nn.Parameter(bias.float(), False)
        self.stride, self.padding, self.relu = (stride, stride), (weight.shape[2] // 2,) * 2, relu

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        y = F.conv2d(x, self.weight, self.bias, self.stride, self.padding)
        if residual is not None:
            y += residual
        return y.relu_() if self.relu else y


def fold_batch_norm(state: State, conv_name: str, norm_name: str, stride: int = 1, *, relu: bool = True) -> Convolution:
    scale = state[f"{norm_name}.weight"] * (state[f"{norm_name}.running_var"].float() + 1e-5).rsqrt()
    bias = state[f"{norm_name}.bias"] - state[f"{norm_name}.running_mean"] * scale
    return Convolution(state[f"{conv_name}.weight"] * scale[:, None, None, None], bias, stride, relu=relu)


def fold_sequential(state: State, name: str, stride: int = 1, *, relu: bool = True) -> Convolution:
    """Fold the `nn.Sequential` of a convolution and a batch norm that is stored under `name`."""
    return fold_batch_norm(state, f"{name}.0", f"{name}.1", stride, relu=relu)


class ResidualBlock(nn.Module):
    def __init__(self, state: State, name: str, depth: int) -> None:
        super().__init__()
        *body, self.last = (
            fold_batch_norm(state, f"{name}.conv{index}", f"{name}.bn{index}") for index in range(1, depth + 1)
        )
        self.body = nn.Sequential(*body)
        has_projection = f"{name}.downsample.0.weight" in state
        self.skip = fold_sequential(state, f"{name}.downsample", relu=False) if has_projection else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.body(x), self.skip(x))


def build_residual_blocks(state: State, name: str, depth: int) -> nn.Sequential:
    return nn.Sequential(*(ResidualBlock(state, f"{name}.{index}", depth) for index in range(BLOCKS_PER_BRANCH)))


class BranchFusion(nn.Module):
    """The ReLU of the sum of all branches, each resampled to the resolution of branch `target`."""

    def __init__(self, state: State, name: str, branch_count: int, target: int) -> None:
        super().__init__()
        self.target = target
        self.projections = nn.ModuleList(
            fold_sequential(state, f"{name}.{source}", relu=False) for source in range(target + 1, branch_count)
        )
        self.downsamplers, self.accumulators = nn.ModuleList(), nn.ModuleList()
        for source in range(target):
            *steps, last_step = (f"{name}.{source}.{index}" for index in range(target - source))
            self.downsamplers.append(nn.Sequential(*(fold_sequential(state, step, 2) for step in steps)))
            self.accumulators.append(fold_sequential(state, last_step, 2, relu=source == target - 1))

    def forward(self, branches: list[Tensor]) -> Tensor:
        coarse_branches = zip(self.projections, branches[self.target + 1 :], strict=True)
        *terms, total = branches[self.target], *(project(x) for project, x in coarse_branches)
        for term in reversed(terms):  # coarsest first, so that only one term is upsampled to each resolution
            total = F.interpolate(total, scale_factor=2).add_(term)
        for downsample, accumulate, x in zip(self.downsamplers, self.accumulators, branches, strict=False):
            total = accumulate(downsample(x), total)
        return total if self.target else total.relu_()


class HighResolutionModule(nn.Module):
    """Residual blocks on each branch, then a `BranchFusion` for each of the first `output_count` branches."""

    def __init__(self, state: State, name: str, branch_count: int, output_count: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            build_residual_blocks(state, f"{name}.branches.{index}", 2) for index in range(branch_count)
        )
        self.fusions = nn.ModuleList(
            BranchFusion(state, f"{name}.fuse_layers.{target}", branch_count, target) for target in range(output_count)
        )

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        branches = [branch(x) for branch, x in zip(self.branches, inputs, strict=True)]
        return [fusion(branches) for fusion in self.fusions]


class HRNet(nn.Module):
    """Maps normalised RGB crops (N, 3, H, W) to heatmaps (N, 133, H / 4, W / 4)."""

    def __init__(self, state_dict: State) -> None:
        super().__init__()
        # MMPose called the head `keypoint_head` when the official weights were state_dict.
        state = {key.removeprefix("backbone.").removeprefix("keypoint_"): value for key, value in state_dict.items()}
        stem = [fold_batch_norm(state, f"conv{index}", f"bn{index}", 2) for index in (1, 2)]
        self.stem = nn.Sequential(*stem, build_residual_blocks(state, "layer1", 3))
        self.first_branch = fold_sequential(state, "transition1.0")
        self.new_branches, self.stages = nn.ModuleList(), nn.ModuleList()
        for stage, module_count in MODULES_PER_STAGE.items():
            self.new_branches.append(fold_sequential(state, f"transition{stage - 1}.{stage - 1}.0", 2))
            output_counts = [stage] * (module_count - 1) + [1 if stage == max(MODULES_PER_STAGE) else stage]
            modules = (
                HighResolutionModule(state, f"stage{stage}.{index}", stage, output_count)
                for index, output_count in enumerate(output_counts)
            )
            self.stages.append(nn.Sequential(*modules))
        self.head = Convolution(state["head.final_layer.weight"], state["head.final_layer.bias"])
        point_count, self.width = self.head.weight.shape[:2]  # the width is 48 for W48
        if point_count != KEYPOINT_COUNT:
            raise InputError(f"expected a whole-body network of {KEYPOINT_COUNT} points, got {point_count}")

    def forward(self, crops: Tensor) -> Tensor:
        coarsest = self.stem(crops.to(self.first_branch.weight.dtype))
        branches = [self.first_branch(coarsest)]
        for new_branch, stage in zip(self.new_branches, self.stages, strict=True):
            branches = stage([*branches, new_branch(coarsest)])
            coarsest = branches[-1]
        heatmaps: Tensor = self.head(coarsest.to(self.head.weight.dtype))
        return heatmaps

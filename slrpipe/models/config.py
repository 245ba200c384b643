"""The network's configuration, against which checkpoints and TOML recipes are both validated."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from slrpipe.errors import InputError
from slrpipe.preprocessing.paper import STORED_FRAME_COUNT

Stream = Literal["joint", "bone", "joint_motion", "bone_motion"]
STREAMS: tuple[Stream, ...] = get_args(Stream)
Fusion = Literal["scores", "logits"]  # what is averaged over the streams
Window = Annotated[int, Field(ge=1, le=STORED_FRAME_COUNT)]  # the frames that a `paper` profile network reads
Size = Annotated[int, Field(ge=1, le=2048)]
Fraction01 = Annotated[float, Field(ge=0, lt=1)]


@contextmanager
def wrap_validation_errors() -> Iterator[None]:
    """Convert a pydantic error to an `InputError` that names the first invalid setting."""
    try:
        yield
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(f"setting {'.'.join(map(str, first_error['loc']))}: {first_error['msg']}") from error


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class NetworkConfig(Settings):
    """The defaults are the DSTA-SLR release's network. `training/recipes/default.toml` describes the fields."""

    widths: Annotated[tuple[Size, ...], Field(min_length=1, max_length=8)] = (64, 128, 256, 512)
    correlation: Literal["dynamic", "learnable", "skeleton", "none"] = "dynamic"  # Table 2
    graphs: Size = 8  # the paper's S
    super_nodes: Annotated[int, Field(ge=0, le=256)] = 6  # the paper's E
    super_node_beta: bool = True
    super_node_activation: Literal["tanh", "softmax"] = "tanh"
    aggregation: bool = True
    mlp_ratio: Annotated[int, Field(ge=0, le=8)] = 4
    gates: bool = True
    kernels: Annotated[tuple[Size, ...], Field(min_length=1, max_length=8)] = (5, 7)
    ptcns: Annotated[int, Field(ge=1, le=8)] = 3
    split_channels: bool = False  # the paper splits them between the branches; the release does not
    relu_between_ptcns: bool = False
    stride_first: bool = False  # halve the frame count in a block's first PTCN, not its last
    embedding: Annotated[int, Field(ge=0, le=2048)] = 0  # if above 0, the size of a cosine classifier's input
    cosine_scale: Annotated[float, Field(gt=0)] = 20.0
    bypass: Annotated[int, Field(ge=0, le=2048)] = 0  # if above 0, the width of a second branch
    bypass_layers: Annotated[int, Field(ge=1, le=8)] = 3
    detectors: Annotated[int, Field(ge=0, le=4096)] = 0  # if above 0, the bypass's max-pooled feature count
    dynamics: bool = False  # whether the bypass also reads the dynamics channels (not with the `paper` profile)
    distances: bool = False  # whether its hand layers also read the distance channels (not with the `paper` profile)
    dropout: Fraction01 = 0.0

    @property
    def has_bypass(self) -> bool:
        return self.embedding > 0 and self.bypass > 0

    @property
    def feature_count(self) -> int:
        """The size of the classifier's input."""
        return (2 if self.has_bypass else 1) * self.embedding or self.widths[-1]

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        for index, width in enumerate(self.widths):
            if width < 2:
                raise ValueError(f"widths[{index}]={width} must be at least 2")
            if width % self.graphs or width % len(self.kernels):
                raise ValueError(
                    f"widths[{index}]={width} must be divisible by graphs={self.graphs} "
                    f"and by len(kernels)={len(self.kernels)}"
                )
        if not all(kernel_size % 2 for kernel_size in self.kernels):
            raise ValueError(f"kernels={list(self.kernels)} must all be odd")
        return self

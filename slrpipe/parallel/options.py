"""Where a job runs, and whether it shows its progress."""

from dataclasses import dataclass

from slrpipe.errors import SlrpipeError


@dataclass(frozen=True)
class ExecutionOptions:
    workers: int | None = None  # the number of local worker processes; None selects the job's default
    scheduler: str | None = None  # the address of a Dask scheduler, whose workers replace the local ones
    progress: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise SlrpipeError(f"workers must be at least 1, got {self.workers}")
        if self.workers is not None and self.scheduler:
            raise SlrpipeError("`workers` does not apply with `scheduler`, whose cluster has its own workers: omit one")

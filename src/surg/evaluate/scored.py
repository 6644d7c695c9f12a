"""What comparing and ranking need of a result, whether it is of skill or of workflow."""

from collections.abc import Mapping, Set
from typing import Protocol, Self

from surg.metrics.intervals import Estimate
from surg.runs.run import Model

ERRORS = ("mae", "mse")  # the metrics on which lower is better
Tested = Set[tuple[int, str]]  # each video, with the number of a fold that scored it


class Scored(Protocol):
    """One model on one task and part."""

    @property
    def model(self) -> Model: ...

    @property
    def task(self) -> str: ...

    @property
    def part(self) -> str: ...

    @property
    def tested(self) -> Tested: ...

    @property
    def groups(self) -> int:
        """How many people, surgeries or videos are resampled."""

    @property
    def estimates(self) -> Mapping[str, Estimate]: ...

    @property
    def headline_metric(self) -> str: ...

    def limited_to(self, tested: Tested) -> Self: ...

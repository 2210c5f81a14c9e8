"""Interleaved runs, and the statistics taken from them."""

import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean, median

from .allocators import Allocator
from .process import BenchError, Sample
from .workloads import WORKLOADS

Metric = Callable[[Sample], float]


def time_of(sample: Sample) -> float:
    return sample.seconds


def memory_of(sample: Sample) -> float:
    return sample.peak_kib


@dataclass(frozen=True)
class Estimate:
    """A median, and the median distance of the rounds from it."""

    value: float
    spread: float

    @staticmethod
    def of(rounds: list[float]) -> "Estimate":
        middle = median(rounds)
        return Estimate(middle, median(abs(value - middle) for value in rounds))

    def show(self, form: str = ".2f") -> str:
        return f"{self.value:{form}} ±{self.spread:{form.lstrip('+')}}"


@dataclass(frozen=True)
class Results:
    """Samples by workload and allocator, one for each round. The first allocator is the baseline."""

    workloads: list[str]
    allocators: list[Allocator]
    samples: dict[tuple[str, Allocator], list[Sample]]

    def absolute(self, workload: str, allocator: Allocator, metric: Metric) -> Estimate:
        return Estimate.of([metric(sample) for sample in self.samples[workload, allocator]])

    def _ratios(self, workload: str, allocator: Allocator, metric: Metric) -> list[float]:
        # Pairing within a round cancels slow drift of the machine.
        pairs = zip(self.samples[workload, allocator], self.samples[workload, self.allocators[0]], strict=True)
        return [metric(sample) / metric(baseline) for sample, baseline in pairs]

    def ratio(self, workload: str, allocator: Allocator, metric: Metric) -> Estimate:
        return Estimate.of(self._ratios(workload, allocator, metric))

    def geomean(self, allocator: Allocator, metric: Metric) -> Estimate:
        """The geometric mean of the workloads' medians, with the spread of the rounds' own means."""
        ratios = [self._ratios(workload, allocator, metric) for workload in self.workloads]
        rounds = [geometric_mean(one_round) for one_round in zip(*ratios, strict=True)]
        return Estimate(geometric_mean(map(median, ratios)), Estimate.of(rounds).spread)


def rounds(allocators: list[Allocator], runs: int) -> Iterator[list[Allocator]]:
    """The allocators in a new order for each round, so that none always follows the same one."""
    for number in range(1, runs + 1):
        print(f"round {number} of {runs}", file=sys.stderr)
        yield random.sample(allocators, len(allocators))


def measure(workloads: list[str], allocators: list[Allocator], runs: int) -> Results:
    # This untimed run also brings the program into the page cache.
    expected = {workload: WORKLOADS[workload](allocators[0]).output for workload in workloads}
    samples: dict[tuple[str, Allocator], list[Sample]] = {}
    for order in rounds(allocators, runs):
        for workload in workloads:
            for allocator in order:
                sample = WORKLOADS[workload](allocator)
                if sample.output != expected[workload]:
                    raise BenchError(f"{workload}: the output on {allocator.name} differs from {allocators[0].name}'s")
                samples.setdefault((workload, allocator), []).append(sample)
    return Results(workloads, allocators, samples)

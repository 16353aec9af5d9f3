"""Scores the events of a pipeline against timed labels."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from streamer.core.result import Result


class Mark(NamedTuple):
    """Something that truly happened, and when."""

    label: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Spotting:
    """Shares run from 0 to 1, and are None where there is nothing to take a share of."""

    marks: int
    #: Marks with an event of their own label.
    recall: float | None
    recall_by_label: dict[str, float]
    #: Marks with an event of another label, whether or not they have their own too.
    wrong: float | None
    #: Events that found no mark: wrong labels and repeats count.
    false_events: int
    false_per_hour: float
    #: The median time from a mark's start to its event.
    delay_s: float | None


def score_spotting(
    results: Iterable[Result], truth: Sequence[Mark], duration_s: float, late_s: float = 1.0
) -> Spotting:
    """Scores one recording. An event can find a mark from its start until `late_s` after its end.

    Each mark is found at most once, by the first event that can.
    """
    starts = sorted((r.t, r.event.label) for r in results if r.event and r.event.kind == "start")
    times = [t for t, _ in starts]

    def within(mark: Mark) -> range:
        return range(bisect_left(times, mark.start_s), bisect_left(times, mark.end_s + late_s))

    found: dict[int, Mark] = {}
    for mark in sorted(truth, key=lambda mark: mark.end_s):
        free = (i for i in within(mark) if starts[i][1] == mark.label and i not in found)
        if (event := next(free, None)) is not None:
            found[event] = mark
    wrong = sum(any(i not in found and starts[i][1] != m.label for i in within(m)) for m in truth)
    spoken, spotted = Counter(m.label for m in truth), Counter(m.label for m in found.values())
    false_events = len(starts) - len(found)
    return Spotting(
        marks=len(truth),
        recall=len(found) / len(truth) if truth else None,
        recall_by_label={label: spotted[label] / count for label, count in sorted(spoken.items())},
        wrong=wrong / len(truth) if truth else None,
        false_events=false_events,
        false_per_hour=false_events * 3600 / duration_s,
        delay_s=median(times[i] - mark.start_s for i, mark in found.items()) if found else None,
    )

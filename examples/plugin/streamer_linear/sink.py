from collections import Counter

from streamer import Result


class Tally:
    """Prints how often each class came first, when the run ends."""

    def open(self) -> None:
        self._counts = Counter[str]()

    def write(self, result: Result) -> None:
        self._counts.update(best.label for best in (result.classes or ())[:1])

    def close(self) -> None:
        for label, count in self._counts.most_common():
            print(count, label)

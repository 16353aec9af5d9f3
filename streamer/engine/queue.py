"""Bounded queues that count everything: offered = delivered + dropped + queued, at all times."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from streamer.engine.bell import Bell
from streamer.engine.warning import RepeatedWarning

T = TypeVar("T")
Policy = Literal["block", "drop_oldest", "drop_newest"]


class QueueRule(NamedTuple):
    size: int
    when_full: Policy


class Queue(Generic[T]):
    """Joins one producer to one consumer, each on any thread. Closing it ends the stream."""

    def __init__(
        self,
        name: str,
        stream: str,
        rule: QueueRule,
        *,
        precious: Callable[[T], object] = lambda item: False,
        ready: Callable[[T], bool] = lambda item: True,
        readable: Bell | None = None,
    ) -> None:
        """`precious` items are dropped last. An item that is not `ready` keeps its place and holds
        back those behind it, until someone rings `readable`; queues with one consumer share that.
        """
        self.name, self.stream, self.rule = name, stream, rule
        self.readable, self._writable = readable or Bell(), Bell()
        self._precious, self._ready = precious, ready
        self._lock = threading.Lock()
        self._items: deque[T] = deque()
        self._closed = self._abandoned = False
        self._offered = self._delivered = self._dropped = self._peak = 0
        self._blocked_s = 0.0
        #: The sum of all items' waits, up to when the queue's length last changed.
        self._waited_s, self._changed_at = 0.0, perf_counter()
        self._warning = RepeatedWarning()

    async def put(self, items: Sequence[T]) -> None:
        while items and (items := self._offer(items)):
            await self.room()

    async def room(self) -> None:
        while len(self._items) >= self.rule.size and not self._closed:
            began = perf_counter()
            await self._writable
            self._blocked_s += perf_counter() - began

    def close(self) -> None:
        """The producer has finished. The consumer still gets what is queued."""
        with self._lock:
            self._closed = True
        self.readable.ring()
        self._writable.ring()

    def abandon(self) -> None:
        """The consumer has gone. What is queued stays so, and nothing more is taken in."""
        self._abandoned = True
        self.close()

    @property
    def empty(self) -> bool:
        return not self._items

    @property
    def exhausted(self) -> bool:
        return self._abandoned or (self._closed and not self._items)

    def take(self, most: int) -> list[T]:
        """Up to `most` items, without waiting."""
        taken: list[T] = []
        with self._lock:
            if self._items:
                self._count_waits()
            while self._items and len(taken) < most and self._ready(self._items[0]):
                taken.append(self._items.popleft())
            self._delivered += len(taken)
        # The producer of a long queue is woken for many places at once, not for each.
        size, when_full = self.rule
        if taken and when_full == "block" and len(self._items) < size - size // 8:
            self._writable.ring()
        return taken

    async def get(self) -> T | None:
        """The next item, or None at the end of the stream."""
        while not self.exhausted:
            if taken := self.take(1):
                return taken[0]
            await self.readable
        return None

    def statistics(self) -> dict[str, Any]:
        with self._lock:
            return {
                "name": self.name,
                "stream": self.stream,
                "size": self.rule.size,
                "when_full": self.rule.when_full,
                "offered": self._offered,
                "delivered": self._delivered,
                "dropped": self._dropped,
                "queued": len(self._items),
                "peak": self._peak,
                "blocked_s": self._blocked_s,
                "wait_s": self._waited_s / self._offered if self._offered else None,
            }

    def _offer(self, items: Sequence[T]) -> Sequence[T]:
        """Takes in what the rule allows, and returns what must wait."""
        with self._lock:
            if self._closed:
                return ()
            self._count_waits()
            room = self.rule.size - len(self._items)
            count = min(room, len(items)) if self.rule.when_full == "block" else len(items)
            self._items.extend(items[:count])
            self._offered += count
            for _ in range(count - room):
                del self._items[self._victim()]
                self._dropped += 1
            self._peak = max(self._peak, len(self._items))
            wake = count and self._ready(self._items[0])
        if wake:
            self.readable.ring()
        if count > room:
            self._warning.give(f"{self.name} cannot keep up: {self._dropped} dropped so far")
        return items[count:]

    def _count_waits(self) -> None:
        now = perf_counter()
        self._waited_s += len(self._items) * (now - self._changed_at)
        self._changed_at = now

    def _victim(self) -> int:
        order = range(len(self._items))
        if self.rule.when_full == "drop_newest":
            order = order[::-1]
        return next((i for i in order if not self._precious(self._items[i])), order[0])


class Inbox(Generic[T]):
    """Several queues with one consumer, who takes from each in turn."""

    def __init__(self) -> None:
        self.queues: list[Queue[T]] = []
        self._readable = Bell()

    def add(
        self, name: str, stream: str, rule: QueueRule, precious: Callable[[T], object]
    ) -> Queue[T]:
        self.queues.append(Queue(name, stream, rule, precious=precious, readable=self._readable))
        return self.queues[-1]

    @property
    def empty(self) -> bool:
        return all(queue.empty for queue in self.queues)

    def take(self, most_each: int) -> list[T]:
        return [item for queue in self.queues for item in queue.take(most_each)]

    async def get(self, most_each: int) -> list[T]:
        """Some items, or none once every stream has ended."""
        while not all(queue.exhausted for queue in self.queues):
            if taken := self.take(most_each):
                return taken
            await self._readable
        return []

    def abandon(self) -> None:
        for queue in self.queues:
            queue.abandon()

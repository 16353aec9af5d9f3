"""Decides whose rows a device's next free worker runs."""

import threading
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from streamer.core.errors import StreamerError
from streamer.core.model import Model
from streamer.core.packet import Tensors

TURN_S = 0.02


@dataclass(eq=False)
class Request:
    """Rows to run. With none, it asks the worker to free the client's own instance."""

    inputs: Tensors
    rows: int
    answer: Future[Tensors] = field(default_factory=Future)
    posted: float = field(default_factory=perf_counter)
    handed_out: int = 0
    returned: int = 0
    parts: dict[int, Tensors] = field(default_factory=dict)

    def fail(self, error: StreamerError) -> None:
        if not self.answer.done():
            self.answer.set_exception(error)

    def add(self, turn: "Turn", outputs: Tensors) -> None:
        self.parts[turn.first] = outputs
        self.returned += turn.rows
        if self.returned == self.rows and not self.answer.done():
            if len(self.parts) > 1:
                parts = [self.parts[first] for first in sorted(self.parts)]
                outputs = {name: np.concatenate([part[name] for part in parts]) for name in outputs}
            self.answer.set_result(outputs)


class Client:
    """One stream's `Session` with one model."""

    def __init__(self, mailbox: "Mailbox", model: Model) -> None:
        self._mailbox, self.model = mailbox, model
        self.requests: deque[Request] = deque()
        self.state = model.initial_state()
        #: A streaming model's turns run one at a time; if it keeps its state, on one worker.
        self.busy = False
        self.worker: object = None

    def submit(self, inputs: Tensors) -> Future[Tensors]:
        request = Request(inputs, len(next(iter(inputs.values()))))
        self._mailbox.post(self, request)
        return request.answer

    def close(self) -> None:
        if self.model.info.keeps_state:
            self._mailbox.post(self, Request({}, 0))


@dataclass(frozen=True)
class Turn:
    """Some rows of one request."""

    client: Client
    request: Request
    first: int
    rows: int

    @property
    def inputs(self) -> Tensors:
        rows = slice(self.first, self.first + self.rows)
        return {name: array[rows] for name, array in self.request.inputs.items()}


class Mailbox:
    """Serves the clients that have work in rotation, about `TURN_S` of it at a time."""

    def __init__(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._waiting: deque[Client] = deque()
        self._row_s: dict[Model, float] = {}
        self._closed = False

    def post(self, client: Client, request: Request) -> None:
        with self._changed:
            if not client.requests:
                self._waiting.append(client)
            client.requests.append(request)
            self._changed.notify_all()
        if self._closed:
            self.close()

    def next_turn(self, worker: object) -> Turn | None:
        """Waits for work that this worker may do. None means that the device is closing."""
        with self._changed:
            while not self._closed:
                for client in self._waiting:
                    if not client.busy and client.worker in (None, worker):
                        return self._hand_out(client, worker)
                self._changed.wait()
            return None

    def finish(self, turn: Turn, outcome: Tensors | StreamerError, seconds: float) -> None:
        client, request = turn.client, turn.request
        with self._changed:
            if client.busy:
                client.busy = False
                self._changed.notify_all()
            if isinstance(outcome, StreamerError):
                request.fail(outcome)
                return
            request.add(turn, outcome)
            if turn.rows:
                row_s = seconds / turn.rows
                self._row_s[client.model] = (self._row_s.get(client.model, row_s) + row_s) / 2

    def close(self) -> None:
        """Fails what is waiting, and whatever is posted later."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            while self._waiting:
                requests = self._waiting.pop().requests
                while requests:
                    requests.pop().fail(StreamerError("the run has ended."))

    def _hand_out(self, client: Client, worker: object) -> Turn:
        request, model = client.requests[0], client.model
        share = max(1, int(TURN_S / max(self._row_s.get(model, TURN_S), 1e-7)))
        rows = min(share, request.rows - request.handed_out)
        turn = Turn(client, request, request.handed_out, rows)
        request.handed_out += turn.rows
        if request.handed_out == request.rows:
            client.requests.popleft()
        self._waiting.remove(client)
        if client.requests:
            self._waiting.append(client)
        client.busy = model.streaming
        if model.info.keeps_state:
            client.worker = worker
        return turn

"""Streams through one `mace_run` on this machine.

It serves each entry of a folder. Here every entry for a tensor is another name for one named pipe,
so it waits at each for the next frame, and their order does not matter.
"""

import errno
import os
import select
import time
from contextlib import ExitStack, suppress

from streamer.backends.mace.program import Program
from streamer.core.backend import Instance
from streamer.core.packet import Tensors

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 2e-5, 0.01


class Pipes(Instance):
    def __init__(self, program: Program, frames: int) -> None:
        self._program, self._shell, self._model = program, program.shell, program.model
        self._frames, self._left = frames, 0
        self._inputs = [(t, self._pipe(f"in/{t.stem}")) for t in self._model.inputs]
        self._outputs = [(t, self._pipe(f"out/{t.stem}")) for t in self._model.outputs]
        self._events = select.poll()
        self._events.register(self._shell, select.POLLIN)

    def run(self, inputs: Tensors) -> Tensors:
        self._model.info.check(inputs)
        if not self._left:
            self._shell.finish()
            self._program.start()
            self._left = self._frames
        self._left -= 1
        with ExitStack() as stack:
            pipes = []
            for _, path in self._outputs:  # opened first, so that the program need not wait
                pipes.append(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
                stack.callback(os.close, pipes[-1])
            for tensor, path in self._inputs:
                self._write(path, memoryview(tensor.pack(inputs[tensor.spec.name])))
            return {
                tensor.spec.name: tensor.unpack(self._read(pipe), 1)[0]
                for (tensor, _), pipe in zip(self._outputs, pipes, strict=True)
            }

    def close(self) -> None:
        self._shell.close()

    def _pipe(self, name: str) -> str:
        path = f"{self._program.folder}/{name}"
        os.mkfifo(first := f"{path}.0")
        for frame in range(1, self._frames):
            os.link(first, f"{path}.{frame}")
        return first

    def _write(self, path: str, content: memoryview) -> None:
        pipe = self._open_for_writing(path)
        try:
            while content:
                try:
                    content = content[os.write(pipe, content) :]
                except BlockingIOError:
                    self._wait(pipe, select.POLLOUT)
        except BrokenPipeError:
            self._shell.finish()
            raise self._program.failure() from None
        finally:
            os.close(pipe)

    def _open_for_writing(self, path: str) -> int:
        """A blocking open would never return if the program died, and nothing can be polled."""
        pause_s = _FIRST_PAUSE_S
        while True:
            try:
                return os.open(path, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
            if self._shell.status is not None:
                raise self._program.failure()
            if self._events.poll(0):
                self._drain()
            else:
                time.sleep(pause_s := min(2 * pause_s, _LONGEST_PAUSE_S))

    def _read(self, pipe: int) -> bytearray:
        content = bytearray()
        while True:
            self._wait(pipe, select.POLLIN)
            # Linux can report a hang-up while the writer is still opening the pipe.
            with suppress(BlockingIOError):
                if not (more := os.read(pipe, 1 << 16)):
                    return content
                content += more

    def _wait(self, pipe: int, event: int) -> None:
        self._events.register(pipe, event)
        try:
            while True:
                ended = self._shell.status is not None
                ready = dict(self._events.poll(0 if ended else None))
                if self._shell.fileno() in ready:
                    self._drain()
                if pipe in ready:
                    return
                if ended:
                    raise self._program.failure()
        finally:
            self._events.unregister(pipe)

    def _drain(self) -> None:
        """It logs every output, and would stop once that pipe was full."""
        self._shell.read_log()
        if self._left == self._frames - 1:
            self._program.watch(self._shell.output)

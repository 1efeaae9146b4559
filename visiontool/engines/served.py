"""The torch engine in a process of its own, which any number of other processes can feed.

There no other Python work holds up the thread that drives the GPU, and the feeders need no torch.
"""

import os
import socket
import struct
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import Any

import numpy as np

from visiontool.core.children import Child, Line, Lost
from visiontool.core.errors import UserError
from visiontool.core.parallel import limit_cores
from visiontool.engines.network import CUDA_BATCH, Network, Runner
from visiontool.tasks.task import Outputs

COPY_WORKERS = 16  # a copy is one of many, which fill the batches together


class ServedEngine:
    """Its process starts on first use and ends with it. A pickled copy feeds the same one."""

    def __init__(self, device: str, precision: str, batch_size: int | None) -> None:
        self.precision, self.description = precision, f"torch {precision} on {device}"
        self.workers = 2 * (batch_size or CUDA_BATCH)  # one batch gathers while another runs
        self._setup = partial(_listen, device, precision, batch_size)
        self._address, self._starting = b"", threading.Lock()

    def load(self, network: Network) -> Runner:
        with self.watched():
            connection = socket.socket(socket.AF_UNIX)
            connection.connect(self._started())
            line = _line_over(connection)
            line.ask(network)
        return _Feeder(self, line)

    @contextmanager
    def watched(self) -> Iterator[None]:
        try:
            yield
        except (Lost, ConnectionError) as error:
            raise UserError(
                f"The process for {self.description} was killed, or crashed."
            ) from error

    def _started(self) -> bytes:
        with self._starting:
            if not self._address:
                child = Child()
                weakref.finalize(self, child.kill)
                child.ask(self._setup)
                self._address = child.ask("Where?")
        return self._address

    def __getstate__(self) -> dict[str, Any]:
        started = {"_address": self._started(), "_starting": nullcontext()}
        return vars(self) | started | {"workers": COPY_WORKERS}


class _Feeder:
    """A network's runner. The images of all the threads that are waiting go in one message."""

    def __init__(self, engine: ServedEngine, line: Line) -> None:
        self._engine, self._line, self._thread = engine, line, ThreadPoolExecutor(1)
        self._waiting: SimpleQueue[tuple[Sequence[np.ndarray], Future]] = SimpleQueue()

    def __call__(self, images: Sequence[np.ndarray]) -> list[Outputs]:
        if not images:
            return []
        answer: Future[list[Outputs]] = Future()
        self._waiting.put((images, answer))
        self._thread.submit(self._send_waiting)
        with self._engine.watched():
            return answer.result()

    def _send_waiting(self) -> None:
        if not (calls := [self._waiting.get() for _ in range(self._waiting.qsize())]):
            return
        try:
            outputs = iter(self._line.ask([image for images, _ in calls for image in images]))
        except Exception as error:
            for _, answer in calls:
                answer.set_exception(error)
        else:
            for images, answer in calls:
                answer.set_result(list(islice(outputs, len(images))))


def _listen(device: str, precision: str, batch_size: int | None) -> Callable[[object], bytes]:
    """Starts the server in this process. What it returns tells the address."""
    from visiontool.engines.torch_engine import TorchEngine

    limit_cores(1)  # torch's idle threads would spin, on cores that the feeders need
    engine, loading = TorchEngine(device, precision, batch_size), threading.Lock()
    runners: dict[str, Runner] = {}

    def runner_of(network: Network) -> Runner:
        with loading:
            if (digest := network.digest) not in runners:
                runners[digest] = engine.load(network)
        return runners[digest]

    def serve(connection: socket.socket) -> None:
        with suppress(Lost):
            _line_over(connection).serve(runner_of)

    def accept() -> None:
        while True:
            threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()

    listener = socket.socket(socket.AF_UNIX)
    listener.bind("")  # Linux picks a name that is no file, so a kill leaves nothing behind
    listener.listen(socket.SOMAXCONN)
    threading.Thread(target=accept, daemon=True).start()
    return lambda _: listener.getsockname()


def _line_over(connection: socket.socket) -> Line:
    """Anyone could reach such a name, and a pickle is code: both ends must be the same user's."""
    with connection:
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
        if struct.unpack("iII", peer)[1] != os.geteuid():
            raise Lost("it is another user's")
        connection.setblocking(True)  # whatever the program's default timeout
        ends = (os.fdopen(os.dup(connection.fileno()), mode) for mode in ("rb", "wb"))
        return Line(*ends)

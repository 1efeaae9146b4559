"""The work on a pool of Ray Data actors.

A data set must be known before it runs, and steps are not: they come from a walk, a pipe or a
video, through the ledger. So its rows are the numbers of chunks, which wait in an `Exchange`.
Ray Data places the actors, deals out the rows, and repeats those of an actor that dies.
"""

import itertools
import pickle
import sys
import threading
from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing, redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any

import ray

from visiontool.core.console import busy
from visiontool.core.errors import UserError
from visiontool.core.parallel import gathered
from visiontool.predict.pools.ray_actors import Actor, Exchange, Parcel, announce
from visiontool.predict.pools.ray_cluster import LOCAL, Actors, connect, gist
from visiontool.predict.work import Outcome, Step, Work

ROUND = 50_000  # chunks a data set: Ray Data keeps figures on every block until its end


class RayPool:
    """Outcomes come in the order in which their chunks are finished."""

    def __init__(self, work: Work, address: str) -> None:
        device, *more = work.predictor.devices
        if more or device not in ("auto", "cpu", "cuda"):
            raise UserError("Ray deals out the GPUs: with --ray, --device is auto, cpu or cuda.")
        self._away, self._connected = address != LOCAL, threading.Lock()
        self._failure: BaseException | None = None
        with ExitStack() as stack, busy("Starting Ray workers."):
            stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints its warnings
            stack.callback(ray.shutdown)
            stack.callback(self._connected.acquire, timeout=5)  # the feeder keeps out of Ray's end
            connect(address)
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            self._actors = actors = Actors.filling(nodes, device)
            # Chunks overlap in an actor, and on a GPU it hands them on to a process a core.
            self._at_once = 2 + actors.gpus * actors.cores
            self._room = threading.Semaphore(2 * self._at_once * actors.count)
            self._here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
            on_this_node = ray.remote(num_cpus=0, label_selector=self._here)
            self._exchange: Any = on_this_node(Exchange).remote()
            parcel = Parcel.pack(replace(work, away=self._away), "cuda" if actors.gpus else "cpu")
            self._answers = stack.enter_context(closing(self._run(ray.put(parcel))))
            self._send([])
            self.precision, engine, self._chunk_size = next(self._answers)
            self.description = f"{engine}, in {actors.count} Ray actor{'s' * (actors.count != 1)}"
            self.close = stack.pop_all().close

    def map(self, steps: Iterable[Step]) -> Generator[list[Outcome]]:
        threading.Thread(target=self._feed, args=[steps], daemon=True).start()
        yield from self._answers
        if self._failure:
            raise self._failure

    def _feed(self, steps: Iterable[Step]) -> None:
        try:
            steps = map(_with_its_file, steps) if self._away else steps
            for chunk in gathered(steps, lambda step: step.share(self._chunk_size)):
                self._send(chunk)
        except BaseException as error:
            self._failure = error
        self._put(None)

    def _send(self, chunk: list[Step]) -> None:
        self._room.acquire()
        self._put(pickle.dumps(chunk))

    def _put(self, chunk: bytes | None) -> None:
        with self._connected:
            ray.get(self._exchange.put.remote(chunk))

    def _run(self, parcel: Any) -> Generator[Any]:
        try:
            for first in itertools.count(0, ROUND):
                if not ray.get(self._exchange.comes.remote(first)):
                    return
                dataset = self._dataset(parcel, range(first, first + ROUND))
                for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0):
                    yield from self._collect(batch["number"].tolist())
        except ray.exceptions.RayError as error:
            raise UserError(f"The Ray job failed: {gist(error)}.") from error

    def _collect(self, numbers: list[int]) -> Generator[Any]:
        for answer in filter(None, ray.get(list(map(self._exchange.collect.remote, numbers)))):
            self._room.release()
            if isinstance(answer := pickle.loads(answer), Exception):
                raise answer
            yield answer

    def _dataset(self, parcel: Any, numbers: range) -> ray.data.Dataset:
        context = ray.data.DataContext.get_current()
        context.target_max_block_size = 1  # so that no row waits for the next
        context.enable_progress_bars = False
        context.execution_no_progress_timeout_s = -1  # a pipe may be quiet for hours
        exchange, actors = self._exchange, self._actors
        announced = ray.data.from_items([0]).map_batches(
            partial(announce, exchange=exchange, numbers=numbers),
            num_cpus=0,
            label_selector=self._here,
        )
        return announced.map_batches(
            Actor,
            fn_constructor_args=(exchange, parcel, actors.cores),
            num_cpus=actors.cores,
            num_gpus=actors.gpus,
            compute=ray.data.ActorPoolStrategy(
                size=actors.count,
                max_tasks_in_flight_per_actor=self._at_once,
                max_concurrent_calls_per_actor=self._at_once,
                enable_true_multi_threading=True,
            ),
        )


def _with_its_file(step: Step) -> Step:
    return step if step.idle else replace(step, item=step.item.loaded())

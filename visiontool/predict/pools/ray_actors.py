"""The parts of a job that run on a Ray cluster."""

import asyncio
import pickle
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import ray

from visiontool.core.errors import UserError
from visiontool.core.files import atomic, cache_dir, digest_of, trim
from visiontool.core.models import Model
from visiontool.core.parallel import limit_cores
from visiontool.predict.pools import open_local_pool
from visiontool.predict.pools.processes import Processes
from visiontool.predict.pools.threads import Threads
from visiontool.predict.work import Work

Batch = dict[str, Any]

_MOST_TRIES = 5  # of a chunk: Ray would go on for ever with an image that crashes its decoder
_MODELS_KEPT = 2**30  # bytes


class Exchange:
    """Holds each numbered chunk, then its answer, on the driver's node, where neither is lost."""

    def __init__(self) -> None:
        self._chunks: dict[int, bytes] = {}
        self._answers: dict[int, bytes] = {}
        self._tries: Counter[int] = Counter()
        self._count, self._ended, self._changed = 0, False, asyncio.Condition()

    async def put(self, chunk: bytes | None) -> None:
        """Add the next chunk; with None, say that there are no more."""
        async with self._changed:
            if chunk is None:
                self._ended = True
            else:
                self._chunks[self._count] = chunk
                self._count += 1
            self._changed.notify_all()

    async def comes(self, number: int) -> bool:
        async with self._changed:
            await self._changed.wait_for(lambda: number < self._count or self._ended)
            return number < self._count

    async def take(self, number: int) -> bytes | None:
        """The chunk, unless it needs no more work."""
        if number not in self._chunks:
            return None
        self._tries[number] += 1
        if self._tries[number] > _MOST_TRIES:
            problem = f"Ray workers died {_MOST_TRIES} times on the same images: see their logs."
            await self.answer(number, pickle.dumps(UserError(problem)))
        return self._chunks.get(number)

    async def answer(self, number: int, answer: bytes) -> None:
        if self._chunks.pop(number, None):  # only the first answer counts
            self._answers[number] = answer
            del self._tries[number]

    async def collect(self, number: int) -> bytes | None:
        return self._answers.pop(number, None)


def announce(_: Batch, exchange: Any, numbers: range) -> Iterator[Batch]:
    """A block for each chunk, as it comes. It gives the same again, should Ray repeat it."""
    for number in numbers:
        if not ray.get(exchange.comes.remote(number)):
            return
        yield {"number": [number]}


@dataclass(frozen=True)
class Parcel:
    """The work, with the files that a node which lacks the driver's disk needs for it."""

    work: Work
    device: str
    models: dict[str, tuple[str, bytes]]  # by record key: the digest, and the file

    @classmethod
    def pack(cls, work: Work, device: str) -> Parcel:
        models = work.predictor.models if work.away else {}
        files = {key: (model.digest, model.path.read_bytes()) for key, model in models.items()}
        return cls(work, device, files)

    def unpack(self) -> Work:
        predictor = self.work.predictor.moved(self.device)
        arrived = {key: _unpack(predictor.models[key], *sent) for key, sent in self.models.items()}
        predictor.models = predictor.models | arrived
        return replace(self.work, predictor=predictor)


def _unpack(model: Model, digest: str, content: bytes) -> Model:
    path = cache_dir() / "models" / f"{digest_of(content)}.safetensors"
    trim(path.parent, _MODELS_KEPT)
    with atomic(path) as scratch:
        scratch.write_bytes(content)
    model = replace(model, path=path)
    if model.digest != digest:  # it relies on a shipped model, as pose does on a detector
        raise UserError("A Ray worker has another version of visiontool: install this one there.")
    return model


class Actor:
    """Answers a chunk as a local run would, and an empty one with what its engine is."""

    def __init__(self, exchange: Any, parcel: Any, cores: int) -> None:
        self._exchange = exchange
        self._pool: Threads | Processes | Exception
        limit_cores(max(1, cores))
        try:
            self._pool = open_local_pool(ray.get(parcel).unpack())
        except (UserError, OSError) as error:  # the driver says these in its own way
            self._pool = error

    def __call__(self, batch: Batch) -> Batch:
        for number in batch["number"].tolist():
            if chunk := ray.get(self._exchange.take.remote(number)):
                answer = pickle.dumps(self._answer(chunk))
                ray.get(self._exchange.answer.remote(number, answer))
        return batch

    def _answer(self, chunk: bytes) -> object:
        if isinstance(pool := self._pool, Exception):
            return pool
        try:
            steps = pickle.loads(chunk)
            return pool.do(steps) if steps else (pool.precision, pool.description, pool.chunk_size)
        except (UserError, OSError) as error:
            return error

"""A command's work, watched from inside: the time of each stage, and what its networks were fed."""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest import mock

from harness import pace

from visiontool import Predictor
from visiontool.core.geometry import View
from visiontool.core.parallel import allowed_cores, ordered_map
from visiontool.engines import open_engine
from visiontool.engines.network import Engine, Network, Runner
from visiontool.predict.sources import Item


class Recording:
    """One pass over the photos, with a thread a core so that no stage waits for another's turn."""

    def __init__(self, command: str, photos: list[Path], device: str) -> None:
        self._photo = threading.local()  # the `seconds` and `calls` of each thread's present one
        engine = open_engine(device)
        self._workers, load = engine.workers, type(engine).load

        def load_watched(engine: Engine, network: Network) -> Runner:
            runner = load(engine, network)

            def watched(*arguments: object) -> object:
                self._photo.calls.append(partial(runner, *arguments))
                return self._timed("network", runner)(*arguments)

            return watched

        stand_ins = {
            (type(engine), "load"): load_watched,
            (Item, "read"): self._timed("decoding", Item.read),
            (View, "render"): self._timed("decoding", View.render),
        }
        with ExitStack() as stack:
            for (owner, name), stand_in in stand_ins.items():
                stack.enter_context(mock.patch.object(owner, name, stand_in))
            predictor = Predictor(*([] if command == "run" else [command]), device=device)
            _ = predictor.analyzer  # loads the networks
            watched = list(ordered_map(partial(self._watch, predictor), photos, allowed_cores()))
        self._calls = [calls for _, calls in watched]
        self._seconds = sum((seconds for seconds, _ in watched), Counter())

    @property
    def shares(self) -> tuple[float, float, float]:
        """Decoding and resizing; the networks; and all the rest, from candidates to JSON."""
        decoding, network = (
            self._seconds[x] / self._seconds["all"] for x in ("decoding", "network")
        )
        return decoding, network, 1 - decoding - network

    def replay(self) -> float:
        """The pace of the networks alone, on the same tensors and as many threads as a command."""
        done = ordered_map(lambda calls: [call() for call in calls], self._calls, self._workers)
        return pace([time.perf_counter() for _ in done])

    def _watch(self, predictor: Predictor, photo: Path) -> tuple[Counter, list[Callable]]:
        self._photo.seconds, self._photo.calls = Counter(), []
        self._timed("all", lambda: json.dumps(predictor(photo).to_json()))()
        return self._photo.seconds, self._photo.calls

    def _timed(self, stage: str, function: Callable) -> Callable:
        def timed(*arguments: object, **keywords: object) -> object:
            began = time.perf_counter()
            result = function(*arguments, **keywords)
            self._photo.seconds[stage] += time.perf_counter() - began
            return result

        return timed

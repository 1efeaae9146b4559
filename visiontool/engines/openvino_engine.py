"""The CPU engine: OpenVINO in int8. Once a network is compiled, it needs no torch."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np
import openvino as ov

from visiontool.core.console import busy, notice
from visiontool.core.files import digest_of
from visiontool.core.memory import release_memory
from visiontool.core.parallel import allowed_cores
from visiontool.engines.compiled import keep, mapped
from visiontool.engines.network import Network, Runner

_PROCESSOR = ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
_exporting = threading.Lock()


class Requests:
    """A compiled network as a runner, for as many callers at once as it has streams."""

    def __init__(
        self, compiled: ov.CompiledModel, streams: int, blob: np.ndarray | None = None
    ) -> None:
        self._blob = blob  # OpenVINO goes on reading weights from it, and holds no reference
        self._names = [output.get_any_name() for output in compiled.outputs]
        self._idle: SimpleQueue[ov.InferRequest] = SimpleQueue()
        for _ in range(streams):
            self._idle.put(compiled.create_infer_request())

    def __call__(self, images: Sequence[np.ndarray]) -> list[dict[str, np.ndarray]]:
        request = self._idle.get()
        try:
            answers = [request.infer(image[None]).values() for image in images]
        finally:
            self._idle.put(request)
        return [{n: x[0] for n, x in zip(self._names, answer, strict=True)} for answer in answers]


class OpenVinoEngine:
    description = "OpenVINO int8 on cpu"
    precision = "int8"

    def __init__(self, single: bool) -> None:
        cores = allowed_cores()
        # An image a core is the quickest way through many; a lone image gets them all.
        self.streams = 1 if single else cores
        self.workers = self.streams + 1  # one more, to decode while the others compute
        self.core = ov.Core()
        # The bindings set this up on first use, and deadlock if two threads get there at once.
        _ = ov.Tensor(ov.Type.u8, [1]).data
        self.config = {
            "INFERENCE_PRECISION_HINT": "f32",  # it would choose bf16, too coarse for coordinates
            "INFERENCE_NUM_THREADS": cores,
            "NUM_STREAMS": self.streams,
            "ENABLE_CPU_PINNING": False,
        }

    def load(self, network: Network) -> Runner:
        processor = [self.core.get_property("CPU", name) for name in _PROCESSOR]
        key = digest_of(network.digest, ov.get_version(), str(processor))
        if (blob := mapped(key)) is None:
            return self._compile(network, key)
        # This is most of a warm start and takes one core, so each network opens on its own thread.
        opening = ThreadPoolExecutor(1).submit(self._open, network, key, blob)
        return lambda images: opening.result()(images)

    def _open(self, network: Network, key: str, blob: np.ndarray) -> Runner:
        try:
            opened = self.core.import_model(ov.Tensor(blob, shared_memory=True), "CPU", self.config)
        except RuntimeError:
            return self._compile(network, key)
        return Requests(opened, self.streams, blob)

    def _compile(self, network: Network, key: str) -> Runner:
        network.backbone.download()
        names = ", ".join(model.name for model in network.heads) or network.backbone.name
        with _exporting, busy(f"Compiling {names} for this CPU, once."):
            from visiontool.engines.convert import convert

            if (model := convert(network)) is None:
                return _on_torch(network)
            release_memory()
            compiled = self.core.compile_model(model, "CPU", self.config)
            keep(key, compiled.export_model().getbuffer())
            del model
            release_memory()
        return Requests(compiled, self.streams)


def _on_torch(network: Network) -> Runner:
    from visiontool.engines.torch_engine import TorchEngine

    name = network.backbone.name
    notice(f"OpenVINO cannot run {name} at every size, so torch does: see --precision fp32.")
    return TorchEngine("cpu", "fp32", None).load(network)

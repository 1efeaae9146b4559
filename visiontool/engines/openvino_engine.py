"""The CPU engine: OpenVINO with an int8 trunk. Once a network is compiled, it needs no torch."""

import io
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import openvino as ov

from visiontool.core.console import busy
from visiontool.core.files import atomic, cache_dir, digest_of, trim
from visiontool.core.parallel import allowed_cores
from visiontool.engines.network import Network, Runner

CACHE_LIMIT = 2 * 2**30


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
        path = cache_dir() / "compiled" / f"{key}.blob"
        compiled = self._read(path) or self._compile(network, path)
        names = [output.get_any_name() for output in compiled.outputs]
        idle: SimpleQueue[ov.InferRequest] = SimpleQueue()
        for _ in range(self.streams):
            idle.put(compiled.create_infer_request())

        def run(images: Sequence[np.ndarray]) -> list[dict[str, np.ndarray]]:
            request = idle.get()
            try:
                answers = [request.infer(image[None]).values() for image in images]
            finally:
                idle.put(request)
            return [{n: x[0] for n, x in zip(names, answer, strict=True)} for answer in answers]

        return run

    def _read(self, path: Path) -> ov.CompiledModel | None:
        with suppress(OSError, RuntimeError):
            content = np.fromfile(path, np.uint8)
            # OpenVINO may crash on a damaged blob rather than refuse it.
            if _checksum(content[:-4].data) == content[-4:].tobytes():
                with suppress(OSError):
                    path.touch()
                blob = io.BytesIO(content[:-4].data)
                return self.core.import_model(blob, "CPU", self.config)
        return None

    def _compile(self, network: Network, path: Path) -> ov.CompiledModel:
        network.backbone.download()
        names = ", ".join(model.name for model in network.heads) or network.backbone.name
        with busy(f"Compiling {names} for this CPU, once."):
            from visiontool.engines.convert import convert
            from visiontool.engines.torch_setup import release_memory

            model = convert(network)
            release_memory()
            compiled = self.core.compile_model(model, "CPU", self.config)
            blob = compiled.export_model().getbuffer()
            with suppress(OSError), atomic(path) as scratch, scratch.open("wb") as file:
                file.writelines([blob, _checksum(blob)])  # with a full disk, only speed is lost
            trim(path.parent, CACHE_LIMIT)
            del model, blob
            release_memory()
        return compiled


_PROCESSOR = ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")


def _checksum(blob: memoryview) -> bytes:
    return zlib.crc32(blob).to_bytes(4)

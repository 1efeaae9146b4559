"""Starting or joining a Ray cluster, which then contacts nothing else, and dividing it up."""

import logging
import math
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from visiontool.core.errors import UserError
from visiontool.core.parallel import allowed_cores
from visiontool.engines import cuda_devices

LOCAL = "local"
_MOST_CPU_CORES = 8  # of an actor, so that it can fit in beside others' work


def import_ray() -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # On any system, this has Ray use loopback, instead of the interface that leads to 8.8.8.8.
    # A driver that joins a cluster takes its node's address all the same.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # or a thread's late call would start a new cluster
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "2")  # twenty would take minutes
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # it calls Ray Data's habits errors
    try:
        import ray.data  # noqa: F401
    except ImportError as error:
        raise UserError(
            "--ray needs the extra visiontool[ray]: in a clone, `pip install '.[ray]'`."
        ) from error
    for name in "ray", "ray.data":  # we have our own progress bar and messages
        logging.getLogger(name).setLevel(logging.CRITICAL)


def without_services() -> Any:
    """A context in which a node starts without its API server and its two monitors.

    Even with no dashboard and no usage statistics, that server asks three clouds' metadata
    services where it is running. Ray has no option to leave it out.
    """
    services = "start_api_server", "start_monitor", "start_log_monitor"
    return mock.patch.multiple("ray._private.node.Node", **dict.fromkeys(services, mock.Mock()))


def connect(address: str) -> None:
    import ray

    quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
    if address == LOCAL:
        # Loopback is open to every user of this machine.
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())
        quiet |= {"num_cpus": allowed_cores(), "num_gpus": cuda_devices()}
    elif address != "auto":
        _knock(address)
    try:
        with without_services(), _silenced():
            ray.init(address, include_dashboard=False, **quiet)
    except Exception as error:  # Ray raises several kinds, and Exception itself
        advice = "" if address == LOCAL else " Run visiontool on one of the cluster's nodes."
        raise UserError(f"Cannot use --ray {address}: {gist(error)}.{advice}") from error


@contextmanager
def _silenced() -> Iterator[None]:
    """While it starts, Ray's C++ logs to our standard output and error, whatever its level."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with Path(os.devnull).open("wb") as nowhere:
            for descriptor in saved:
                os.dup2(nowhere.fileno(), descriptor)
        yield
    finally:
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)


def _knock(address: str) -> None:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16) or set(host) & set("/@"):
        raise UserError("--ray takes local, auto, or the HOST:PORT that `ray start --head` gave.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"No Ray cluster answers at {address}: {cause}.") from error


def gist(error: Exception) -> str:
    """Ray's messages often hold a traceback, whose last line says what happened."""
    return str(error).strip().rpartition("\n")[2].rstrip(".") or type(error).__name__


@dataclass(frozen=True)
class Actors:
    """A pool that fills a cluster: an actor a GPU, or without GPUs, one for every few cores."""

    count: int
    cores: int
    gpus: int

    @classmethod
    def filling(cls, nodes: list[dict[str, float]], device: str) -> Actors:
        sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
        with_gpus = [(cores, gpus) for cores, gpus in sizes if gpus]
        if with_gpus and device != "cpu":
            share = min(cores // gpus for cores, gpus in with_gpus)
            return cls(sum(gpus for _, gpus in with_gpus), share, 1)
        if device == "cuda":
            raise UserError("The Ray cluster has no GPU. Try --device cpu.")
        if not (common := math.gcd(*(cores for cores, _ in sizes))):
            raise UserError("The Ray cluster has no CPUs to work on: start its workers first.")
        share = max(n for n in range(1, _MOST_CPU_CORES + 1) if common % n == 0)
        return cls(sum(cores for cores, _ in sizes) // share, share, 0)

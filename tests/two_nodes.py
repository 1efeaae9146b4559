"""A Ray cluster of two nodes on loopback, until standard input closes. Prints its address."""

import sys

from visiontool.predict.pools.ray_cluster import import_ray, without_services

import_ray()

from ray._private.node import Node  # noqa: E402
from ray._private.parameter import RayParams  # noqa: E402

SMALL = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 10**8, "include_log_monitor": False}
ANY_PORT = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
IMPATIENT = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}

with without_services():
    head = Node(RayParams(**SMALL, **ANY_PORT, _system_config=IMPATIENT), head=True)
    other = Node(RayParams(**SMALL, **ANY_PORT, gcs_address=head.gcs_address))
print(head.gcs_address, other.all_processes["raylet"][0].process.pid, flush=True)
sys.stdin.read()

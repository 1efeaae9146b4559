"""`visiontool`, treating the CPU as two GPUs and four images as a large job."""

from visiontool.cli.app import main
from visiontool.predict import pools

pools.process_devices = lambda devices: ["cpu", "cpu"]
pools.processes.LARGE_JOB = 4
main()

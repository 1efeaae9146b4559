"""`visiontool`, treating the CPU as a GPU that two cores feed, and four images as a large job."""

from visiontool import engines

engines.is_served = lambda device: True

from visiontool.cli.app import main  # noqa: E402
from visiontool.predict import pools  # noqa: E402

pools.process_devices = lambda devices: ["cpu", "cpu"]
pools.processes.LARGE_JOB = 4
main()

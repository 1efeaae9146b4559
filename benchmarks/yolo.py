"""Ultralytics YOLO26 as a peer. It is AGPL, so it has an environment and processes of its own."""

import json
import site
import sys
import sysconfig
import venv
from pathlib import Path

from harness import PEERS, Timing, run

from visiontool.core.parallel import allowed_cores

VERSION = "8.4.190"
HOME = PEERS.parents[1] / "build" / f"ultralytics-{VERSION}"
MODELS = HOME / "models"

ENVIRONMENT = {
    "YOLO_OFFLINE": "true",  # no look-up of hosts, analytics, crash reports or update checks
    "YOLO_AUTOINSTALL": "false",
    "YOLO_CONFIG_DIR": str(HOME),  # the user's own settings stay as they are
    "YOLO_VERBOSE": "false",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "OMP_NUM_THREADS": str(allowed_cores()),
}


def prepare() -> None:
    """Install it, then build and export its models; once."""
    if (HOME / "ready").exists():
        return
    print(f"Installing Ultralytics {VERSION} in {HOME}, once.", file=sys.stderr)
    venv.create(HOME, symlinks=True, clear=True)
    # It sees this environment's packages, so that both sides run the very same torch and OpenVINO.
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(HOME)}))
    (packages / "main.pth").write_text("\n".join(site.getsitepackages()))
    # Its own list would add an OpenCV that needs libGL, and clients that prediction never imports.
    _call("python", "-m", "pip", "install", "--no-deps", f"ultralytics=={VERSION}")
    _call("python", "-m", "pip", "install", "matplotlib", "psutil", "requests")
    (HOME / "Ultralytics").mkdir()
    (HOME / "Ultralytics" / "settings.json").write_text(json.dumps({"sync": False}))
    _call("python", PEERS / "yolo_build.py", MODELS)
    (HOME / "ready").touch()


def four(scale: str, engine: str, folder: Path) -> Timing:
    return _call("python", PEERS / "yolo_four.py", MODELS, scale, engine, folder)


def predict(photo: Path, work: Path) -> Timing:
    """Its own command, writing labels and no picture: drawing one can download a font."""
    model = MODELS / "yolo26n.pt"
    found = "nms=False", "conf=0", "max_det=7"  # as in yolo_four.py
    written = "save=False", "save_txt=True", f"project={work}"
    return _call(
        "yolo", "predict", f"model={model}", f"source={photo}", "device=cpu", *found, *written
    )


def _call(program: str, *arguments: object) -> Timing:
    return run([str(HOME / "bin" / program), *map(str, arguments)], **ENVIRONMENT)

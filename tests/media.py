"""Plain images and videos for tests, and reading back what a command wrote."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

RED, GREEN, YELLOW, BLUE, BLACK = (200, 0, 0), (0, 200, 0), (200, 220, 0), (0, 0, 200), (0, 0, 0)


def save_image(path, colour=RED, size=(64, 48)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path)
    return path


def save_video(path, colours):
    codec = "MJPG" if str(path).endswith(".avi") else "mp4v"
    video = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 10, (64, 48))
    for colour in colours:
        video.write(np.full((48, 64, 3), colour[::-1], np.uint8))
    video.release()
    return path


def contents(path):
    """The bytes of a file, or of each file in a folder but its ledger."""
    path = Path(path)
    files = [file for file in path.rglob("*") if file.is_file() and ".resume" not in file.name]
    named = {file.relative_to(path).as_posix(): file.read_bytes() for file in files}
    return named if path.is_dir() else path.read_bytes()

"""The frames of a video file."""

import atexit
import itertools
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from visiontool.core.errors import ImageError
from visiontool.core.images import Picture, check_pixels, explain_unreadable

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # a damaged video gets an error record

# Python aborts if it ends while a background thread is inside the decoder.
_decoding = threading.Lock()
atexit.register(_decoding.acquire)


def read_frames(path: Path, every: int, max_pixels: int) -> Iterator[tuple[int, float, Picture]]:
    """The number, time in seconds and picture of every `every`th frame, from the first."""
    with _opened(path) as video:
        size = video.get(cv2.CAP_PROP_FRAME_WIDTH), video.get(cv2.CAP_PROP_FRAME_HEIGHT)
        check_pixels(int(size[0]), int(size[1]), max_pixels)
        time = 0.0
        for number in itertools.count():
            with _decoding:
                if not video.grab():
                    break
                time = round(video.get(cv2.CAP_PROP_POS_MSEC) / 1000, 3)
                frame = None if number % every else video.retrieve()[1]
                pixels = None if frame is None else cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            if pixels is not None:
                yield number, time, Picture(pixels, pixels.shape[1], pixels.shape[0])
        # Some containers only estimate their length, so a small shortfall proves nothing.
        stated, rate = video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)
        if number == 0 or max(number, time * rate) + 1 < 0.9 * stated:
            raise ImageError(f"the video ends early, after {number} frames")


def count_frames(path: Path, every: int) -> int:
    """How many frames `read_frames` will give, going by the header."""
    with _opened(path) as video:
        return max(1, math.ceil(video.get(cv2.CAP_PROP_FRAME_COUNT) / every))


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise ImageError(explain_unreadable(path, error)) from error
    with file:
        # Given a name instead of a file, FFmpeg would read URLs and patterns into it.
        with _decoding:
            level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
            video = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
            cv2.utils.logging.setLogLevel(level)
        if not video.isOpened():
            raise ImageError("not an image or video of a known format, or its header is damaged")
        try:
            yield video
        finally:
            video.release()

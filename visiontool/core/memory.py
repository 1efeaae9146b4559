"""What glibc's allocator does with freed memory. Elsewhere these do nothing."""

import ctypes
import gc
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """It hands each large array back to the kernel, only to fault it in again for the next."""
    if _GLIBC:
        for threshold in -1, -3:  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
            _GLIBC.mallopt(threshold, 2**30)


def release_memory() -> None:
    """Give back what exporting a network leaves, or a first run's conversions would add up."""
    gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(0)

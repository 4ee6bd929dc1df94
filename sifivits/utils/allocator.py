"""How glibc's allocator treats freed memory. With another C library, these functions do nothing."""

import ctypes
import platform
import sys

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from malloc.h
NEVER = -1
# On other systems `libc_ver` reads the Python executable, which may not be readable.
HAS_GLIBC = sys.platform == "linux" and platform.libc_ver()[0] == "glibc"


def keep_freed_memory() -> None:
    """By default, each large tensor gets new pages from the kernel, which slows a CPU step."""
    if HAS_GLIBC:
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, NEVER)


def release_freed_memory() -> None:
    """glibc keeps what validation and saving have freed, so the process would grow with each."""
    if HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)

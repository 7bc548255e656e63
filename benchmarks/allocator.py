"""Tunes the C allocator for PyTorch, as preloading tcmalloc would."""

import ctypes

TRIM_THRESHOLD, MMAP_MAX = -1, -4  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """PyTorch allocates its results. Without this, it would fault their pages in at every call."""
    libc = ctypes.CDLL(None)
    libc.mallopt(MMAP_MAX, 0)
    libc.mallopt(TRIM_THRESHOLD, -1)

"""Giving back the memory that a resync leaves unused."""

import ctypes
import gc
import sys

# Only glibc has it.
_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release() -> None:
    # Each watch that was closed leaves a reference cycle in asyncio. A worker allocates so little that
    # Python would let thousands pile up before it searched for them.
    gc.collect()
    # Their buffers leave gaps in the heap, which glibc otherwise keeps.
    if _TRIM:
        _TRIM(ctypes.c_size_t(0))

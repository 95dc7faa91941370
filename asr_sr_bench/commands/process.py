"""Settings for a process whose command comes from `sys.argv`. A caller who passes arguments does not get them."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # mallopt(3)
_MEGABYTE = 2**20
_KERNELS_KEPT = "256"


def tune_process() -> None:
    """Keep freed memory for the next pass of a model, and let idle threads sleep. Call it before importing torch."""
    if platform.libc_ver()[0] == "glibc":
        # By default each pass gives its tensors' pages back to the system, and the next one faults them in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * _MEGABYTE)
        mallopt(_M_TRIM_THRESHOLD, 1024 * _MEGABYTE)
    # Two caches each keep the compiled kernels of 1,024 shapes of product, which a long run on speech fills.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", _KERNELS_KEPT)
    os.environ.setdefault("LRU_CACHE_CAPACITY", _KERNELS_KEPT)
    if "OMP_WAIT_POLICY" not in os.environ:
        # By default PyTorch's idle threads spin for milliseconds, on the cores that our compiled loops and PESQ need.
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")

"""Settings that follow from the machine."""

import ctypes
import mmap
import platform
from functools import cache

import torch

from muntin.files.errors import InputError

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
HEAP = 4 << 30


def fast_precision(accelerator: object) -> str:
    """bf16 where the hardware has instructions for it, and float32 where it would be emulated."""
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    elif accelerator != "cpu" and torch.backends.mps.is_available():
        fast = False
    else:
        fast = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return "bf16-mixed" if fast else "32-true"


def find_devices(names: str | None) -> list[torch.device]:
    """The devices that a `--device` option names."""
    if names in (None, "all"):
        gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
        return gpus[: None if names else 1] or [torch.device("cpu")]
    try:
        return [torch.zeros(1, device=name.strip()).device for name in str(names).split(",")]
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"--device {names}: {str(error).splitlines()[0]}") from None


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, on huge pages. By default each goes back to the system, to be faulted in again."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, -1)
    # This grows the heap by address space only. Memory is taken as tensors touch it.
    if start := libc.malloc(ctypes.c_size_t(HEAP)):
        libc.madvise(ctypes.c_void_p(start - start % mmap.PAGESIZE), ctypes.c_size_t(HEAP), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))

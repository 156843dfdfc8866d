"""Settings that follow from the machine."""

import ctypes
import platform

import torch


def fast_precision(accelerator: object) -> str:
    """bf16 where the hardware has instructions for it, and float32 where it would be emulated."""
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    elif accelerator != "cpu" and torch.backends.mps.is_available():
        fast = False
    else:
        fast = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return "bf16-mixed" if fast else "32-true"


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default it returns each to the system, and every step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        mmap_max, trim_threshold = -4, -1
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)

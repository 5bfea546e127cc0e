"""A drop-in for `torch.nn.functional.interpolate` on CPU tensors.

from upsamp.torch import interpolate
y = interpolate(x, scale_factor=2, mode="trilinear")
"""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.autograd import forward_ad

from . import _native

__all__ = ["interpolate"]

T = TypeVar("T")

_DTYPES = (torch.uint8, torch.bfloat16, torch.float16, torch.float32, torch.float64)
_MODES_WITHOUT_CORNERS = ("nearest", "nearest-exact", "area")
# NumPy has no bfloat16, so it is resized as float32. Temporary copies of this many samples stay in cache.
_WIDENED_SAMPLES = 1 << 20
_HUGE_PAGES_FROM = 4 << 20
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()

_plan = lru_cache(maxsize=128)(_native.Plan)
if hasattr(os, "register_at_fork"):
    # Another thread may hold a plan's lock at that moment.
    os.register_at_fork(after_in_child=_plan.cache_clear)


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the axes after the first two, as `torch.nn.functional.interpolate` does.

    It has derivatives of every order, works under `torch.compile` and `torch.func`, and uses PyTorch's number of threads.

    Args:
        input: A CPU tensor of 3, 4 or 5 axes, in uint8, bfloat16, float16, float32 or float64.
        size: The output's lengths.
        scale_factor: What to multiply the lengths by, in place of `size`.
        mode: One of PyTorch's. Beside those, "linear", "cubic", "lanczos", "bspline" and "box" work on any number
            of axes, and "tricubic" on three.
        align_corners: Whether the centres of the corner samples meet, and not their outer edges.
        recompute_scale_factor: Whether to step by the ratio of the lengths, and not by `scale_factor`.
        antialias: Whether to widen a linear or cubic filter where an axis shrinks, on any number of axes.

    Returns:
        A tensor of the type and the memory format of `input`.

    Raises:
        ValueError: If the arguments contradict each other, or `input` is on another device.
        TypeError: If it has another type.
    """
    _check_input(input)
    lengths = list(input.shape[2:])
    if align_corners is not None and mode in _MODES_WITHOUT_CORNERS:
        raise ValueError(f'align_corners does not apply to mode="{mode}"\nfix: leave it out')
    if scale_factor is not None and size is None:
        scales = [float(scale) for scale in _for_each_axis("scale_factor", scale_factor, len(lengths))]
        size = [torch.sym_int(length * scale) for length, scale in zip(lengths, scales, strict=True)]
        scales = [] if recompute_scale_factor else scales
    elif size is None or scale_factor is not None:
        raise ValueError("exactly one of size and scale_factor is needed")
    elif recompute_scale_factor:
        raise ValueError("recompute_scale_factor does not apply to a size\nfix: leave it out")
    else:
        size, scales = _for_each_axis("size", size, len(lengths)), []
    if mode == "area" and len(lengths) == 3:
        # Here alone, PyTorch does not keep channels last.
        input = input.contiguous()
    # The compiler cannot trace a function that has a `jvp`, so it gets that one only in forward mode.
    is_traced = torch.compiler.is_compiling() and forward_ad._current_level < 0
    resize = _resize if is_traced else _Differentiable.apply
    return resize(input, lengths, size, scales, mode, bool(align_corners), antialias, False)


def _check_input(input: Tensor) -> None:
    if input.device.type not in ("cpu", "meta"):
        raise ValueError(
            f"the tensor is on {input.device}, and upsamp.torch resizes CPU tensors\n"
            "fix: use torch.nn.functional.interpolate, or move it with .cpu()"
        )
    if input.dtype not in _DTYPES:
        raise TypeError(f"the tensor holds {input.dtype}, not uint8 or a float\nfix: convert it, as with .float()")
    if not 3 <= input.dim() <= 5:
        raise ValueError(f"the tensor has {input.dim()} axes\nfix: give N x C and then 1, 2 or 3 axes to resize")


def _for_each_axis(name: str, given: T | Sequence[T], axes: int) -> list[T]:
    if not isinstance(given, Sequence):
        return [given] * axes
    if len(given) != axes:
        raise ValueError(f"{name} has {len(given)} numbers, and the tensor {axes} axes after N x C")
    return list(given)


@torch.library.custom_op("upsamp::resize", mutates_args=(), device_types="cpu")
def _resize(
    x: Tensor,
    lengths: Sequence[int],
    size: Sequence[int],
    scales: Sequence[float],
    mode: str,
    align_corners: bool,
    antialias: bool,
    transposed: bool,
) -> Tensor:
    """The linear map from `lengths` to `size`, or its transpose. Each is the other's backward pass."""
    if min(size) < 1:
        raise ValueError(f"the output's lengths must be positive, not {tuple(size)}")
    plan = _plan(tuple(lengths), tuple(size), tuple(scales), mode, align_corners, antialias)
    threads = None if torch.get_num_threads() == _CORES else torch.get_num_threads()
    result = _empty_like(x, lengths if transposed else size)
    x = x.detach().resolve_neg()
    if x.dtype != torch.bfloat16:
        plan.run(x.numpy(), result.numpy(), transposed, threads)
        return result
    for part, room in _parts(x, result):
        widened = torch.empty_like(room, dtype=torch.float32)
        plan.run(part.float().numpy(), widened.numpy(), transposed, threads)
        room.copy_(widened)
    return result


def _parts(x: Tensor, result: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Matching runs of whole planes, of about `_WIDENED_SAMPLES` each."""
    if result.is_contiguous() and x.is_contiguous():
        x, result = x.flatten(0, 1), result.flatten(0, 1)
    count = max(1, _WIDENED_SAMPLES * len(x) // max(x.numel(), result.numel(), 1))
    return list(zip(x.split(count), result.split(count), strict=True))


def _empty_like(x: Tensor, lengths: Sequence[int]) -> Tensor:
    """NumPy allocates a large one, since it asks for huge pages. Touching small ones takes longer than the resize."""
    if math.prod((*x.shape[:2], *lengths, x.itemsize)) < _HUGE_PAGES_FROM:
        return _outline(x, lengths, "cpu")
    outline = _outline(x, lengths, "meta")
    storage = torch.from_numpy(np.empty(outline.nbytes, np.uint8)).untyped_storage()
    return x.new_empty(0).set_(storage, 0, outline.shape, outline.stride())


def _outline(x: Tensor, lengths: Sequence[int], device: str | torch.device) -> Tensor:
    return torch.empty((*x.shape[:2], *lengths), dtype=x.dtype, device=device, memory_format=suggest_memory_format(x))


@_resize.register_fake
def _trace(x: Tensor, lengths: Sequence[int], size: Sequence[int], *settings: Any) -> Tensor:
    *_, transposed = settings
    return _outline(x, lengths if transposed else size, x.device)


class _Differentiable(torch.autograd.Function):
    """`_resize` for forward mode and `torch.func`, which would take an operator's derivative for zero or refuse it."""

    @staticmethod
    def forward(x: Tensor, *settings: Any) -> Tensor:
        return _resize(x, *settings)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, *ctx.settings, ctx.transposed = inputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        gradient = _Differentiable.apply(gradients[0], *ctx.settings, not ctx.transposed)
        return gradient, *[None] * (len(ctx.settings) + 1)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        return _Differentiable.apply(tangents[0], *ctx.settings, ctx.transposed)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], x: Tensor, *settings: Any) -> tuple[Tensor, int]:
        batches = x.movedim(axes[0], 0)
        return _Differentiable.apply(batches.flatten(0, 1), *settings).unflatten(0, batches.shape[:2]), 0


_resize.register_autograd(_Differentiable.backward, setup_context=_Differentiable.setup_context)

"""The package's functions. They only sort their arguments: every rule of resizing is the extension's."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, BinaryIO, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._image import Image, as_array

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._keywords import DaskArray, FileKeywords, GradKeywords, LoadKeywords, Path, ResizeKeywords, SaveKeywords

__all__ = ["Image", "grad", "load", "resize", "resize_file", "save"]


@overload
def resize(  # type: ignore[overload-overlap]
    x: Image, /, *, out: NDArray[Any] | None = None, threads: int | None = None, **keywords: Unpack[ResizeKeywords]
) -> Image: ...
@overload
def resize(  # type: ignore[overload-overlap]
    x: DaskArray, /, *, chunks: Any = None, threads: int | None = None, **keywords: Unpack[ResizeKeywords]
) -> Any: ...
@overload
def resize(
    x: ArrayLike, /, *, out: NDArray[Any] | None = None, threads: int | None = None, **keywords: Unpack[ResizeKeywords]
) -> NDArray[Any]: ...
def resize(x: Any, /, *, out: NDArray[Any] | None = None, threads: int | None = None, **keywords: Any) -> Any:
    """Resizes an array as `upsamp resize` does a .npy file of it, or an `Image` as it does that image's file.

        upsamp.resize(x, size=(224, 224), mode="cubic", antialias=True)
        upsamp.resize(scan, spacing=1.5)

    Args:
        x: An array of any strides and of any boolean, integer or float type, or an `Image`. Unless `layout` names
            an array's axes, they are W, HW, NCHW or NCDHW. Three axes are DHW if the keywords name three, HWC if
            only the last is 4 or less, and CHW if only the first is. A Dask array gives a lazy one, in `chunks`.
        out: An array of the result's shape and type, to write it into.
        threads: The most threads to use; by default, one for each core.
        **keywords: The command's flags, with `_` for `-`. One is the target: `scale`, `size`, `width`, `height`,
            `max_width`, `max_height`, `short_side`, `long_side`, `spacing`, or `like` with a path, an array or an
            `Image`. `mode` is "auto" (linear and antialiased, or "label" for a label map), "nearest",
            "nearest-exact", "linear", "cubic", "lanczos", "area", "box", "bspline" or "label", or one for each axis.

    Returns:
        A new array, or an `Image` if `x` is one. Channels lie in memory as they do in `x`.

    Raises:
        ValueError: If the keywords contradict each other or do not suit `x`.
        MemoryError: If memory runs out, or the result would be larger than `limit`.

    Warns:
        UpsampWarning: If a label is lost, or values that may be labels are blended.
    """
    if type(x) is np.ndarray:
        return _native.resize(x, None, out, threads, keywords)[0]
    if "dask.array" in sys.modules and isinstance(x, sys.modules["dask.array"].Array):
        from . import _dask

        return _dask.resize(x, out, threads, keywords)
    if not isinstance(x, Image):
        return _native.resize(as_array(x), None, out, threads, keywords)[0]
    array, description, turn = x._described()
    if turn is None:
        return Image._of(*_native.resize(array, description, out, threads, keywords))
    room = turn.room_in(out, keywords.get("argmax", False))
    return turn.back(Image._of(*_native.resize(array, description, room, threads, keywords)))


@overload
def grad(  # type: ignore[overload-overlap]
    x: Image,
    /,
    grad_output: ArrayLike | None = None,
    *,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
    **keywords: Unpack[GradKeywords],
) -> Image: ...
@overload
def grad(
    x: ArrayLike,
    /,
    grad_output: ArrayLike | None = None,
    *,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
    **keywords: Unpack[GradKeywords],
) -> NDArray[Any]: ...
def grad(
    x: Any,
    /,
    grad_output: ArrayLike | None = None,
    *,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
    **keywords: Any,
) -> Any:
    """The backward pass of `resize`: turns dL/d(output) into dL/d(input), by the transpose of the forward weights.

        y = upsamp.resize(x, scale=2, mode="cubic")
        dx = upsamp.grad(x.shape, dy, scale=2, mode="cubic")

    Args:
        x: The forward pass's input, whose samples are not read, or a tuple that is its shape.
        grad_output: An array of the forward output's shape; by default all ones, which shows how much each input
            sample counts.
        out: An array of the result's shape and type, to write it into.
        threads: The most threads to use; by default, one for each core.
        **keywords: The forward pass's target, mode and layout. "auto" is linear, and "label" has no gradient.

    Returns:
        An array of the shape of `x`, or an `Image` if `x` is one: float64 if `x` or `grad_output` is, else float32.
    """
    given = None if grad_output is None else as_array(grad_output)
    if isinstance(x, tuple):
        return _native.grad(_native.Description("tensor", x), None, given, out, threads, keywords)[0]
    if not isinstance(x, Image):
        array = as_array(x)
        return _native.grad(_native.Description("tensor", array.shape), array, given, out, threads, keywords)[0]
    array, description, turn = x._described()
    if turn is None:
        return Image._of(*_native.grad(description, array, given, out, threads, keywords))
    given, room = turn.room_in(given), turn.room_in(out)
    return turn.back(Image._of(*_native.grad(description, array, given, room, threads, keywords)))


def load(
    source: Path | bytes | bytearray | memoryview | BinaryIO,
    /,
    *,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
    **keywords: Unpack[LoadKeywords],
) -> Image:
    """Reads a picture, a volume or a tensor, and resizes it on the way if the keywords name a target.

        photo = upsamp.load("cat.jpg", short_side=256, canvas=224, channels="rgb").array
        scan = upsamp.load("ct.nii.gz", orient="RAS", spacing=1.5)

    Args:
        source: The path of a file or of a folder of slices; or a file's content, as bytes or as an open file.
        out: An array of the result's shape and type, to write it into.
        threads: The most threads to use; by default, one for each core.
        **keywords: As for `resize`.

    Returns:
        An `Image` whose array is what Pillow, tifffile or nibabel would give: HxW or HxWxC and upright for a picture,
        and i x j x k in real units for a volume.

    Raises:
        FileNotFoundError: Or another `OSError`, if the file cannot be read.
        ValueError: If it is damaged or of an unknown format, or the keywords do not suit it.
    """
    if not isinstance(source, (str, bytes, os.PathLike)):
        source = source.read() if hasattr(source, "read") else bytes(memoryview(source))
    return Image._of(*_native.load(source, out, threads, keywords))


def save(path: Path, x: ArrayLike | Image, /, *, threads: int | None = None, **keywords: Unpack[SaveKeywords]) -> None:
    """Writes an array or an `Image` in the format that `path` ends in, resized if the keywords name a target.

    The file appears whole or not at all.

    Args:
        path: Where to write.
        x: As for `resize`.
        threads: The most threads to use; by default, one for each core.
        **keywords: As for `resize`, and the flags for writing, such as `force`, `quality` and `compression`.

    Raises:
        FileExistsError: If the file exists, unless `force=True`.
        ValueError: If the format cannot hold `x`.
    """
    array, description, _ = x._described() if isinstance(x, Image) else (as_array(x), None, None)
    _native.save(path, array, description, threads, keywords)


@overload
def resize_file(
    source: Path, output: Path, /, *, threads: int | None = None, **keywords: Unpack[FileKeywords]
) -> dict[str, Any]: ...
@overload
def resize_file(
    source: Path | Iterable[Path], /, *, out_dir: Path, threads: int | None = None, **keywords: Unpack[FileKeywords]
) -> list[dict[str, Any]]: ...
def resize_file(
    source: Path | Iterable[Path], output: Path | None = None, /, *, threads: int | None = None, **keywords: Any
) -> Any:
    """Does what `upsamp resize` does: streams one file into another, or any files and folders into `out_dir`.

        upsamp.resize_file("in.png", "out.png", scale=2)
        upsamp.resize_file("photos", out_dir="small", max_width=800)

    Args:
        source: The input; with `out_dir`, one or more files and folders.
        output: Where to write, unless `out_dir` is given.
        threads: The most threads to use; by default, one for each core.
        **keywords: As for `save`, and the flags for batches, such as `suffix`, `skip_existing` and `shard`.

    Returns:
        The record that the command prints under `--json`; with `out_dir`, a list of them.

    Raises:
        FileNotFoundError, FileExistsError, ValueError: As `load` and `save` do. A batch does its other files
            first, and then raises the first failure with a list of the others.
    """
    if isinstance(keywords.get("shard"), tuple):
        keywords["shard"] = "/".join(map(str, keywords["shard"]))
    inputs = [source] if isinstance(source, (str, os.PathLike)) else list(source)
    records = [json.loads(record) for record in _native.resize_file(inputs, output, threads, keywords)]
    return records if output is None else records[0]

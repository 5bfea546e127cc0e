"""The keywords of each call, for type checkers and editors. docs/commands.md says what each flag does."""

import os
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Literal, Protocol, TypedDict

from numpy.typing import DTypeLike, NDArray

from ._image import Image

Path = str | os.PathLike[str]
# Wherever numbers go, so does the text that the command would take, such as "224x224", "1/3" or "0.5um".
Lengths = int | Sequence[int] | NDArray[Any] | str
Numbers = float | Fraction | Sequence[float | Fraction | str] | NDArray[Any] | str
Colour = int | Sequence[int] | str


class DaskArray(Protocol):
    """Stands for `dask.array.Array`, since Dask need not be installed."""

    def __dask_graph__(self) -> Any: ...


class TargetKeywords(TypedDict, total=False):
    scale: Numbers | None
    size: Lengths | None
    width: int | None
    height: int | None
    max_width: int | None
    max_height: int | None
    short_side: int | None
    long_side: int | None
    spacing: Numbers | None
    like: Path | Image | NDArray[Any] | None
    orient: str | None
    canvas: Lengths | None
    cover: bool
    recompute_scale: bool
    mode: str | Sequence[str]
    antialias: bool
    coords: Literal["half-pixel", "align-corners", "asymmetric"] | None
    align_corners: bool | None
    edge: str | None
    device: Literal["cpu", "gpu"]
    layout: str | None
    limit: int | str


class GradKeywords(TargetKeywords, total=False):
    check: bool


class ResizeKeywords(TargetKeywords, total=False):
    argmax: bool
    dtype: DTypeLike | None
    range: Sequence[float] | str | None
    clamp: Sequence[float] | str | None
    skip_nan: bool
    nodata: float | None
    fill: float | Colour | None
    channels: Literal["grey", "rgb", "rgba"] | None
    srgb: bool
    alpha: Literal["weighted", "straight"] | None
    background: Colour | None
    linear_light: bool
    keep_metadata: bool


class LoadKeywords(ResizeKeywords, total=False):
    no_auto_orient: bool


class SaveKeywords(ResizeKeywords, total=False):
    force: bool
    format: str | None
    dry_run: bool
    skip_existing: bool
    preview: Path | None
    quality: int | None
    lossless: bool
    subsampling: Literal[420, 444, "420", "444"] | None
    compression: int | None


class FileKeywords(LoadKeywords, SaveKeywords, total=False):
    files_from: Path | None
    null: bool
    suffix: str | None
    shard: tuple[int, int] | str | None

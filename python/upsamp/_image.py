"""An array together with what its axes mean and where it lies."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._native import Description

Kind = Literal["picture", "volume", "tensor"]

# The order in which nibabel shows a volume's axes. Channels come last, where `argmax` looks for its classes.
VOLUME_ORDER = "ijkntuvwcs"
NIFTI_AXES = "ijktuvw"


@dataclass(eq=False)
class Image:
    """An array that is resized as a file would be: a volume at its place in space, or a picture with its alpha.

    `load` returns one, and `resize`, `save`, `grad` and `like=` take one. `numpy.asarray` gives its array.

    One that was loaded also remembers its file's header, palette and colour profile, and `save` writes them again.
    They stay through `resize`, and while `array` is replaced by one of the same shape. Pickling leaves them behind.

    Attributes:
        array: The samples, in real units.
        affine: For a volume, the 4x4 matrix from the indices i, j and k to RAS, as nibabel has it.
        layout: One letter for each axis, such as "hwc", "ijk", "cijk" or "ckji". Without one, a picture is HxW or
            HxWxC, a volume is i x j x k x t, and a tensor is what a bare array would be.
        kind: "picture", "volume" or "tensor". Without one it is a volume if it has an affine, and else a tensor.
    """

    array: NDArray[Any]
    affine: NDArray[np.float64] | None = None
    layout: str | None = None
    kind: Kind | None = None
    _source: Description | None = field(default=None, repr=False, kw_only=True)

    @property
    def spacing(self) -> tuple[float | None, ...] | None:
        """The size of a sample along each spatial axis, where it is known: along i, j and k for a volume."""
        sizes_and_unit = self._described()[1].spacing
        return sizes_and_unit and tuple(sizes_and_unit[0])

    @property
    def unit(self) -> str | None:
        """The unit of `spacing` and `affine`, such as "mm" or "um"."""
        sizes_and_unit = self._described()[1].spacing
        return sizes_and_unit and sizes_and_unit[1]

    @property
    def scale(self) -> tuple[float, ...] | None:
        """With `offset`, moves boxes and points from the input of the call that made it: x becomes x * scale + offset.

        Both have the axes of `spacing`, and are None if those were flipped, swapped or rotated.
        """
        placement = self._source and self._source.placement
        return placement and tuple(placement[0])

    @property
    def offset(self) -> tuple[float, ...] | None:
        """See `scale`."""
        placement = self._source and self._source.placement
        return placement and tuple(placement[1])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.array, dtype) if copy is None else np.array(self.array, dtype, copy=copy)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_source": None}

    def __copy__(self) -> Image:
        return Image(**vars(self))

    def __deepcopy__(self, memo: object) -> Image:
        affine = None if self.affine is None else np.array(self.affine)
        return Image(np.array(self.array), affine, self.layout, self.kind, _source=self._source)

    @staticmethod
    def _of(array: NDArray[Any], made: Description) -> Image:
        return Image(array, made.affine, made.layout, made.kind, _source=made)

    def _described(self) -> tuple[NDArray[Any], Description, Turn | None]:
        """The array with its axes as a file would have them, its description, and how they were turned for that."""
        array, source, turn = as_array(self.array), self._source, None
        kind = self.kind or ("tensor" if self.affine is None else "volume")
        if self.affine is not None and kind != "volume":
            raise ValueError(f"only a volume has an affine, and this is a {kind}\nfix: leave out kind= or affine=")
        if kind == "volume" and self.layout is not None:
            turn = Turn(self.layout, array.ndim)
            array = turn.to_file(array)
        is_unchanged = source and (source.kind, tuple(source.shape)) == (kind, array.shape)
        if not (source and is_unchanged and (kind == "volume" or self.layout == source.layout)):
            source = Description(kind, array.shape, None if kind == "volume" else self.layout)
        return array, source.placed(top_rows(self.affine)), turn


class Turn:
    """Moves a volume's axes from a user's layout into nibabel's order, and back. Both are views."""

    def __init__(self, layout: str, rank: int) -> None:
        self.layout = layout.lower()
        letters = set(self.layout)
        if not (len(letters) == len(layout) == rank and set("ij") <= letters <= set(VOLUME_ORDER)):
            raise ValueError(
                f"layout={layout!r} does not name the {rank} axes of a volume\n"
                "fix: name each once, with i, j and k for the affine's columns, as in 'ijk', 'kji' or 'cijk'"
            )
        # A flat volume has a k too, where more axes follow.
        self.in_file = "".join(sorted(letters | {"k"} if rank > 2 else letters, key=VOLUME_ORDER.index))

    def to_file(self, array: NDArray[Any]) -> NDArray[Any]:
        if len(self.layout) < len(self.in_file):
            return array[..., None].transpose([(self.layout + "k").index(letter) for letter in self.in_file])
        return array.transpose([self.layout.index(letter) for letter in self.in_file])

    def room_in(self, array: NDArray[Any] | None, without_classes: bool = False) -> NDArray[Any] | None:
        """As `to_file`, for an array that is to have the shape of a result."""
        if array is None:
            return None
        layout = self.layout.replace(self.in_file[-1], "") if without_classes else self.layout
        turn = Turn(layout, np.ndim(array))
        return array if turn.layout == turn.in_file else turn.to_file(array)

    def back(self, image: Image) -> Image:
        """`image` may have gained a k, or lost its classes."""
        array, letters = image.array, max(self.in_file, NIFTI_AXES[:3], key=len)[: image.array.ndim]
        if "k" in letters and "k" not in self.layout and array.shape[2] == 1:
            array, letters = array[:, :, 0], letters.replace("k", "")
        image.layout = "".join(sorted(letters, key=(self.layout + "k").index))
        image.array = array.transpose([letters.index(letter) for letter in image.layout])
        return image


def as_array(given: ArrayLike) -> NDArray[Any]:
    """As `numpy.asarray`, which would drop a mask without a word."""
    if isinstance(given, np.ndarray) and hasattr(given, "mask"):
        raise TypeError("upsamp would not see a masked array's mask\nfix: give .filled(value), with nodata=value")
    return np.asarray(given)


def top_rows(affine: ArrayLike | None) -> list[list[float]] | None:
    if affine is None:
        return None
    matrix = np.asarray(affine, np.float64)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or matrix[3].tolist() != [0, 0, 0, 1]:
        raise ValueError(f"an affine is 4x4, finite, and ends in the row 0, 0, 0, 1; this one is {matrix.tolist()}")
    rows: list[list[float]] = matrix[:3].tolist()
    return rows

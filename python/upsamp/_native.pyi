import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from ._image import Kind

_Array: TypeAlias = NDArray[Any]
_Keywords: TypeAlias = Mapping[str, object]
_Path: TypeAlias = str | os.PathLike[str]

VERSION: str

class UpsampWarning(UserWarning): ...

@final
class Description:
    def __new__(cls, kind: Kind, shape: Sequence[int], layout: str | None = None) -> Description: ...
    def placed(self, affine: Sequence[Sequence[float]] | None) -> Description: ...
    @property
    def kind(self) -> Kind: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def layout(self) -> str: ...
    @property
    def affine(self) -> NDArray[np.float64] | None: ...
    @property
    def placement(self) -> tuple[list[float], list[float]] | None: ...
    @property
    def spacing(self) -> tuple[list[float | None], str | None] | None: ...

# The description is None where the input had none.
def resize(
    array: _Array, description: Description | None, out: _Array | None, threads: int | None, keywords: _Keywords
) -> tuple[_Array, Any]: ...
def grad(
    forward: Description,
    array: _Array | None,
    grad_output: _Array | None,
    out: _Array | None,
    threads: int | None,
    keywords: _Keywords,
) -> tuple[_Array, Description]: ...
def load(
    source: _Path | bytes, out: _Array | None, threads: int | None, keywords: _Keywords
) -> tuple[_Array, Description]: ...
def save(
    path: _Path, array: _Array, description: Description | None, threads: int | None, keywords: _Keywords
) -> None: ...
def resize_file(
    inputs: Sequence[_Path], output: _Path | None, threads: int | None, keywords: _Keywords
) -> list[str]: ...
def keywords() -> list[tuple[str, list[str]]]: ...
def command(line: Sequence[str]) -> int: ...
def after_fork() -> None: ...

"""Lays out a resize of a Dask array as a graph. The extension says which inputs each chunk needs, and makes it."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, islice, pairwise, product
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.chunk import getitem
from dask.array.core import normalize_chunks
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from . import _native

# An array of up to this many samples is judged whole, and a larger one from a few boxes that add up to it.
JUDGED_SAMPLES = 1 << 22
JUDGED_BOXES = 4
# A box of one value tells nothing. In a sparse mask most are such, so the search goes on for this many.
MOST_BOXES_READ = 64
# An enlarged chunk is split if it is larger than this, since a worker holds several.
GROWN_CHUNK_BYTES = 32 << 20

Span = tuple[int, int]


@dataclass(frozen=True)
class Recipe:
    """All that a worker needs to make the whole array's plan."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    keywords: dict[str, Any]
    is_label_map: bool | None = False

    def plan(self) -> _native.Chunks:
        return _native.Chunks(np.empty(0, self.dtype), self.shape, self.is_label_map, self.keywords)


@dataclass(frozen=True)
class Piece:
    """Along one axis, the part of an input chunk that lies in a window."""

    chunk: int
    in_chunk: slice
    in_window: slice


def resize(x: da.Array, out: object, threads: int | None, keywords: dict[str, Any]) -> da.Array:
    if out is not None:
        raise TypeError("out= does not apply to a Dask array\nfix: call .store() on the result")
    if any(math.isnan(length) for length in x.shape):
        raise ValueError("the sizes of the array's chunks are unknown\nfix: call .compute_chunk_sizes() first")
    keywords = dict(keywords)
    wanted = keywords.pop("chunks", None)
    if isinstance(keywords.get("like"), (da.Array, np.ndarray)):
        # Only its shape counts, and this pickles small.
        keywords["like"] = np.empty(keywords["like"].shape, "V0")
    recipe = Recipe(x.dtype, x.shape, keywords)
    plan = recipe.plan()
    if plan.wants_verdict and x.size > 0:
        part = _part_to_judge(x)
        recipe = replace(recipe, is_label_map=None if part is None else plan.is_label_map(part, threads))
        plan = recipe.plan()
    plan.warn()
    shape = tuple(plan.shape)
    if 0 in shape:
        return da.empty(shape, dtype=plan.dtype, chunks=-1)
    wanted = _chunk_shape(x, shape, plan.dtype) if wanted is None else wanted
    chunks = normalize_chunks(wanted, shape, dtype=plan.dtype)
    # Dask runs chunks side by side already.
    is_one_chunk = all(len(lengths) == 1 for lengths in chunks)
    threads = 1 if threads is None and not is_one_chunk else threads
    name = f"upsamp-resize-{tokenize(x, vars(recipe), chunks)}"
    graph = HighLevelGraph.from_collections(name, dict(_tasks(x, name, recipe, chunks, threads)), dependencies=[x])
    return da.Array(graph, name, chunks, meta=np.empty((0,) * x.ndim, plan.dtype))


def _chunk_shape(x: da.Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    """What the input's largest chunk becomes, halved along the axes that grew while that is too large."""
    given = [int(side) for side in x.chunksize]
    sides = [max(1, math.ceil(side * new / old)) for side, old, new in zip(given, x.shape, shape, strict=True)]
    while math.prod(sides) > max(math.prod(given), GROWN_CHUNK_BYTES // dtype.itemsize):
        axis = int(np.argmax(np.divide(sides, given)))
        sides[axis] = math.ceil(sides[axis] / 2)
    return tuple(sides)


def _tasks(
    x: da.Array, name: str, recipe: Recipe, chunks: tuple[tuple[int, ...], ...], threads: int | None
) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """Each piece is cut out in a task of its own, so that only the piece travels between workers."""
    plan, spans = recipe.plan(), [_spans(lengths) for lengths in chunks]
    pieces = [_pieces(x.chunks[axis], plan.reach(axis, spans[axis])) for axis in range(x.ndim)]
    for index in product(*(range(len(lengths)) for lengths in chunks)):
        keys, places = [], []
        for box in product(*(pieces[axis][number] for axis, number in enumerate(index))):
            source = [piece.chunk for piece in box]
            keys.append((f"window-{name}", *index, *source))
            places.append(tuple(piece.in_window for piece in box))
            yield keys[-1], (getitem, (x.name, *source), tuple(piece.in_chunk for piece in box))
        made = [spans[axis][number] for axis, number in enumerate(index)]
        yield (name, *index), (partial(_make_chunk, recipe, made, places, threads), *keys)


def _spans(lengths: tuple[int, ...]) -> list[Span]:
    return list(pairwise(accumulate(lengths, initial=0)))


def _pieces(lengths: tuple[int, ...], windows: list[Span]) -> list[list[Piece]]:
    """For each window along an axis, its pieces of the input chunks with these `lengths`."""
    edges = list(accumulate(lengths, initial=0))

    def piece(chunk: int, start: int, end: int) -> Piece:
        first, last = max(start, edges[chunk]), min(end, edges[chunk + 1])
        return Piece(chunk, slice(first - edges[chunk], last - edges[chunk]), slice(first - start, last - start))

    return [
        [piece(chunk, start, end) for chunk in range(bisect_right(edges, start) - 1, bisect_left(edges, end))]
        for start, end in windows
    ]


def _make_chunk(
    recipe: Recipe, made: list[Span], places: list[tuple[slice, ...]], threads: int | None, *pieces: NDArray[Any]
) -> NDArray[Any]:
    if any(isinstance(piece, np.ma.MaskedArray) for piece in pieces):
        raise TypeError("the chunks are masked arrays\nfix: fill them with dask.array.ma.filled, and give nodata=")
    window = np.asarray(pieces[0], recipe.dtype)
    if len(pieces) > 1:
        window = np.empty([place.stop for place in places[-1]], recipe.dtype)
        for place, piece in zip(places, pieces, strict=True):
            window[place] = piece
    plan = recipe.plan()
    chunk = np.empty([end - start for start, end in made], plan.dtype)
    plan.resize([start for start, _ in made], window, chunk, threads)
    return chunk


def _part_to_judge(x: da.Array) -> NDArray[Any] | None:
    """The whole of a small array, or else a few boxes end to end. None if all that were read are blank."""
    if x.size <= JUDGED_SAMPLES:
        return np.asarray(x)
    found: list[NDArray[Any]] = []
    boxes = islice(_boxes(x), MOST_BOXES_READ)
    while len(found) < JUDGED_BOXES // 2 and (batch := list(islice(boxes, JUDGED_BOXES))):
        found += [box for box in dask.compute(*batch) if box.min() != box.max()]
    return np.concatenate(found) if found else None


def _boxes(x: da.Array) -> Iterator[da.Array]:
    """Boxes of one shape that cover the array: the middle one, and then the others in a fixed, scattered order."""
    shape = list(x.chunksize)
    while math.prod(shape) > JUDGED_SAMPLES // JUDGED_BOXES:
        shape[shape.index(max(shape))] = max(shape) // 2
    counts = [-(-length // side) for length, side in zip(x.shape, shape, strict=True)]
    total, middle = math.prod(counts), np.ravel_multi_index([count // 2 for count in counts], counts)
    others = np.random.default_rng(0).choice(total, min(total, MOST_BOXES_READ), replace=False)
    for number in [middle, *others[others != middle]]:
        starts = np.minimum(np.multiply(np.unravel_index(number, counts), shape), np.subtract(x.shape, shape))
        yield x[tuple(slice(start, start + side) for start, side in zip(starts.tolist(), shape, strict=True))]

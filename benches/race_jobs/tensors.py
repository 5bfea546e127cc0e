"""Tensors in .npy files against PyTorch."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn.functional import interpolate, max_pool2d, max_unpool2d

from . import Job, Peer, Source, made


def noise(shape: tuple[int, ...]) -> Source:
    name = "x".join(map(str, shape))
    return made(f"{name}.npy", lambda path: np.save(path, np.random.default_rng(0).random(shape, "f4")))


def pytorch_peer(backward: bool, **options: Any) -> dict[str, Peer]:
    def pytorch(source: str, output: str) -> None:
        x = torch.from_numpy(np.load(source))
        if backward:
            shape = [*x.shape[:2], *(n // 2 for n in x.shape[2:])]
            operator = getattr(torch.ops.aten, f"upsample_{options['mode']}{x.dim() - 2}d_backward")
            np.save(output, operator(x, x.shape[2:], shape, False).numpy())
        else:
            np.save(output, interpolate(x, **options).numpy())

    return {"PyTorch": pytorch}


def resizing_jobs() -> Iterator[Job]:
    for name, shape, command, peer in [
        (
            "f32 .npy bilinear x2",
            (8, 16, 256, 256),
            "resize IN OUT --scale 2 --mode bilinear",
            pytorch_peer(False, scale_factor=2, mode="bilinear"),
        ),
        (
            "f32 .npy bicubic antialiased to 224",
            (8, 3, 1000, 1500),
            "resize IN OUT --size 224 --mode bicubic --antialias",
            pytorch_peer(False, size=224, mode="bicubic", antialias=True),
        ),
        (
            "f32 .npy trilinear x2",
            (1, 2, 128, 128, 128),
            "resize IN OUT --scale 2 --mode trilinear",
            pytorch_peer(False, scale_factor=2, mode="trilinear"),
        ),
        (
            "grad of bilinear x2",
            (8, 16, 512, 512),
            "grad 8x16x256x256 OUT --scale 2 --grad-output IN",
            pytorch_peer(True, mode="bilinear"),
        ),
        (
            "grad of trilinear x2",
            (1, 2, 256, 256, 256),
            "grad 1x2x128x128x128 OUT --scale 2 --grad-output IN",
            pytorch_peer(True, mode="trilinear"),
        ),
    ]:
        yield Job(name, noise(shape), "npy", command, peer)


def pooling_jobs() -> Iterator[Job]:
    def pool(source: str, output: str, mask: str = "out.mask.npy") -> None:
        values, indices = max_pool2d(torch.from_numpy(np.load(source)), 2, ceil_mode=True, return_indices=True)
        np.save(output, values.numpy())
        np.save(mask, indices.numpy())

    def unpool(source: str, output: str) -> None:
        values, indices = (torch.from_numpy(np.load(path)) for path in (source, "mask.npy"))
        np.save(output, max_unpool2d(values, indices, (2, 2)).numpy())

    maps = noise((8, 32, 300, 420))
    pooled = made("pooled.npy", lambda path: pool(maps(), path, "mask.npy"))
    yield Job("pool of 8x32x300x420 f32", maps, "npy", "pool IN OUT --mask out.mask.npy --kernel 2", {"PyTorch": pool})
    command = "unpool IN OUT --mask mask.npy --scale 2"
    yield Job("unpool to 8x32x300x420 f32", pooled, "npy", command, {"PyTorch": unpool})


def write_scores(path: str) -> None:
    """Each class is highest in smooth blobs of its own, and the noise frays their borders."""
    random, shape = np.random.default_rng(0), (91, 109, 91)
    blobs = interpolate(torch.from_numpy(random.standard_normal((1, 40, 7, 8, 7), "f4")), shape, mode="trilinear")
    np.save(path, 8 * blobs.numpy() + random.standard_normal((1, 40, *shape), "f4"))


def argmax_job() -> Job:
    def pytorch(source: str, output: str) -> None:
        scores = interpolate(torch.from_numpy(np.load(source)), scale_factor=2, mode="trilinear")
        np.save(output, scores.argmax(1, keepdim=True).to(torch.uint8).numpy())

    scores, command = made("scores.npy", write_scores), "resize IN OUT --scale 2 --argmax"
    return Job("40 classes of scores x2 with argmax", scores, "npy", command, {"PyTorch": pytorch})


def jobs(_: argparse.Namespace) -> Iterator[Job]:
    yield from resizing_jobs()
    yield from pooling_jobs()
    yield argmax_job()

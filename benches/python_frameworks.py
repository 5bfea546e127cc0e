"""Times `upsamp.torch.interpolate` beside PyTorch's, and a Dask array beside dask-image.

    python benches/python_frameworks.py torch [WORD ...]    # forward and backward on feature maps
    python benches/python_frameworks.py dask                # in memory, on Dask's threads
    python benches/python_frameworks.py cluster FOLDER      # a volume past the workers' memory, with one killed

Words choose rows as in python_calls.py. The cluster's run writes about 10 GB into FOLDER.
"""

import argparse
import os
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from python_calls import Call, Row, race

import upsamp

FEATURE_MAPS = [
    ((8, 64, 128, 128), 2.0, ["nearest", "bilinear", "bicubic"]),
    ((8, 256, 33, 41), 3.7, ["bilinear"]),
    ((8, 64, 256, 256), 0.5, ["bilinear", "area"]),
    ((2, 32, 48, 48, 48), 2.0, ["nearest", "trilinear"]),
    ((2, 16, 96, 96, 96), 0.5, ["trilinear"]),
]
WORKER_BYTES = 600e6


def passes(shape: tuple[int, ...], scale: float, mode: str, layout: str, dtype: str) -> dict[str, Call]:
    import torch

    x = torch.rand(shape).to(getattr(torch, dtype))
    if layout == "channels-last":
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    gradient = torch.rand_like(torch.nn.functional.interpolate(x, scale_factor=scale))
    x.requires_grad_()

    def both(interpolate: Callable[..., torch.Tensor]) -> object:
        return torch.autograd.grad(interpolate(x, scale_factor=scale, mode=mode), x, gradient)

    return {
        "upsamp": partial(both, upsamp.torch.interpolate),
        "PyTorch": partial(both, torch.nn.functional.interpolate),
    }


def feature_maps(dtype: str) -> Iterator[Row]:
    for (shape, scale, modes), layout in product(FEATURE_MAPS, ["channels-first", "channels-last"]):
        for mode in modes:
            name = f"{'x'.join(map(str, shape))} by {scale:g} {mode} {layout}"
            yield Row(name, partial(passes, shape, scale, mode, layout, dtype))


def in_memory() -> dict[str, Call]:
    import dask.array as da
    from dask_image.ndinterp import affine_transform

    x = da.from_array(np.random.default_rng(0).integers(0, 4096, (256, 384, 384), np.uint16), 128, name=False)
    shape, step = tuple(length * 3 // 2 for length in x.shape), 1 / 1.5
    peer = partial(affine_transform, x, np.eye(3) * step, (step - 1) / 2, shape, 1, (192,) * 3, mode="nearest")
    return {
        "upsamp": lambda: upsamp.resize(x, scale=(1.5, 1.5, 1.5), mode="linear").compute(),
        "dask-image": lambda: peer().compute(),
    }


def checksums(x: Any) -> Any:
    import zlib

    return x.map_blocks(
        lambda block: np.full((1, 1, 1), zlib.crc32(block.tobytes())), chunks=(1, 1, 1), dtype=int
    ).compute()


def on_cluster(folder: Path) -> None:
    """Resizes Zarr to Zarr on two workers, kills one halfway, and compares the result with an undisturbed run's."""
    import dask.array as da
    from distributed import Client, LocalCluster

    source, output = str(folder / "in.zarr"), str(folder / "out.zarr")
    noise = da.random.default_rng(0).integers(0, 4096, (1024, 1280, 1280), np.uint16, chunks=128)
    noise.to_zarr(source, compressors=None)
    lazy = upsamp.resize(da.from_zarr(source), scale=(2, 1, 1))
    cluster = LocalCluster(2, threads_per_worker=1, memory_limit=WORKER_BYTES, dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client:
        start = time.perf_counter()
        work = client.compute(lazy.to_zarr(output, compressors=None, compute=False))
        while sum(path.is_file() for path in Path(output).rglob("*")) < lazy.npartitions / 2:
            time.sleep(0.5)
        os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        killed = time.perf_counter() - start
        client.gather(work)
        seconds = time.perf_counter() - start
    is_same = np.array_equal(checksums(da.from_zarr(output)), checksums(lazy))
    print(f"{noise.nbytes / 1e9:.1f} GB to {lazy.nbytes / 1e9:.1f} GB on 2 workers of {WORKER_BYTES / 1e9} GB")
    print(f"{seconds:.0f} s, with a worker killed after {killed:.0f} s; the same bits: {is_same}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=["torch", "dask", "cluster"])
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--dtype", default="float32", help="of the feature maps")
    args = parser.parse_args()
    if args.table == "cluster":
        on_cluster(Path(args.words[0]))
    elif args.table == "dask":
        race([Row("Dask 256x384x384 u16 by 1.5, linear", in_memory)], 1.0)
    else:
        rows = feature_maps(args.dtype)
        race([row for row in rows if all(set(word.split(",")) & set(row.name.split()) for word in args.words)], 0.2)


if __name__ == "__main__":
    main()

"""A Dask array's chunks join into the bits of the whole array's result."""

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import upsamp
from support import DTYPES, assert_same, blocks, noise, unwarned

MODES = ["auto", "nearest", "nearest-exact", "linear", "cubic", "lanczos", "area", "box", "bspline", "label"]


@pytest.fixture(autouse=True)
def on_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def uneven_chunks(random, shape):
    cuts = [np.unique([0, length, *random.integers(0, length, 2)]) for length in shape]
    return tuple(tuple(np.diff(edges).tolist()) for edges in cuts)


def check(x, input_chunks, chunks=None, **keywords):
    with unwarned():
        lazy = upsamp.resize(da.from_array(x, input_chunks), chunks=chunks, **keywords)
        assert_same(lazy.compute(), upsamp.resize(x, **keywords))
    assert all(len(set(lengths[:-1])) <= 1 and lengths[-1] <= lengths[0] for lengths in lazy.chunks)


@pytest.mark.parametrize("mode", MODES)
def test_any_chunks_give_the_whole_arrays_bits(mode):
    random = np.random.default_rng(MODES.index(mode))
    for _ in range(24):
        layout = str(random.choice(["w", "hw", "hwc", "chw", "dhw", "cdhw", "ijk"]))
        longest = {1: 2000, 2: 150, 3: 30}[len(layout.replace("c", ""))]
        shape = tuple(int(random.integers(1, 5) if axis == "c" else random.integers(6, longest)) for axis in layout)
        scales = [0.2, 1 / 3, 0.5, 0.77, 1, 1.37, 2, 3][4 if random.random() < 0.4 else 0 :]
        keywords = {"mode": mode, "layout": layout, "scale": random.choice(scales, len(layout.replace("c", "")))}
        keywords["coords"] = str(random.choice(["half-pixel", "align-corners", "asymmetric"]))
        keywords["antialias"] = mode in ("linear", "cubic") and bool(random.integers(2))
        x = noise(shape, str(random.choice(DTYPES[1:])))
        check(x // 40 if mode == "label" else x, uneven_chunks(random, shape), **keywords)


def test_every_output_may_be_a_chunk_of_its_own():
    for mode in MODES:
        check(noise((7, 6), "u1") // 40, 2, 1, scale=(3, 1.5), mode=mode)
        check(noise((9, 13)), 4, 1, scale=(1 / 3, 0.6), mode=mode)


@pytest.mark.parametrize(
    "keywords",
    [
        {"scale": 1.5, "canvas": (20, 90), "fill": 7},
        {"scale": 2, "canvas": (31, 99), "mode": "label", "fill": 9},
        {"size": (25, 25), "cover": True, "mode": "cubic", "edge": "reflect"},
        {"scale": 0.4, "mode": "cubic", "skip_nan": True},
        {"scale": 1.7, "mode": "lanczos", "nodata": 3},
        {"scale": 2, "dtype": "u1", "range": (0, 10), "skip_nan": True},
        {"scale": 2, "mode": ("nearest", "bspline"), "dtype": "f8", "clamp": (1, 4)},
        {"like": np.zeros((41, 17))},
    ],
)
def test_the_other_keywords_hold_in_chunks(keywords):
    x = noise((30, 40)) // 20
    x[::7, ::9] = np.nan
    check(x, (11, 9), (8, 13), **keywords)


def test_booleans_and_other_byte_orders_are_taken():
    check(blocks((20, 30)) > 1, 7, scale=1.5)
    check(np.asfortranarray(noise((20, 30), ">i2")), 7, scale=1.5)


class Watched:
    """An array that notes what is read of it."""

    def __init__(self, array):
        self.array, self.reads = array, []
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim

    def __getitem__(self, index):
        self.reads.append(index)
        return self.array[index]

    def in_chunks(self, chunks):
        return da.from_array(self, chunks, name=False, meta=np.empty((0,) * self.ndim, self.dtype))


def test_a_named_mode_reads_nothing_and_then_only_a_chunks_window():
    source = Watched(noise((100, 100)))
    lazy = upsamp.resize(source.in_chunks(10), scale=2, mode="linear", chunks=10)
    assert source.reads == []
    # Outputs 40 to 49 weigh inputs 19 to 25, and outputs 50 to 59 inputs 24 to 30.
    lazy.blocks[4, 5].compute()
    assert sorted((rows.start // 10, columns.start // 10) for rows, columns in source.reads) == [
        (1, 2),
        (1, 3),
        (2, 2),
        (2, 3),
    ]


def test_the_verdict_is_made_once_from_a_few_chunks():
    mask = np.zeros((256, 256, 256), "u1")
    mask[:100] = blocks((100, 256, 256)) * 50
    source = Watched(mask)
    lazy = upsamp.resize(source.in_chunks(32), scale=(1.5, 1, 1))
    assert 0 < len(source.reads) <= 16
    assert_same(
        lazy[:40, :40, :40].compute(), upsamp.resize(mask, scale=(1.5, 1, 1), mode="label")[:40, :40, :40].copy()
    )


def test_blank_chunks_give_no_verdict():
    with pytest.warns(upsamp.UpsampWarning, match="label"):
        upsamp.resize(da.zeros((4000, 4000), dtype="u1", chunks=100), scale=1.1)


def test_an_array_past_the_limit_is_planned():
    lazy = upsamp.resize(da.ones((4000, 4000, 4000), dtype="u2", chunks=1000), scale=(0.01,) * 3, mode="area")
    assert (lazy.shape, lazy.chunksize) == ((40, 40, 40), (10, 10, 10))


def test_chunks_grow_with_the_array_up_to_a_limit():
    x = da.ones((512, 512, 512), dtype="u2", chunks=128)
    chunks = [upsamp.resize(x, scale=scale, mode="linear").chunksize for scale in [(1.5, 1.5, 0.5), (32, 1, 1)]]
    assert chunks == [(192, 192, 64), (1024, 128, 128)]


def test_what_needs_the_whole_array_is_refused_at_once():
    x = da.from_array(noise((3, 8, 8)), 4)
    with pytest.raises(ValueError, match="range="):
        upsamp.resize(x, scale=2, dtype="u1", range="auto")
    with pytest.raises(ValueError, match="argmax"):
        upsamp.resize(x, scale=2, argmax=True)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        upsamp.resize(x[x > 3], scale=2)


def test_two_worker_processes_go_from_zarr_to_zarr(tmp_path):
    x = noise((40, 50, 60), "u2")
    da.from_array(x, (16, 25, 24)).to_zarr(str(tmp_path / "in.zarr"))
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client:
        upsamp.resize(da.from_zarr(str(tmp_path / "in.zarr")), scale=(4, 1, 1.5)).to_zarr(str(tmp_path / "out.zarr"))
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(done) == 2 and min(done.values()) > 0
    assert_same(da.from_zarr(str(tmp_path / "out.zarr")).compute(), upsamp.resize(x, scale=(4, 1, 1.5)))

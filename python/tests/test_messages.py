"""Keywords, and the exceptions and warnings that name them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import upsamp
from support import FIXTURES, PROJECT, blocks, command, noise
from upsamp import _keywords, _native

PHOTO = FIXTURES / "photo.png"
X = noise((8, 9))


def flags_of(name: str) -> set[str]:
    lines = command(name, "--help").stdout
    return {flag.replace("-", "_") for flag in re.findall(r"(?m)^ {2,6}(?:-\w, )?--([a-z-]+)", lines)}


def test_every_flag_is_a_keyword_with_a_type() -> None:
    taken = {call: set(names) for call, names in _native.keywords()}
    assert flags_of("resize") - taken["resize_file"] == {"help", "json", "quiet", "threads"}
    for_files = {"force", "format", "dry_run", "no_auto_orient", "mask", "pad_out"}
    assert flags_of("grad") - taken["grad"] == {"help", "json", "quiet", "threads", "grad_output"} | for_files
    assert taken == {
        "resize": set(_keywords.ResizeKeywords.__annotations__),
        "grad": set(_keywords.GradKeywords.__annotations__),
        "load": set(_keywords.LoadKeywords.__annotations__),
        "save": set(_keywords.SaveKeywords.__annotations__),
        "resize_file": set(_keywords.FileKeywords.__annotations__) | {"out_dir"},
    }


@pytest.mark.parametrize(
    ("keywords", "kind", "says"),
    [
        ({}, ValueError, "no target .*\n.*scale=, size=.*max_width="),
        ({"scale": 2, "size": 4}, ValueError, "scale= and size= are two targets"),
        ({"scale": -1}, ValueError, "scale= cannot be '-1'\nfix: a scale must be above 0"),
        ({"scale": float("nan")}, ValueError, "scale="),
        ({"size": (4, 2.5)}, ValueError, "size= cannot be"),
        ({"size": ()}, ValueError, "size= cannot be"),
        ({"size": 10**30}, ValueError, "size= cannot be"),
        ({"size": (2, 3, 4)}, ValueError, "names 3 axes"),
        ({"max_width": 0}, ValueError, "max_width= cannot be"),
        ({"scale": 2, "mode": "sharp"}, ValueError, "mode= cannot be 'sharp'\nfix: .*nearest-exact"),
        ({"scale": 2, "mode": "nearest", "antialias": True}, ValueError, 'antialias=True .* mode="nearest"'),
        ({"scale": 2, "cover": True}, ValueError, r"add size=\(H, W\)"),
        ({"scale": 2, "layout": "nchw"}, ValueError, 'layout="nchw" names 4 axes'),
        ({"scale": 2, "dtype": np.complex64}, ValueError, "dtype= cannot be 'complex64'"),
        ({"scale": 2, "threads": 0}, ValueError, "threads"),
        ({"scale": 2, "out": np.empty((16, 18))}, ValueError, "16x18 of f32, and out= is 16x18 of f64"),
        ({"scale": 2, "out": np.empty((1, 16, 18), "f4")}, ValueError, "out= is 1x16x18"),
        ({"scale": 2, "out": np.broadcast_to(np.float32(0), (16, 18))}, ValueError, "read-only"),
        ({"scale": 1e6}, MemoryError, "raise limit="),
        ({"size": 2**25, "limit": 2**60}, MemoryError, None),
        ({"like": "nowhere.nii"}, FileNotFoundError, "nowhere.nii"),
        ({"scale": 2, "antialiased": False}, TypeError, "unexpected keyword argument 'antialiased'"),
        ({"scale": 2, "quality": 90}, TypeError, "unexpected keyword argument 'quality'"),
        ({"scale": 2, "antialias": "no"}, TypeError, "antialias must be True or False"),
        ({"size": [[4, 5]]}, TypeError, "size takes"),
        ({"size": object()}, TypeError, "size takes"),
    ],
)
def test_bad_keywords_are_named_as_keywords(keywords: dict[str, Any], kind: type[Exception], says: str | None) -> None:
    with pytest.raises(kind, match=says) as raised:
        upsamp.resize(X, **keywords)
    assert not re.search("--|`", str(raised.value))


@pytest.mark.parametrize(
    ("call", "kind", "says"),
    [
        (lambda: upsamp.resize(X.astype("c8"), scale=2), TypeError, "complex64"),
        (lambda: upsamp.resize(["a"], scale=2), TypeError, "U1"),
        (lambda: upsamp.resize(np.ma.masked_less(X, 9), scale=2), TypeError, "nodata="),
        (lambda: upsamp.resize(np.float32(1), scale=2), ValueError, "0 axes"),
        (lambda: upsamp.resize(np.ones((1,) * 20), scale=2), ValueError, "20 axes"),
        (lambda: upsamp.resize(np.ones((4, 0)), scale=2), ValueError, "empty axis"),
        (lambda: upsamp.resize(upsamp.Image(X, np.eye(3)), scale=2), ValueError, "4x4"),
        (lambda: upsamp.resize(upsamp.Image(X, np.eye(4), "hw"), scale=2), ValueError, "i, j and k"),
        (lambda: upsamp.resize(upsamp.Image(X, layout="chw"), scale=2), ValueError, "names 3 axes"),
        (lambda: upsamp.resize(upsamp.load(PHOTO), scale=2, layout="chw"), ValueError, "leave out layout="),
        (lambda: upsamp.grad(X, X, scale=2), ValueError, "grad_output= does not fit"),
        (lambda: upsamp.grad(X, scale=2, mode="label"), ValueError, "no gradient"),
        (lambda: upsamp.load("nowhere.png"), FileNotFoundError, "nowhere.png"),
        (lambda: upsamp.load(b""), ValueError, "empty"),
        (lambda: upsamp.load(PHOTO.read_bytes()[:999]), ValueError, "damaged"),
        (lambda: upsamp.resize_file(PHOTO, "nowhere/out.png", scale=2), FileNotFoundError, "nowhere"),
        (lambda: upsamp.resize_file(PHOTO, PHOTO, scale=2, force=True), FileExistsError, "also an input"),
    ],
)
def test_bad_inputs_raise_pythons_own_errors(call: Callable[[], object], kind: type[Exception], says: str) -> None:
    with pytest.raises(kind, match=says):
        call()


def test_a_file_is_replaced_only_by_force(tmp_path: Path) -> None:
    path = tmp_path / "x.npy"
    path.write_text("precious")
    with pytest.raises(FileExistsError, match="force=True"):
        upsamp.save(path, X)
    assert path.read_text() == "precious"
    upsamp.save(path, X, force=True)
    assert (np.load(path) == X).all()


def test_damaged_content_loads_or_raises_an_ordinary_error() -> None:
    random, failures = np.random.default_rng(0), 0
    for name in ("photo.png", "pictures/sub_422.jpg", "pictures/lzw.tif", "volumes/two_forms.nii", "peers/x.npy"):
        for _ in range(40):
            content = np.fromfile(FIXTURES / name, "u1")
            content[random.integers(0, 400, 3)] = random.integers(0, 256, 3)
            try:
                upsamp.load(content.tobytes(), limit=2**24, mode="nearest")
            except (ValueError, MemoryError, upsamp.UpsampWarning):
                failures += 1
    assert failures > 40


def speck() -> np.ndarray:
    mask = blocks((60, 60))
    mask[31, 31] = 9
    return mask


def with_nan(shape: tuple[int, int]) -> np.ndarray:
    x = noise(shape)
    x[-3, 5] = np.nan
    return x


@pytest.mark.parametrize(
    ("x", "keywords", "says"),
    [
        (speck(), {"scale": 0.25}, "lost labels: 9"),
        (np.indices((40, 40))[0].astype("u1") // 5 % 2 * 255, {"scale": 2}, 'cannot tell.*mode="label"'),
        (blocks((30, 30)), {"scale": 2, "mode": "linear"}, "5 values were blended"),
        (with_nan((500, 600)), {"scale": 2, "mode": "linear"}, "NaN.*skip_nan=True"),
        (with_nan((20, 30)), {"scale": 0.7, "mode": "cubic"}, "NaN"),
        (noise((30, 30)), {"scale": 0.2, "mode": "linear"}, "without antialias=True"),
    ],
)
def test_remarks_are_warnings_at_the_callers_line(x: np.ndarray, keywords: dict[str, Any], says: str) -> None:
    # The second call runs on a plan that was kept.
    for _ in range(2):
        with pytest.warns(upsamp.UpsampWarning, match=says) as caught:
            upsamp.resize(x, **keywords)
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_a_kept_plan_does_not_repeat_a_warning_that_no_longer_holds() -> None:
    with pytest.warns(upsamp.UpsampWarning):
        upsamp.resize(blocks((30, 30)), scale=3, mode="linear")
    upsamp.resize(noise((30, 30), "u1"), scale=3, mode="linear")
    with pytest.warns(upsamp.UpsampWarning):
        upsamp.resize(blocks((30, 30)), scale=3, mode="linear")
    upsamp.resize(noise((30, 30)), scale=0.2, mode="linear", antialias=False)


def test_the_version_is_the_commands() -> None:
    assert command("--version").stdout.split() == ["upsamp", upsamp.__version__]
    assert f'version = "{upsamp.__version__}"' in (PROJECT / "Cargo.toml").read_text()

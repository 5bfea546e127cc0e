"""`load`, `save`, `resize_file` and `Image`: the command's files, and the arrays of Pillow and nibabel."""

import copy
import dataclasses
import io
import pickle
import shutil
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

import upsamp
from support import FIXTURES, assert_same, command, noise, unwarned

PHOTO = FIXTURES / "photo.png"
T1 = FIXTURES / "volumes/t1.nii.gz"

PICTURES = ["photo.png", "pictures/rgba.png", "pictures/grey.jpg", "pictures/orientation_6.jpg"]
VOLUMES = ["volumes/t1.nii.gz", "volumes/scaled_series.nii", "volumes/rotated.nii.gz", "volumes/labels.nii.gz"]


def volume(path: Path) -> tuple[np.ndarray, np.ndarray]:
    image: Any = nibabel.load(path)
    return np.asarray(image.dataobj), image.affine


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_loads_as_in_pillow_from_a_path_or_its_content(name: str) -> None:
    path = FIXTURES / name
    expected = np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(path)))
    content = path.read_bytes()
    for source in (path, str(path), content, bytearray(content), memoryview(content), io.BytesIO(content)):
        loaded = upsamp.load(source)  # type: ignore[arg-type]
        assert_same(np.asarray(loaded), expected)
    assert (loaded.kind, loaded.layout, loaded.affine) == ("picture", "hwc"[: expected.ndim], None)
    assert loaded.array.flags.c_contiguous and loaded.array.flags.writeable


@pytest.mark.parametrize("name", VOLUMES)
def test_a_volume_loads_as_in_nibabel(name: str) -> None:
    scan, (array, affine) = upsamp.load(FIXTURES / name), volume(FIXTURES / name)
    assert scan.array.shape == array.shape and scan.affine is not None
    np.testing.assert_allclose(scan.array, array, rtol=1e-6)
    np.testing.assert_allclose(scan.affine, affine, atol=1e-5)
    assert scan.spacing == pytest.approx(tuple(nibabel.affines.voxel_sizes(affine)), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "ending", "keywords"),
    [
        ("photo.png", "png", {"scale": 0.6}),
        ("photo.png", "png", {"short_side": 64, "canvas": 56, "channels": "grey"}),
        ("photo.png", "png", {"long_side": 90, "canvas": 90, "fill": (114, 0, 7), "linear_light": True}),
        ("pictures/rgba.png", "png", {"scale": 1.5}),
        ("pictures/mask_colour.png", "png", {"scale": 1.5}),
        ("pictures/mask_palette.png", "png", {"scale": 1.5}),
        ("stacks/hyperstack.tif", "tif", {"scale": 1.5}),
        ("volumes/t1.nii.gz", "nii", {"spacing": 1.3, "orient": "LPS"}),
        ("volumes/t1.nii.gz", "nii", {"scale": (1.5, 0.8, 2), "mode": "cubic"}),
        ("volumes/t1.nii.gz", "nii", {"like": FIXTURES / "volumes/rotated.nii.gz"}),
        ("volumes/labels.nii.gz", "nii", {"scale": 1.4}),
    ],
)
def test_every_way_gives_the_commands_file(tmp_path: Path, name: str, ending: str, keywords: dict[str, Any]) -> None:
    source, expected = FIXTURES / name, tmp_path / f"expected.{ending}"
    command("resize", source, expected, **keywords)
    outputs = [tmp_path / f"{way}.{ending}" for way in ("file", "loaded", "resized", "saved")]
    with unwarned():
        upsamp.resize_file(source, outputs[0], **keywords)
        upsamp.save(outputs[1], upsamp.load(source, **keywords))
        upsamp.save(outputs[2], upsamp.resize(upsamp.load(source), **keywords))
        upsamp.save(outputs[3], upsamp.load(source), **keywords)
    assert outputs[0].read_bytes() == expected.read_bytes()
    for output in outputs[1:]:
        assert_same(upsamp.load(output).array, upsamp.load(expected).array)
        # What a file alone can pass on is how it was packed: a TIFF's compression, and a palette's depth.
        assert ending == "tif" or "palette" in name or output.read_bytes() == expected.read_bytes(), output.name


def test_a_jpeg_is_decoded_reduced_as_by_the_command(tmp_path: Path) -> None:
    PIL.Image.open(PHOTO).resize((800, 600)).save(tmp_path / "large.jpg")
    record = upsamp.resize_file(tmp_path / "large.jpg", tmp_path / "small.png", short_side=64, canvas=56)
    assert (record["jpeg_reduction"], record["output_shape"], record["status"]) == (4, [56, 56, 3], "done")
    batch = np.zeros((2, 3, 56, 56), "u1")
    upsamp.load(tmp_path / "large.jpg", short_side=64, canvas=56, out=batch[1].transpose(1, 2, 0))
    assert_same(batch[1].transpose(1, 2, 0), np.asarray(PIL.Image.open(tmp_path / "small.png")))


def test_an_array_is_a_picture_only_if_it_is_called_one() -> None:
    x = upsamp.load(PHOTO).array
    assert_same(upsamp.resize(x, scale=0.5), upsamp.resize(x, scale=0.5, mode="linear", antialias=True))
    assert_same(upsamp.resize(upsamp.Image(x, kind="picture"), scale=0.5).array, upsamp.load(PHOTO, scale=0.5).array)


def test_a_result_says_where_its_input_lies() -> None:
    boxed = upsamp.load(PHOTO, long_side=80, canvas=80)
    assert (boxed.scale, boxed.offset) == ((0.5, 0.5), (10, 0))


@pytest.mark.parametrize("layout", ["cijk", "ckji", "ijkc", "kcij"])
@pytest.mark.parametrize("argmax", [False, True])
def test_scores_in_any_order_land_on_a_reference(tmp_path: Path, layout: str, argmax: bool) -> None:
    scan = upsamp.load(T1, orient="LPS", spacing=2.5)
    scores = noise((*scan.array.shape, 5))
    nibabel.save(nibabel.Nifti1Image(scores, scan.affine), tmp_path / "scores.nii")
    command("resize", tmp_path / "scores.nii", tmp_path / "expected.nii", like=T1, **{"argmax": True} if argmax else {})
    expected, affine = volume(tmp_path / "expected.nii")

    stored = np.ascontiguousarray(scores.transpose(["ijkc".index(axis) for axis in layout]))
    image = upsamp.Image(stored, volume(tmp_path / "scores.nii")[1], layout=layout)
    kept = layout.replace("c", "") if argmax else layout
    expected_array = expected.transpose(["ijkc".index(axis) for axis in kept])
    out = np.empty_like(expected_array, order="C")
    for result in (
        upsamp.resize(image, like=T1, argmax=argmax),
        upsamp.resize(image, like=upsamp.load(T1), argmax=argmax, out=out),
    ):
        assert result.layout == kept
        assert_same(result.array, expected_array)
    assert_same(out, expected_array)
    upsamp.save(tmp_path / "result.nii.gz", result)
    assert_same(volume(tmp_path / "result.nii.gz")[0], expected)
    np.testing.assert_allclose(volume(tmp_path / "result.nii.gz")[1], affine, atol=1e-5)


@pytest.mark.parametrize(("layout", "shape"), [("ji", (12, 16)), ("cij", (3, 12, 16))])
def test_a_flat_volume_stays_flat(layout: str, shape: tuple[int, ...]) -> None:
    half = tuple(length // 2 if axis != "c" else length for axis, length in zip(layout, shape, strict=True))
    doubled = upsamp.resize(upsamp.Image(noise(half), np.eye(4), layout), scale=2)
    assert (doubled.layout, doubled.array.shape) == (layout, shape)


def test_a_changed_image_is_saved_as_it_now_is(tmp_path: Path) -> None:
    scan, moved = upsamp.load(T1), np.diag([-2.0, 3.0, 4.0, 1.0])
    changed = [
        dataclasses.replace(scan, affine=moved),
        dataclasses.replace(scan, array=scan.array[:5] > 100),
        dataclasses.replace(scan, array=scan.array / 7),
        pickle.loads(pickle.dumps(scan)),
        copy.deepcopy(scan),
    ]
    for image in changed:
        upsamp.save(tmp_path / "scan.nii", image, force=True)
        array, affine = volume(tmp_path / "scan.nii")
        np.testing.assert_array_equal(array, image.array)
        np.testing.assert_allclose(affine, np.asarray(image.affine), atol=1e-5)


def test_a_bare_array_is_saved_as_its_npy_file_would_be(tmp_path: Path) -> None:
    x = noise((20, 30, 3), "u1")
    upsamp.save(tmp_path / "hwc.png", x)
    upsamp.save(tmp_path / "chw.png", x.transpose(2, 0, 1))
    upsamp.save(tmp_path / "x.npy", np.asfortranarray(x))
    for found in (
        PIL.Image.open(tmp_path / "hwc.png"),
        PIL.Image.open(tmp_path / "chw.png"),
        np.load(tmp_path / "x.npy"),
    ):
        assert_same(np.asarray(found), x)


def test_the_gradient_of_an_image_is_the_commands(tmp_path: Path) -> None:
    keywords: dict[str, Any] = {"spacing": 1.3, "orient": "LPS", "mode": "cubic"}
    dy = upsamp.load(T1, dtype="f32", **keywords)
    upsamp.save(tmp_path / "dy.nii", dy)
    command("grad", T1, tmp_path / "dx.nii", grad_output=tmp_path / "dy.nii", **keywords)
    assert_same(upsamp.grad(upsamp.load(T1), dy.array, **keywords).array, volume(tmp_path / "dx.nii")[0])


def test_a_batch_does_its_other_files_before_it_raises(tmp_path: Path) -> None:
    (tmp_path / "in").mkdir()
    for name in ("a.png", "c.png"):
        shutil.copy(PHOTO, tmp_path / "in" / name)
    records = upsamp.resize_file(tmp_path / "in", out_dir=tmp_path / "half", scale=0.5, suffix="_2", shard=(1, 1))
    assert [Path(record["output"]).name for record in records] == ["a_2.png", "c_2.png"]
    for name in ("b.png", "d.png"):
        (tmp_path / "in" / name).write_bytes(PHOTO.read_bytes()[:999])
    with pytest.raises(ValueError, match=r"(?s)b\.png.*1 more failed.*d\.png"):
        upsamp.resize_file([tmp_path / "in"], out_dir=tmp_path / "again", scale=0.5)
    assert sorted(path.name for path in (tmp_path / "again").iterdir()) == ["a.png", "c.png"]

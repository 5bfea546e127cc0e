"""`upsamp.torch.interpolate` against PyTorch's own."""

import inspect
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage

from upsamp.torch import interpolate

MODES = {
    1: ["nearest", "nearest-exact", "linear", "area"],
    2: ["nearest", "nearest-exact", "bilinear", "bicubic", "area"],
    3: ["nearest", "nearest-exact", "trilinear", "area"],
}
FORMATS = {2: torch.channels_last, 3: torch.channels_last_3d}


def noise(*shape, dtype=torch.float64):
    return torch.rand(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).to(dtype)


def test_the_signature_is_pytorchs():
    def outline(function):
        return [(one.name, one.default) for one in inspect.signature(function).parameters.values()]

    assert outline(interpolate) == outline(F.interpolate)


@pytest.mark.parametrize(("rank", "mode"), [(rank, mode) for rank in MODES for mode in MODES[rank]])
def test_values_gradients_and_strides_are_pytorchs(rank, mode):
    plain = noise(2, 3, *(13, 8, 11)[:rank])
    targets = [
        {"size": 7},
        {"size": (16, 5, 11)[:rank]},
        {"scale_factor": 2},
        {"scale_factor": (1.7, 0.6, 1.05)[:rank]},
    ]
    targets.append({"scale_factor": 0.7, "recompute_scale_factor": True})
    variants = [{}] + [{"align_corners": True}] * (mode[-6:] in ("linear", "icubic"))
    variants += [{"antialias": True}] * mode.startswith("bi")
    for x in [plain, plain.contiguous(memory_format=FORMATS.get(rank, torch.contiguous_format))]:
        for arguments in ({"mode": mode, **target, **variant} for target in targets for variant in variants):
            x.requires_grad_()
            found, expected = interpolate(x, **arguments), F.interpolate(x, **arguments)
            torch.testing.assert_close(found, expected, check_stride=True, msg=lambda text, a=arguments: f"{a}: {text}")
            # PyTorch's own backward pass is not always the transpose of its forward pass, so ask the latter.
            weights, direction = torch.rand_like(expected), torch.rand_like(x)
            (gradient,) = torch.autograd.grad(found, x, weights)
            assert gradient.stride() == x.stride() or (rank, mode) == (3, "area")
            torch.testing.assert_close(
                (gradient * direction).sum(), (F.interpolate(direction, **arguments) * weights).sum()
            )


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_every_type_is_the_rounded_exact_result(dtype, memory_format):
    x = (noise(3, 5, 200, 180) * 255).to(dtype).contiguous(memory_format=memory_format)
    x.requires_grad_(dtype.is_floating_point)
    exact = x.detach().double().requires_grad_()
    found, expected = (
        resize(v, (411, 300), mode="bilinear") for resize, v in [(interpolate, x), (F.interpolate, exact)]
    )
    assert found.dtype == dtype and found.is_contiguous(memory_format=memory_format)
    if dtype == torch.uint8:
        assert (found - expected).abs().max() < 0.55
        return
    tolerance = {"rtol": max(torch.finfo(dtype).eps, 1e-5), "atol": 1e-4, "check_dtype": False}
    torch.testing.assert_close(found, expected, **tolerance)
    found.sum().backward()
    expected.sum().backward()
    assert x.grad.dtype == dtype
    torch.testing.assert_close(x.grad, exact.grad, **tolerance)


def test_any_strides_and_an_empty_batch_are_taken():
    x = noise(2, 6, 9, 10)
    for view in (
        x[:, ::2, 1:, ::3],
        x.transpose(2, 3),
        x[:1].expand(4, -1, -1, -1),
        x[:0],
        x.permute(0, 3, 1, 2)[..., 1:, :],
    ):
        found, expected = (resize(view, scale_factor=1.5, mode="bilinear") for resize in (interpolate, F.interpolate))
        torch.testing.assert_close(found, expected, check_stride=len(view) > 0)


@pytest.mark.parametrize("mode", ["nearest", "trilinear", "tricubic", "bspline"])
def test_gradients_hold_to_second_order(mode):
    def cubed(x):
        return interpolate(x, (4, 2, 5), mode=mode, antialias=mode.startswith("tri")) ** 3

    x = noise(1, 2, 3, 4, 3).requires_grad_()
    assert torch.autograd.gradcheck(cubed, x, fast_mode=True) and torch.autograd.gradgradcheck(cubed, x, fast_mode=True)


def test_forward_mode_and_function_transforms_are_pytorchs():
    def derivatives(resize):
        def squared(x):
            return resize(x, (5, 2), mode="bicubic") ** 2

        x = noise(1, 2, 3, 4)
        hessian = torch.func.hessian(lambda x: squared(x).sum())(x)
        return torch.func.jvp(squared, (x,), (x.cos(),)), hessian, torch.vmap(squared, 2)(noise(1, 2, 5, 3, 4))

    torch.testing.assert_close(derivatives(interpolate), derivatives(F.interpolate))


def test_forward_mode_is_right_under_the_compiler_too():
    def tangent(x):
        return torch.func.jvp(partial(interpolate, size=5, mode="bilinear"), (x,), (x,))[1]

    x = noise(1, 2, 3, 4)
    torch.testing.assert_close(torch.compile(tangent, backend="aot_eager")(x), F.interpolate(x, 5, mode="bilinear"))


def test_it_adds_cubic_antialiasing_and_splines_in_three_dimensions():
    x = noise(1, 1, 12, 9, 10)
    for antialias in False, True:
        bicubic = partial(F.interpolate, mode="bicubic", antialias=antialias)
        planes = bicubic(x[0], (14, 4)).flatten(2)
        expected = bicubic(planes[None], (5, 14 * 4)).reshape(1, 1, 5, 14, 4)
        torch.testing.assert_close(interpolate(x, (5, 14, 4), mode="tricubic", antialias=antialias), expected)
    spline = ndimage.zoom(x[0, 0].numpy(), 2, order=3, mode="reflect", grid_mode=True)
    np.testing.assert_allclose(interpolate(x, scale_factor=2, mode="bspline")[0, 0], spline, atol=1e-8)


def test_the_operator_is_registered_soundly():
    x = noise(2, 3, 4, 5).contiguous(memory_format=torch.channels_last).requires_grad_()
    results = torch.library.opcheck(torch.ops.upsamp.resize, (x, [4, 5], [7, 3], [], "bicubic", False, True, False))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(("backend", "dynamic"), [("aot_eager", True), ("inductor", False)])
def test_it_compiles_without_a_graph_break(backend, dynamic):
    def model(x, resize):
        return resize(resize(x * 2, scale_factor=1.5, mode="bilinear"), x.shape[2:], mode="bicubic").sin()

    compiled = torch.compile(partial(model, resize=interpolate), fullgraph=True, backend=backend, dynamic=dynamic)
    for shape in [(2, 3, 8, 6), (2, 3, 11, 7)][: 1 + dynamic]:
        x = noise(*shape).requires_grad_()
        found, expected = compiled(x), model(x, F.interpolate)
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (found, expected)))


def test_a_result_can_be_changed_in_place():
    x = noise(1, 1, 400, 400).requires_grad_()
    interpolate(x, scale_factor=2).mul_(3).sum().backward()
    assert (x.grad == 12).all()


def test_another_device_is_an_error():
    with torch._subclasses.FakeTensorMode(), pytest.raises(ValueError, match=r"is on cuda:0.*\n.*\.cpu\(\)"):
        interpolate(torch.empty(1, 1, 4, 4, device="cuda:0"), 8)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "exactly one"),
        ({"size": 4, "scale_factor": 2}, "exactly one"),
        ({"size": (4, 4, 4)}, "size has 3 numbers"),
        ({"size": 0}, "must be positive"),
        ({"size": -3}, "must be positive"),
        ({"size": 4, "recompute_scale_factor": True}, "does not apply to a size"),
        ({"size": 4, "align_corners": False}, "align_corners does not apply"),
        ({"size": 4, "antialias": True}, "antialiasing applies"),
        ({"size": 4, "mode": "trilinear"}, 'use mode="linear"'),
        ({"size": 4, "mode": "sharp"}, "'sharp' is not"),
    ],
)
def test_wrong_arguments_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        interpolate(noise(1, 1, 4, 4), **arguments)

"""The Triton kernels against the Numba back end: on a GPU if there is one, and otherwise in Triton's interpreter."""

import itertools
import warnings

import numpy as np
import pytest
import torch

import augreg as ar
from augreg import backends, ops
from augreg.backends.triton import lowering
from augreg.ops.batch import Batch, as_batch, as_clips, of_buffer, to_tensor
from augreg.ops.operation import operation
from augreg.ops.packing import pack
from augreg.ops.stages import BORDERS, INTERPOLATIONS, Effect
from tests.support import reference
from tests.support.devices import DEVICE, on_device
from tests.support.strategies import pixels

FLOAT32 = backends.Output()
RNG = np.random.default_rng(0)
# For three samples. Any other parameter is a number between 0.2 and 0.8.
PARAMETERS = {
    "key_1": np.array([5, 2**24 - 1, 77]),
    "key_2": np.array([9, 123_456, 0]),
    "clip": np.array([1, 0, 1]),
    "factor": np.array([1, 1.7, 0.4]),
    "peak": np.array([1, 6, 90]),
    "spacing": np.array([1, 16, 64]),
    "left": np.array([0, 1, 0]),
    "top": 1,
    "right": np.array([9, 4, 99]),
    "bottom": 2,
    "scale": np.array([[2.0]]),
    "offset": lambda channels: RNG.random((3, channels)),
    "matrix": RNG.normal(0.2, 0.3, (3, 3, 4)),
    "table": RNG.random((3, 7)),
    "separable_convolution.weights": RNG.normal(0, 0.3, (3, 9)) * [1, 0, 0, 1, 1, 0, 0, 1, 0],
    "convolution.weights": RNG.normal(0, 0.3, (3, 3, 3)) * (RNG.random((3, 3, 3)) < 0.7),
}


pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("counts")]


def stages_of(steps, sizes, **options):
    images, count = [np.zeros((*size, 3), np.uint8) for size in sizes], len(sizes)
    return ar.Pipeline(steps, seed=1, classes=2, **options).plan(images, [0] * count, range(count), 0).stages


def check(stages, batch, output=FLOAT32, atol=2e-5, rows=None):
    count, plain = len(stages[0].sizes), batch.gathered()
    # Numba compiles for each interleaved layout, so it gets planes.
    planes = plain._replace(stacks=[to_tensor(stack).contiguous() for stack in plain.stacks])
    out, expected = (
        backends.load(name).lower(stages, count, batch.channels).run(given, rows or slice(0, count), output)
        for name, given in (("triton", on_device(batch)), ("cpu", planes))
    )
    rtol = 0 if output.dtype == torch.float32 else torch.finfo(output.dtype).eps
    torch.testing.assert_close(out.cpu(), expected, atol=atol, rtol=rtol)
    assert out.is_contiguous(
        memory_format=torch.channels_last if output.channels_last else torch.contiguous_format
    )
    return out


def effect(declared, channels, on=(False, True, True)):
    values = {
        name: PARAMETERS.get(f"{declared.name}.{name}", PARAMETERS.get(name, RNG.uniform(0.2, 0.8, 3)))
        for name in declared.parameters
    }
    return Effect(
        declared,
        np.array(on),
        {name: one(channels) if callable(one) else one for name, one in values.items()},
    )


@pytest.mark.slow
@pytest.mark.parametrize("declared", lowering.OPCODES, ids=lambda declared: declared.name)
@pytest.mark.parametrize("rgb", [True, False])
def test_every_operation_on_clips(declared, rgb):
    channels = 3 if rgb else 1 if declared.needs_rgb else 2
    size = (19, 23) if declared.name == "equalize" else (4, 6)  # under 256 values, it changes nothing
    clips = pixels((3, 2, *size, channels)) // 2 + np.arange(channels, dtype=np.uint8) * 60
    rows = slice(0, 2) if rgb else slice(2, 3)
    check([*stages_of([], [size] * 3), effect(declared, channels)], as_clips(clips[rows]), rows=rows)


@pytest.mark.parametrize(
    "steps",
    [
        [ar.RandomResizedCrop(6), ar.Flip(), ar.ColorJitter(0.4, 0.4, 0.4, 0.2), ar.Normalize(0.5, 0.2)],
        [ar.Rotate(30), ar.Elastic(), ar.GaussianNoise(0.1), ar.Erase(), ar.Gamma()],
        [
            ar.Shift(2),
            ar.BrightnessContrast(),
            ar.HSVJitter(0.2, 0.2, 0.2),
            ar.Blur(),
            ar.JPEG(),
            ar.Holes(2),
        ],
    ],
    ids=["crop", "warp", "with tensor code between"],
)
def test_the_kernels_match_the_float64_reference(steps, counts):
    images, keys = pixels((2, 8, 9, 3)), {"ids": range(2), "epoch": 0}
    out = ar.Pipeline(steps, seed=0, backend="torch")(on_device(as_batch(images)), **keys)
    reference.assert_matches(out.cpu(), reference.run(images, **keys, steps=steps, seed=0))
    assert counts.launches


@operation()
def without_a_kernel(images, amount):
    return images.flip(-1) * amount


def test_an_operation_without_a_kernel_runs_its_own_code():
    images = as_batch([pixels((*size, 3)) for size in [(5, 6), (7, 4), (7, 4)]])
    first, *_, last = stages_of([ar.Solarize(), ar.Resize((4, 5))], images.sizes)
    own, contrast = effect(without_a_kernel, 3), effect(ops.color.contrast, 3, [True] * 3)
    check([first, own, contrast, last, own], images, backends.Output(torch.float16, True))


@pytest.mark.slow
@pytest.mark.parametrize(("interpolation", "border"), list(itertools.product(INTERPOLATIONS, BORDERS)))
def test_every_interpolation_border_and_path(interpolation, border):
    moves = [
        [ar.Rotate((90, 90)), ar.CenterCrop(7), ar.Shift((2, 2))],
        [ar.CenterCrop(7), ar.Scale((0.7, 0.7)), ar.Elastic(), ar.Tilt(30)],
    ]
    if border == "constant":  # a widened filter, and the sharp border
        moves += [[ar.Resize((7, 5))], [ar.RandomCrop(7, padding=3), ar.Shift(fraction=(0.04, 0.04))]]
    images = as_batch(pixels((1, 9, 11, 3)) // 128 * 255)
    for steps in moves:
        check(
            stages_of(steps, images.sizes, interpolation=interpolation, border=border, fill=(0.1, -2, 0.7)),
            images,
            atol=5e-5,
        )


@pytest.mark.parametrize("given", [torch.uint16, torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_every_input_dtype(given):
    images = torch.from_numpy(pixels((1, 2, 5, 6), "uint16" if given == torch.uint16 else "float32")).to(
        given
    )
    check(stages_of([ar.Resize((7, 7))], [(5, 6)], interpolation="bicubic"), as_batch(images))


@pytest.mark.parametrize("channels", [2, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_the_kernel_writes_every_dtype_channels_last(dtype, channels):
    clips = as_clips(pixels((1, 2, 3, 5, channels)))
    check(stages_of([ar.Flip()], clips.sizes), clips, backends.Output(dtype, channels_last=True))


def test_a_copy_is_exact_and_the_fill_is_never_nan():
    images = as_batch(np.arange(256, dtype=np.uint8).reshape(16, 16))
    check(stages_of([ar.Shift((2, 2))], images.sizes, interpolation="bicubic", border="edge"), images, atol=0)
    out = ar.Pipeline([ar.Scale((0.5, 0.5))], fill=0.25, backend="torch")(
        torch.full((12, 12), torch.nan, device=DEVICE)
    )
    assert (out == 0.25).sum() == 144 - 36


SIZES = np.array([(5, 9), (20, 15), (6, 4)])
IMAGES = [pixels((*size, 3), seed=n) for n, size in enumerate(SIZES)]


def holdings():
    whole = to_tensor(pixels((8, 6, 7, 3)).transpose(0, 3, 1, 2))
    yield (
        "a list with any strides",
        as_batch(
            [to_tensor(one.transpose(2, 0, 1)[None])[0].mT for one in IMAGES[:2]] + [whole[0].contiguous()]
        ),
    )
    yield (
        "stacks of clips",
        Batch([whole[:4], whole[4:6, :, 1:]], np.array([(6, 7), (6, 7), (5, 7)]), frames=2),
    )
    yield "indexed clips", Batch([whole], np.array([(6, 7)] * 3), frames=2, indexes=np.array([3, 0, -2]))
    yield "mixed dtypes", as_batch([IMAGES[0], IMAGES[1] * np.uint16(257), IMAGES[2] / 255])
    for planar in (False, True):
        buffer = np.concatenate([(one.transpose(2, 0, 1) if planar else one).ravel() for one in IMAGES])
        yield f"packed, planar={planar}", of_buffer(buffer, SIZES, pack(SIZES, 3, planar=planar)[0])


@pytest.mark.parametrize("batch", [pytest.param(batch, id=name) for name, batch in holdings()])
def test_any_batch_takes_one_launch(counts, batch):
    check(stages_of([ar.RandomResizedCrop(5, ratio=(1, 1))], batch.sizes), batch)
    assert counts.launches == 1


@pytest.mark.parametrize("piece", [2**27, 1])
def test_images_of_mixed_sizes_between_warps(monkeypatch, piece):
    monkeypatch.setattr("augreg.backends.triton.schedule._PIECE_VALUES", piece)
    steps = [
        ar.ColorJitter(contrast=0.5),
        ar.AutoContrast(p=0.5),
        ar.Resize((5, 5)),
        ar.MixUp(),
        ar.Erase(),
        ar.Rotate(9),
    ]
    check(stages_of(steps, SIZES), as_batch(IMAGES))


def test_slices_of_a_plan_of_many_batches():
    steps = [
        ar.RandAugment(magnitude=20),
        ar.Blur(0.4, p=0.3),
        ar.CutMix(),
        ar.ColorJitter(contrast=0.5, p=0.5),
    ]
    images, sizes = pixels((9, 6, 6, 3)), np.array([(6, 6)] * 9)
    route = ar.Pipeline(steps, seed=3, classes=2).route
    plan, output = route.plan(sizes, None, None, [3, 2, 4]), backends.Output()
    for rows in (slice(3, 9), slice(0, 3)):
        batch = as_batch(images[rows])
        out = backends.render(backends.load("triton"), plan[rows], on_device(batch), output)
        expected = backends.render(backends.load("cpu"), plan[rows], batch, output)
        torch.testing.assert_close(out.cpu(), expected, atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="Slice whole batches"):
        backends.render(backends.load("triton"), plan[5:6], on_device(as_batch(images[5:6])), output)


@pytest.mark.parametrize(
    ("border", "given", "dtype"),
    [("constant", "int64", torch.int64), ("reflect", "uint8", torch.uint8), ("edge", "uint16", torch.int64)],
)
def test_masks_go_through_all_warps_in_one_launch(counts, border, given, dtype):
    steps = [
        ar.Rotate(40),
        ar.Solarize(),
        ar.Resize((18, 16) if border == "constant" else (7, 9)),
        ar.Elastic(),
        ar.Solarize(),
        ar.Scale((0.5, 0.5)),
    ]
    warps = [stage for stage in stages_of(steps, SIZES, border=border) if not isinstance(stage, Effect)]
    ids = np.array([0, 1, 2, 200, 2**53 + 1, -3]).astype(given)
    masks = [
        RNG.choice(ids, (count, *size[::-1])).transpose(0, 2, 1)
        for count, size in zip((2, 1, 0), SIZES, strict=True)
    ]
    tables = np.array([[1, 0], [7, 8], [0, 0]])
    out = backends.load("triton").warp_masks(
        warps, [torch.from_numpy(one).to(DEVICE) for one in masks], 255, dtype, tables
    )
    assert (counts.uploads, counts.launches) == (1, 1)
    torch.testing.assert_close(out.cpu(), backends.load("cpu").warp_masks(warps, masks, 255, dtype, tables))


def rotated_and_recolored(**options):
    steps = [ar.Rotate(20), ar.OneOf([ar.ColorJitter(0.3), ar.Solarize()])]
    return ar.Pipeline(steps, seed=0, targets=ar.Segmentation(), **options)


@pytest.mark.parametrize("planted", [None, "pixels", "masks"])
def test_a_kernel_is_compared_with_the_tensor_code_at_its_first_use(planted, monkeypatch, counts):
    from augreg.backends.triton import fallback, masks, schedule

    images, given = pixels((3, 8, 9, 3)), pixels((3, 8, 9)) % 4
    expected = rotated_and_recolored()(images, given, range(3), 0)
    compared, compare, run, warp = [], fallback.compare, schedule.Schedule.run, masks.warp_masks
    monkeypatch.setattr(fallback, "checked", set())
    monkeypatch.setattr(fallback, "compare", lambda *pair: compared.append(1) or compare(*pair))
    if planted == "pixels":
        monkeypatch.setattr(schedule.Schedule, "run", lambda *arguments: run(*arguments) + 0.01)
    if planted == "masks":
        monkeypatch.setattr(masks, "warp_masks", lambda *arguments: warp(*arguments).roll(1, -1))
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(2):
            result = rotated_and_recolored(backend="torch")(on_device(as_batch(images)), given, range(3), 0)
            torch.testing.assert_close(result, expected, atol=1e-4, rtol=0, check_device=False)
    assert ["give other results" in str(one.message) for one in caught] == [True] * bool(planted)
    assert len(compared) == (1 if planted == "pixels" else 2)

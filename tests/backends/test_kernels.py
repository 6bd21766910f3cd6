"""What is particular to the CPU back end: formats, clips, masks, threads and memory.

Routines compile once for each dtype and number of interleaved channels, so the rarer formats get few paths.
"""

import threading

import numpy as np
import pytest
import torch
from PIL import Image

import augreg as ar
from augreg import backends
from augreg.backends.numba import buffer_pool, routines
from augreg.core.threads import parallel_for
from augreg.ops import color, filters, noise
from augreg.ops.batch import Batch, as_batch, as_clips
from augreg.ops.operation import operation
from augreg.ops.stages import Effect
from tests.support.strategies import INTERPOLATIONS, pixels

CPU, TORCH = backends.load("cpu"), backends.load("torch")
KEYS = {"key_1": np.array([5.0, 900, 7]), "key_2": 11.0}
BOX = {"left": np.array([0.0, 3, 30]), "top": 2.0, "right": 37.0, "bottom": np.array([30.0, 5, 2])}
PARAMETERS = {
    **KEYS,
    **BOX,
    **dict.fromkeys(("factor", "exponent"), np.array([0.4, 1, 1.7])),
    **dict.fromkeys(("shift", "std", "amount", "threshold", "low", "value"), np.array([0.1, 0.3, 0.45])),
    "scale": np.array([[2.0]]),
    "offset": np.array([[0.1], [0.2], [0.3]]),
    "matrix": pixels((3, 3, 4), "float64") - 0.3,
    "table": pixels((3, 7), "float64"),
    "spacing": 16.0,
    "clip": np.array([0.0, 1, 0]),
    "peak": np.array([3.0, 20, 300]),
    "high": 1.5,
}
WEIGHTS = {
    filters.separable_convolution: np.array([[0, 0.2, 0.5, 0.3, 0]]),
    filters.convolution: pixels((3, 5, 5), "float64").round() / 9,
}
# The others' parameters depend on each other, so test_values.py draws them with their steps.
WITH_PLAIN_PARAMETERS = [
    one for one in routines.OPCODES if one in WEIGHTS or {*one.parameters} <= {*PARAMETERS}
]


@operation()
def squared(images):
    return images * images


def run(backend, stages, batch, **output):
    lowered = backend.lower(stages, len(batch.sizes), batch.channels)
    return lowered.run(batch, slice(0, len(batch.sizes)), backends.Output(**output))


def stages_of(batch, *steps, **options):
    return ar.Pipeline(steps, seed=0, **options).route.plan(batch.sizes, None, None).stages


def test_the_general_operations_have_routines():
    """A routine is optional for a new operation, because most steps can be made of these."""
    general = {color.color_matrix, color.lookup_table, filters.convolution, filters.separable_convolution}
    assert general <= set(routines.OPCODES)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("declared", WITH_PLAIN_PARAMETERS, ids=lambda declared: declared.name)
def test_a_routine_does_what_its_operation_declares_on_clips_of_several_tiles(declared, channels):
    batch = as_clips(pixels((3, 2, 33, 37, channels)) // np.uint8([1, 2]).reshape(2, 1, 1, 1))
    parameters = {name: WEIGHTS.get(declared, PARAMETERS.get(name)) for name in declared.parameters}
    stages = [*stages_of(batch), Effect(declared, np.array([True, True, channels == 3]), parameters)]
    difference = (run(CPU, stages, batch) - run(TORCH, stages, batch)).abs()
    assert (difference > 2e-5).sum() <= 3 * (declared is noise.poisson_noise)  # rounding may tip a count


@pytest.mark.parametrize("output", [{}, {"dtype": torch.bfloat16, "channels_last": True}])
@pytest.mark.parametrize("at", [1, 2, 3])
def test_an_operation_without_a_routine_runs_its_own_code(at, output):
    batch = as_clips(pixels((4, 2, 20, 18, 3)))
    stages = list(stages_of(batch, ar.Flip(), ar.MixUp(), ar.Resize(17), classes=2))
    stages.insert(at, Effect(squared, np.array([True, False, True, True]), {}))
    torch.testing.assert_close(run(CPU, stages, batch, **output), run(TORCH, stages, batch, **output))


@pytest.mark.parametrize("size", [(11, 13), (60, 90), (9, 100), (40, 3)])
@pytest.mark.parametrize("interpolation", ["bicubic", "nearest"])
def test_a_resize_is_pillows(interpolation, size):
    image = pixels((37, 71), "float32")
    out = ar.Pipeline([ar.Resize(size)], interpolation=interpolation)(image)[0].numpy()
    expected = np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling[interpolation.upper()]))
    # Where a pixel's center is exactly on an edge, Pillow's rounding error picks the side.
    clear = [
        (2 * np.arange(new) + 1) * old % (2 * new) > 0 for old, new in zip(image.shape, size, strict=True)
    ]
    np.testing.assert_allclose(out[np.ix_(*clear)], expected[np.ix_(*clear)], atol=2e-5)


def test_bicubic_keeps_integer_input_in_range_through_later_warps():
    image = (pixels((20, 20, 1)) > 127) * np.uint8(255)
    steps = [ar.Resize(30), ar.Solarize(0.9), ar.Rotate((20, 20)), ar.Invert(), ar.Scale((1.3, 1.3))]
    pipeline = ar.Pipeline(steps, interpolation="bicubic")
    assert pipeline(image).min() >= 0 and pipeline(image).max() == 1
    assert pipeline(image / np.float32(255)).max() > 1.01


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 4), ("uint8", 5), ("uint16", 3), ("uint16", 2)])
def test_rarer_interleaved_formats_give_the_bytes_of_planar_ones(dtype, channels):
    images = pixels((2, 19, 21, channels), dtype)
    planar = torch.from_numpy(images.transpose(0, 3, 1, 2).copy())
    for step in (ar.Resize(15), ar.Rotate(30)):
        first, second = (ar.Pipeline([step], seed=0, fill=0.3)(one) for one in (images, planar))
        assert torch.equal(first, second)


@pytest.mark.parametrize(
    ("dtype", "channels_last"), [(torch.bfloat16, True), (torch.float16, False), (torch.float32, True)]
)
def test_an_output_is_torchs_conversion_of_the_float32_one(dtype, channels_last):
    values = np.random.default_rng(0).integers(0, 2**32, (2, 41, 43, 3), np.uint32).view(np.float32)
    values[0] = (
        pixels((41, 43, 3), "float32") * np.float32(2.0) ** np.arange(-26, 17, dtype=np.float32)[:, None]
    )
    values[1, 0, :3, 0] = 1 + 2**-8, 1 + 2**-11, 65520  # ties
    out = ar.Pipeline([], dtype=dtype, channels_last=channels_last)(values)
    assert out.is_contiguous(memory_format=torch.channels_last if channels_last else torch.contiguous_format)
    expected = torch.from_numpy(values).permute(0, 3, 1, 2).to(dtype)
    torch.testing.assert_close(out, expected, rtol=0, atol=0, equal_nan=True)


def test_every_level_becomes_exactly_its_fraction():
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    np.testing.assert_array_equal(ar.Pipeline([])(levels)[0], levels / np.float32(255))


def test_indexes_and_crops_are_read_in_place_and_checked():
    whole = pixels((6, 2, 30, 40, 3))[:, :, 3:25, 5:26]
    stack, indexes = as_clips(whole).stacks[0], np.array([4, 0, 4])
    picked = as_clips(whole[indexes])
    stages = stages_of(picked, ar.Rotate(30), ar.GaussianNoise(0.1))
    indexed = Batch([stack], picked.sizes, frames=2, indexes=indexes)
    assert torch.equal(run(CPU, stages, indexed), run(CPU, stages, picked))
    with pytest.raises(IndexError, match="no sample 6"):
        run(CPU, stages, indexed._replace(indexes=indexes + 2))


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_a_samples_bytes_depend_on_neither_its_batch_nor_the_threads(interpolation):
    images = [pixels((90 + n, 140 - n, 3), seed=n) for n in range(48)]
    moves = ar.OneOf([ar.Elastic(), ar.Rotate(20), ar.Blur()], p=0.7)
    steps = [ar.RandomResizedCrop(110), ar.RandAugment(), moves, ar.Normalize(0.5, 0.2), ar.Erase()]
    pipeline, before = ar.Pipeline(steps, seed=0, interpolation=interpolation), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        together = pipeline(images, ids=range(48), epoch=0)
    finally:
        torch.set_num_threads(before)
    for n, image in enumerate(images):
        assert torch.equal(pipeline([image], ids=[n], epoch=0)[0], together[n])


@pytest.mark.parametrize("border", ["constant", "reflect", "edge"])
@pytest.mark.parametrize(
    "steps",
    [
        [ar.Resize((20, 25)), ar.Flip()],  # every center is a tie
        [ar.RandomCrop(21), ar.Flip(), ar.Flip("vertical")],
        [
            ar.RandomCrop((39, 49), padding=1),
            ar.Flip(),
        ],  # some rows are copied whole, and some meet the border
        [ar.RandomResizedCrop(45), ar.Rotate(40), ar.Shift(9)],
        [ar.Rotate(30), ar.CenterCrop(30), ar.Elastic(), ar.Blur(), ar.Tilt(40), ar.Scale((0.5, 0.7))],
    ],
)
def test_masks_match_the_tensor_code_exactly(steps, border):
    warps = [
        one
        for one in stages_of(as_batch(pixels((3, 40, 50, 1))), *steps, border=border)
        if hasattr(one, "waves")
    ]
    ids = np.arange(2 * 40 * 50).reshape(2, 40, 50) - 3
    tables = np.array([[1, 0, 2], [0, 1, 2], [7, 7, 7]])
    masks = [ids + 16_777_217, ids[:0], ids[:1, ::-1] % 5 - 1]
    out = CPU.warp_masks(warps, masks, -100, tables=tables)
    assert torch.equal(out, TORCH.warp_masks(warps, masks, -100, tables=tables))
    assert torch.equal(*(backend.warp_masks(warps, masks, -100) for backend in (CPU, TORCH)))
    stacked = pixels((3, 2, 40, 50)) > 99
    assert torch.equal(*(backend.warp_masks(warps, stacked, 0, torch.uint8) for backend in (CPU, TORCH)))
    with pytest.raises(ValueError, match="sample 0 has a mask of 39×50"):
        CPU.warp_masks(warps, stacked[:, :, 1:], 0)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int32, np.int64])
def test_masks_keep_the_extreme_values_of_their_type(dtype):
    limits = np.iinfo(dtype)
    masks = np.random.default_rng(0).choice(np.array([limits.min, limits.max, 1], dtype), (2, 1, 9, 37))
    warps = stages_of(as_batch(pixels((2, 9, 37, 1))), ar.Shift((3, 3), y=0))
    expected = np.full((2, 9, 37), -100)
    expected[..., 3:] = masks[:, 0, :, :-3]
    np.testing.assert_array_equal(CPU.warp_masks(warps, masks, -100), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_block_is_lent_again_only_after_its_last_view_has_gone(dtype):
    first = buffer_pool.empty((1, 3, 500, 499), dtype, channels_last=True)
    address, view = (
        first.data_ptr(),
        first[0, 1].view(torch.int16 if dtype is torch.bfloat16 else dtype).numpy(),
    )
    del first
    second = buffer_pool.empty((1, 3, 500, 499), dtype)
    assert second.data_ptr() != address
    del view
    assert buffer_pool.empty((1, 3, 500, 499), dtype).data_ptr() == address


def test_parallel_for_nests_and_raises_a_helpers_error():
    done = []
    parallel_for(lambda a: parallel_for(lambda b: done.append((a, b)), range(9), 8), range(9), 8)
    assert sorted(done) == [(a, b) for a in range(9) for b in range(9)]
    both, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def fail_on_the_helper(_):
        both.wait()
        if threading.current_thread() is not caller:
            raise KeyError("helper")

    with pytest.raises(KeyError, match="helper"):
        parallel_for(fail_on_the_helper, range(2), 2)

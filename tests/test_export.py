"""`to_module()` gives what `for_eval()` gives, also after export."""

import copy
import io
import pickle

import albumentations as A
import onnxruntime
import pytest
import torch

import augreg as ar
from tests.support.strategies import pixels

pytestmark = pytest.mark.slow

NORMALIZE = ar.Normalize((0.4, 0.5, 0.6), (0.5, 1, 2))
USUAL = ar.Pipeline([ar.Resize(16), ar.RandomCrop(14), ar.Flip(), NORMALIZE], interpolation="bicubic")


def images(*shape):
    return torch.from_numpy(pixels(shape))


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest"])
@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([], {}),
        ([ar.Resize(17), ar.CenterCrop(14), NORMALIZE], {}),
        ([ar.RandomResizedCrop(12), ar.Rotate(20), ar.ColorJitter(0.3), NORMALIZE], {}),
        ([ar.Letterbox((20, 31)), NORMALIZE], {"fill": (0.1, 0.5, 1)}),
        ([ar.Orient("rot90"), ar.Resize((11, 40))], {}),
        ([ar.Orient("hflip"), NORMALIZE, ar.CenterCrop(20), ar.Resize(33)], {"fill": 0.3}),
        *(
            ([ar.Resize(first), ar.CenterCrop(second)], {"border": border})
            for border in ("constant", "reflect", "edge")
            for first, second in ((30, 45), (6, 10))
        ),
    ],
)
def test_it_is_the_evaluation_form_for_any_size(steps, options, interpolation):
    pipeline = ar.Pipeline(steps, interpolation=interpolation, **options)
    module = pipeline.to_module()
    for batch in (images(2, 3, 37, 50), images(1, 3, 13, 9), images(1, 3, 8, 4), images(2, 3, 37, 50) / 255):
        torch.testing.assert_close(module(batch), pipeline.for_eval()(batch), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "transforms",
    [[A.Resize(20, 17, interpolation=flag), A.Normalize(0.5, 0.2, max_pixel_value=200)] for flag in range(5)]
    + [[A.LongestMaxSize(20), A.PadIfNeeded(24, 24, border_mode=mode, fill=9)] for mode in range(5)],
)
def test_it_is_the_evaluation_form_of_a_converted_pipeline(transforms):
    pipeline, batch = ar.convert(A.Compose(transforms)), images(2, 3, 37, 50)
    torch.testing.assert_close(pipeline.to_module()(batch), pipeline.for_eval()(batch), atol=1e-4, rtol=0)


SIZES = [(21, 30), (9, 7), (16, 16), (101, 33), (17, 230)]
ONE_SIZE = {
    "resize and crop": USUAL,
    "letterbox": ar.Pipeline([ar.Letterbox((12, 20)), NORMALIZE], fill=0.5),
    "resized crop": ar.Pipeline([ar.RandomResizedCrop(12)], interpolation="nearest"),
    "converted": ar.convert(A.Compose([A.SmallestMaxSize(16), A.CenterCrop(14, 14), A.Normalize()])),
    "no resize": ar.Pipeline([NORMALIZE]),
}
FREE = [{2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}]


def assert_takes_any_size(run, pipeline):
    for size in SIZES:
        batch = images(1, 3, *size)
        torch.testing.assert_close(run(batch), pipeline.for_eval()(batch), atol=2e-4, rtol=0)


@pytest.mark.parametrize("name", ONE_SIZE)
def test_an_export_takes_any_height_and_width(name):
    exported = torch.export.export(
        ONE_SIZE[name].to_module(), (images(1, 3, 21, 30),), dynamic_shapes=FREE, strict=False
    )
    assert_takes_any_size(exported.module(), ONE_SIZE[name])


@pytest.mark.filterwarnings("ignore")  # the exporters warn of their own deprecations
@pytest.mark.parametrize("dynamo", [False, True])
def test_so_does_onnx(dynamo, tmp_path):
    if dynamo:
        pytest.importorskip(
            "torch", minversion="2.8"
        )  # 2.7's exporter fails with recent versions of onnxscript
    free = {"dynamic_shapes": FREE} if dynamo else {"dynamic_axes": {"x": [2, 3]}}
    path = tmp_path / "preprocess.onnx"
    torch.onnx.export(
        USUAL.to_module(), (images(1, 3, 21, 30),), path, input_names=["x"], dynamo=dynamo, **free
    )
    session = onnxruntime.InferenceSession(path)
    assert_takes_any_size(lambda batch: torch.from_numpy(session.run(None, {"x": batch.numpy()})[0]), USUAL)


def test_a_free_size_is_refused_where_it_cannot_be_had():
    with pytest.raises(ValueError, match="export for a fixed size"):
        torch.export.export(
            ar.Pipeline([ar.Resize(8)]).to_module(),
            (images(1, 3, 21, 30),),
            dynamic_shapes=FREE,
            strict=False,
        )


def test_it_keeps_the_output_format_and_takes_clips():
    pipeline = ar.Pipeline([ar.Resize(8), NORMALIZE], dtype=torch.bfloat16, channels_last=True)
    out = pipeline.to_module()(images(2, 3, 16, 20))
    assert out.dtype == torch.bfloat16 and out.is_contiguous(memory_format=torch.channels_last)
    pipeline, clips = ar.Pipeline([ar.Resize(8), NORMALIZE], clips=True), images(2, 4, 3, 16, 20)
    torch.testing.assert_close(pipeline.to_module()(clips), pipeline.for_eval()(clips), atol=1e-4, rtol=0)


@pytest.mark.parametrize("strict", [False, True])
def test_an_export_takes_any_batch_size(strict):
    shapes = [{0: torch.export.Dim("batch")}]
    exported = torch.export.export(
        USUAL.to_module(), (images(2, 3, 21, 30),), dynamic_shapes=shapes, strict=strict
    )
    torch.export.save(exported, file := io.BytesIO())
    loaded = torch.export.load(file).module()
    for count in (1, 5):
        batch = images(count, 3, 21, 30)
        torch.testing.assert_close(loaded(batch), USUAL.for_eval()(batch), atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore:.*jit.trace.*deprecated", "ignore:torch.tensor results are registered")
def test_a_trace_takes_other_images_and_refuses_other_sizes():
    traced = torch.jit.trace(USUAL.to_module(), torch.zeros((1, 3, 21, 30), dtype=torch.uint8))
    batch = images(3, 3, 21, 30)
    torch.testing.assert_close(traced(batch), USUAL.for_eval()(batch), atol=1e-4, rtol=0)
    with pytest.raises(RuntimeError, match="size"):
        traced(images(1, 3, 40, 60))


def test_it_can_be_copied_and_differentiated_and_ignores_autocast():
    module, batch = USUAL.to_module(), (images(2, 3, 21, 30) / 255).requires_grad_()
    expected = module(batch)
    for other in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        with torch.autocast("cpu"):
            assert torch.equal(other(batch), expected)
    expected.sum().backward()
    assert batch.grad.any() and not module.state_dict()


@pytest.mark.parametrize(
    ("batch", "cause"),
    [
        (images(3, 8, 8), r"\(N, C, H, W\)"),
        (images(1, 3, 8, 8).long(), "int64"),
        (images(1, 8, 8, 3), "have 8"),
    ],
)
def test_other_input_is_refused(batch, cause):
    with pytest.raises(ValueError, match=cause):
        USUAL.to_module()(batch)

"""Random pipelines and inputs, for property tests."""

import numpy as np
import torch
from hypothesis import strategies as st

import augreg as ar

sides = st.sampled_from([1, 2, 3, 5, 7, 8, 9, 16, 17, 31, 40])
sizes = st.tuples(sides, sides)
chances = st.sampled_from([1.0, 1.0, 0.5])

geometric = st.one_of(
    st.builds(ar.Shift, st.integers(0, 12), p=chances),
    st.builds(ar.Rotate, st.sampled_from([10, 180, (90, 90), (180, 180)]), p=chances),
    st.builds(ar.Rotate90),
    st.builds(ar.Flip, st.sampled_from(["horizontal", "vertical"])),
    st.builds(ar.Scale, st.sampled_from([0.3, (0.2, 0.5), (2, 3)]), p=chances),
    st.builds(ar.Shear, st.just(30), axis=st.sampled_from(["horizontal", "vertical"])),
    st.builds(ar.Tilt, st.just(25), p=chances),
    st.builds(ar.Elastic, p=chances),
    st.builds(ar.Resize, sizes),
    st.builds(ar.CenterCrop, sizes),
    st.builds(ar.RandomCrop, sizes, padding=st.just(20), p=chances),
    st.builds(ar.RandomResizedCrop, sizes, p=chances),
)
any_channels = st.one_of(
    st.builds(ar.GaussianNoise, st.just((0, 0.2)), p=chances),
    st.builds(ar.SaltAndPepper, st.just(0.2), p=chances),
    st.builds(ar.Erase, value=st.just(0.5), p=chances),
    st.builds(ar.Mask, st.sampled_from(["time", "frequency"]), st.just(6), st.integers(1, 2)),
    st.builds(ar.Blur, st.sampled_from([(0.1, 2), 5]), p=chances),
    st.builds(ar.MixUp, p=chances),
    st.builds(ar.CutMix, p=chances),
)
color = st.one_of(
    st.builds(ar.ColorJitter, *[st.sampled_from([0, 0.4])] * 5, p=chances),
    st.builds(ar.Grayscale, p=chances),
    st.builds(ar.GaussianNoise, st.just(0.3), clip=st.just(True)),
)
# These jump at a threshold, so rounding can move a pixel far.
thresholded = st.sampled_from(
    [ar.Solarize(), ar.Posterize(), ar.Equalize(), ar.AutoContrast(), ar.TrivialAugment(), ar.RandAugment()]
)

LAYOUTS = {
    "array": lambda x: x,
    "reversed": lambda x: np.ascontiguousarray(x[:, ::-1, ::-1])[:, ::-1, ::-1],
    "fortran": np.asfortranarray,
    "strided": lambda x: x.repeat(2, axis=2)[:, :, ::2],
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "tensor": lambda x: torch.from_numpy(x.transpose(0, 3, 1, 2).copy()),
    "permuted tensor": lambda x: torch.from_numpy(x).permute(0, 3, 1, 2),
}


def pixels(shape, dtype="uint8", seed=0):
    values = np.random.default_rng(seed).random(shape)
    return (values * {"uint8": 256, "uint16": 65536}.get(dtype, 1)).astype(dtype)


@st.composite
def cases(draw, smooth=True):
    """A pipeline's arguments, a channels-last batch, and the same batch in some layout."""
    channels = draw(st.sampled_from([1, 3, 3, 2, 4, 5]))
    kinds = [geometric, geometric, any_channels]
    if channels in (1, 3):
        kinds += [color] if smooth else [color, thresholded]
    step = st.one_of(*kinds)
    branches = st.lists(step.filter(lambda s: not hasattr(s, "size")), min_size=1, max_size=3)
    steps = draw(st.lists(st.one_of(step, step, st.builds(ar.OneOf, branches)), max_size=5))
    if draw(st.booleans()):
        steps.append(ar.Normalize(0.4, tuple(np.linspace(0.5, 1, channels))))
    seed = draw(st.integers(0, 1000))
    dtype = draw(st.sampled_from(["uint8", "uint8", "uint16", "float32", "float64"]))
    images = pixels((3, *draw(sizes), channels), dtype, seed)
    arguments = {
        "steps": steps,
        "classes": 3,
        "seed": seed,
        "border": draw(st.sampled_from(["constant", "reflect", "edge"])),
        "fill": draw(st.sampled_from([0, 0.3])),
    }
    return arguments, images, LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](images)

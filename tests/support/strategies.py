"""Random pipelines and inputs, for property tests."""

import numpy as np
import torch
from hypothesis import strategies as st

import augreg as ar

sides = st.sampled_from([1, 2, 3, 5, 7, 8, 9, 16, 17, 31, 40])
sizes = st.tuples(sides, sides)
chances = st.sampled_from([1.0, 1.0, 0.5])
INTERPOLATIONS = ["bilinear", "bicubic", "nearest"]
BORDERS = st.sampled_from(["constant", "reflect", "edge"])


def nested(step):
    """Mostly `step` itself, and otherwise up to two levels of OneOf and Group around several."""

    def choices(inner):
        some = st.lists(inner, min_size=1, max_size=3)
        return st.one_of(step, st.builds(ar.OneOf, some, p=chances), st.builds(ar.Group, some, p=chances))

    return st.one_of(step, step, choices(choices(step)))


geometric = st.one_of(
    st.builds(ar.Shift, st.sampled_from([0, 1, 3, 12, 90]), p=chances),
    st.builds(ar.Shift, fraction=st.just(0.4), y=st.sampled_from([None, (0, 3)])),
    st.builds(ar.Rotate, st.sampled_from([10, 180, (90, 90), (180, 180)]), p=chances),
    st.builds(ar.Rotate90, expand=st.just(False)),
    st.builds(ar.Flip, st.sampled_from(["horizontal", "vertical"])),
    st.builds(ar.Scale, st.sampled_from([0.3, (0.2, 0.5), (2, 3)]), p=chances),
    st.builds(ar.Shear, st.just(30), axis=st.sampled_from(["horizontal", "vertical"])),
    st.builds(ar.Tilt, st.just(25), p=chances),
    st.builds(ar.Elastic, p=chances),
)


def crops(size):
    aspect = size[1] / size[0]
    return st.one_of(
        st.sampled_from([ar.Resize(size), ar.CenterCrop(size), ar.Letterbox(size)]),
        st.builds(ar.RandomCrop, st.just(size), st.sampled_from([20, (30, 20, 10, 25)]), p=chances),
        st.just(ar.RandomCrop(size, pad_if_needed=True)),
        st.builds(ar.RandomResizedCrop, st.just(size), ratio=st.just((aspect / 2, aspect * 2)), p=chances),
    )


any_channels = st.one_of(
    st.builds(ar.GaussianNoise, st.just((0, 0.2)), p=chances),
    st.builds(ar.SaltAndPepper, st.just(0.2), p=chances),
    st.builds(ar.Erase, value=st.sampled_from([0.5, -1, "random"]), p=chances, count=st.integers(1, 3)),
    st.sampled_from([ar.SpeckleNoise(0.2), ar.PoissonNoise((3, 30)), ar.ChannelGain(0.4), ar.MotionBlur()]),
    st.builds(ar.Mask, st.sampled_from(["time", "frequency"]), st.just(6), st.integers(1, 2)),
    st.builds(ar.Blur, st.sampled_from([(0.1, 2), 5]), p=chances),
    st.builds(ar.MixUp, p=chances),
    st.builds(ar.CutMix, p=chances),
)
color = st.one_of(
    st.builds(ar.ColorJitter, *[st.sampled_from([0, 0.4])] * 5, p=chances),
    st.builds(ar.Grayscale, p=chances),
    st.sampled_from([ar.Solarize((0.2, 0.8)), ar.Posterize((2, 8)), ar.Equalize(), ar.AutoContrast()]),
    st.sampled_from([ar.Invert(), ar.Gamma((0.4, 2.5), p=0.5), ar.ChannelGain(0.4, clip=True)]),
    st.builds(ar.GaussianNoise, st.just(0.3), clip=st.just(True)),
)
policies = st.sampled_from([ar.TrivialAugment(), ar.RandAugment()])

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


STEPS = {
    False: nested(st.one_of(geometric, any_channels)),
    True: nested(st.one_of(geometric, any_channels, color, color, policies)),
}


@st.composite
def cases(draw):
    """A pipeline's arguments, a channels-last batch, and the same batch in some layout."""
    channels = draw(st.sampled_from([3, 1, 3, 2, 4, 5]))
    steps = draw(st.lists(STEPS[channels in (1, 3)], min_size=1, max_size=4))
    for size in draw(st.lists(sizes, max_size=2)):
        crop = draw(crops(size))
        wrapping = draw(st.sampled_from([None, None, ar.OneOf, ar.Group]))
        if wrapping:
            other = crops(size) if wrapping is ar.OneOf else geometric
            crop = wrapping([crop, draw(other)], p=draw(chances))
        elif draw(st.booleans()):
            crop = ar.Group([ar.RandomResize((0.3, 1.7), p=0.8), crop])
        steps.insert(draw(st.integers(0, len(steps))), crop)
    steps[:0] = draw(st.sampled_from([[]] * 6 + [[ar.Orient("rot90")], [ar.Orient("antitranspose")]]))
    if draw(st.booleans()):
        steps.append(ar.Normalize(0.4, tuple(np.linspace(0.5, 1, channels))))
    seed = draw(st.integers(0, 1000))
    dtype = draw(st.sampled_from(["uint8", "uint8", "uint16", "float32", "float64"]))
    images = pixels((3, *draw(sizes), channels), dtype, seed)
    arguments = {
        "steps": steps,
        "classes": 3,
        "seed": seed,
        "border": draw(BORDERS),
        "fill": draw(st.sampled_from([0, 0.3, tuple(np.linspace(0.9, 0.1, channels).tolist())])),
        "interpolation": draw(st.sampled_from(["bilinear", *INTERPOLATIONS])),
    }
    # The CPU's routines compile again for each interleaved format, so the rarer ones have a test of their own.
    common = channels == 1 or (channels == 3 and dtype != "uint16")
    return (
        arguments,
        images,
        LAYOUTS[draw(st.sampled_from(list(LAYOUTS) if common else ["tensor", "fortran"]))](images),
    )

"""What each step that changes values draws and does, on one channels-last image."""

from typing import NamedTuple

import numpy as np
from matplotlib import colors
from scipy import ndimage

import augreg as ar
from tests.support.reference.draws import around, pair

STEPS = {}


class Bounded(NamedTuple):
    """Values, and how far from each a float32 computation may land."""

    values: np.ndarray
    slack: np.ndarray

    def rounded(self):
        return Bounded(self.values, self.slack + 5e-7 * (1 + np.abs(self.values)))

    def clamped(self):
        return self.through(lambda values: values.clip(0, 1))

    def through(self, function):
        """For a function that rises with every value that it reads."""
        low, middle, high = (function(self.values + sign * self.slack) for sign in (-1, 0, 1))
        return Bounded(middle, np.maximum(high - middle, middle - low))

    def away_from(self, base, factor):
        """As Pillow's ImageEnhance."""
        values = base.values + factor * (self.values - base.values)
        return Bounded(values, factor * self.slack + abs(1 - factor) * base.slack).clamped()

    def where(self, mask, value):
        return Bounded(np.where(mask, value, self.values), np.where(mask, 0, self.slack))


def step(function):
    STEPS[function.__name__.title().replace("_", "")] = function


def _luma(values):
    if values.shape[2] != 3:
        return values.mean(2, keepdims=True)
    return values @ np.array([[0.299], [0.587], [0.114]])


def _smooth(values):
    result, weights = values.copy(), np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]])[..., None] / 13
    result[1:-1, 1:-1] = ndimage.correlate(values, weights)[1:-1, 1:-1]
    return result


@step
def color_jitter(self, draws, image):
    def factor(argument):
        low, high = around(argument, 1)
        return draws.uniform(max(low, 0), high)

    brightness, contrast, saturation = map(factor, (self.brightness, self.contrast, self.saturation))
    hue, sharpness, rgb = draws.uniform(*around(self.hue)), factor(self.sharpness), image.values.shape[2] == 3
    if self.brightness:
        image = image.away_from(Bounded(0, 0), brightness)
    if self.contrast:
        image = image.away_from(image.through(lambda values: _luma(values).mean()).rounded(), contrast)
    if self.saturation and rgb:
        image = image.away_from(image.through(_luma), saturation)
    if self.hue and rgb:
        values, slack = image.clamped().rounded()
        hsv = colors.rgb_to_hsv(values)
        hsv[..., 0] = (hsv[..., 0] + hue) % 1
        image = Bounded(colors.hsv_to_rgb(hsv), 3 * slack.max(2, keepdims=True).repeat(3, 2))
    return image.away_from(image.through(_smooth), sharpness) if self.sharpness else image


@step
def grayscale(self, draws, image):
    return image.away_from(image.through(_luma), 0) if image.values.shape[2] == 3 else image


@step
def solarize(self, draws, image):
    threshold, (values, slack) = draws.uniform(*pair(self.threshold)), image.clamped()
    jump = np.where(np.abs(values - threshold) <= slack + 1e-7, np.abs(1 - 2 * values), 0)
    return Bounded(np.where(values >= threshold, 1 - values, values), slack + jump)


def _levels(values):
    return np.floor(values.clip(0, 1) * 255 + 0.5).astype(int)


@step
def posterize(self, draws, image):
    dropped = 8 - draws.integer(*pair(self.bits))
    return image.through(lambda values: (_levels(values) >> dropped << dropped) / 255)


@step
def auto_contrast(self, draws, image):
    image = image.clamped()
    low, high = (image.through(lambda values, end=end: end(values, (0, 1))) for end in (np.min, np.max))
    span, doubt = high.values - low.values, low.slack + high.slack
    flat = span < 1e-3
    values = np.where(flat, image.values, (image.values - low.values) / np.maximum(span, 1e-3))
    slack = np.where(flat, image.slack, (image.slack + doubt) / np.maximum(span - doubt, 1e-3))
    return Bounded(values, np.where(np.abs(span - 1e-3) <= doubt, 1, slack))


def _equalized(levels, others, top_count):
    """Pillow's table at `levels`, made from the histogram of `others`."""
    step = (levels.size - top_count) // 255
    darker = np.sort(others, axis=None).searchsorted(levels)
    return (np.minimum((darker + step // 2) // step, 255) if step else levels) / 255


@step
def equalize(self, draws, image):
    values, slack = np.empty_like(image.values), np.zeros_like(image.slack)
    bounds = [_levels(image.values + sign * image.slack) for sign in (-1, 0, 1)]
    for channel in range(values.shape[2]):
        low, levels, high = (one[..., channel] for one in bounds)
        values[..., channel] = exact = _equalized(levels, levels, (levels == levels.max()).sum())
        # A value on the edge of a level can fall either way, and moves the table for the others too.
        for top_count in (max((low == high.max()).sum(), 1), (high >= low.max()).sum()):
            for own, others in ((low, high), (high, low)):
                error = np.abs(_equalized(own, others, top_count) - exact)
                slack[..., channel] = np.maximum(slack[..., channel], error)
    return Bounded(values, slack)


@step
def blur(self, draws, image):
    sigma = draws.uniform(*pair(self.sigma))
    options = {"mode": "mirror", "radius": int(np.ceil(3 * sigma)), "axes": (0, 1)}
    return image.through(lambda values: ndimage.gaussian_filter(values, sigma, **options)).rounded()


@step
def normalize(self, draws, image):
    return image.rounded().through(lambda values: (values - self.mean) / self.std)


@step
def gaussian_noise(self, draws, image):
    normals, std = draws.normals(image.values.shape), draws.uniform(*pair(self.std))
    image = Bounded(image.values + std * normals, image.slack + 1e-3 * std)
    return image.clamped() if self.clip else image


@step
def salt_and_pepper(self, draws, image):
    bits = draws.pixel_bits((*image.values.shape[:2], 1))
    return image.where((bits >> 8) / 2**24 < draws.uniform(*pair(self.amount)), bits & 1)


def _box(size, top, left, height, width):
    mask = np.zeros((*size[:2], 1), bool)
    mask[top : top + height, left : left + width] = True
    return mask


@step
def erase(self, draws, image):
    size = image.values.shape
    height, width = draws.box(size, self.scale, (1 / self.ratio[1], 1 / self.ratio[0]))
    top, left = draws.integer(0, size[0] - height), draws.integer(0, size[1] - width)
    return image.where(_box(size, top, left, height, width), self.value)


@step
def mask(self, draws, image):
    axis = int(self.axis == "time")
    places = np.indices(image.values.shape)[axis]
    for _ in range(self.count):
        width = draws.integer(*self.width if isinstance(self.width, tuple) else (0, self.width))
        width = min(width, places.shape[axis])
        start = draws.integer(0, places.shape[axis] - width)
        image = image.where((start <= places) & (places < start + width), self.value)
    return image


def mixing(self, draws, row, canvases):
    """The partner's row, and its weight in each pixel."""
    count, size = len(canvases), np.array(canvases[row].size)
    partner = (row + draws.integer(1, max(count - 1, 1))) % count
    # Beta(alpha, alpha) is a function of Student's t with 2 alpha degrees of freedom, drawn by Bailey's method.
    radial, cos = draws.uniform(), np.cos(2 * np.pi * draws.uniform())
    t = cos * np.sqrt(2 * self.alpha * (radial ** (-1 / self.alpha) - 1))
    fraction = 0.5 + 0.5 * t / np.sqrt(2 * self.alpha + t * t)
    if isinstance(self, ar.MixUp):
        return partner, np.full((*size, 1), fraction * (count > 1))
    center, half = draws.several(2) * size, np.sqrt(fraction) * size / 2
    start, stop = np.rint([center - half, center + half]).clip(0, size).astype(int)
    return partner, _box(size, *start, *(stop - start)) * float(count > 1)

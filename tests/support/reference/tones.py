"""What each step that changes values draws and does, on one channels-last image."""

from typing import NamedTuple

import numpy as np
from matplotlib import colors
from scipy import ndimage, special

import augreg as ar
from tests.support.reference.draws import around, normal, pair, uniform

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


def keeps_unit_range(step):
    value = getattr(step, "value", 0)
    value = 0 if isinstance(step, ar.HSVJitter) or value in ("noise", "color") else value
    inside = value != "random" and np.all(np.abs(np.subtract(value, 0.5)) <= 0.5)
    return getattr(step, "clip", not isinstance(step, ar.Normalize)) and inside


def darkened(image, levels):
    if not levels:
        return image
    return image.through(
        lambda values: np.interp(values * 255, (levels, 255 - levels, 255), (0, 1 - 2 * levels / 255, 1))
    )


def filtered(image, weights):
    values, slack = (
        ndimage.correlate(part, own[..., None], mode="mirror")
        for part, own in zip(image.rounded(), (weights, np.abs(weights)), strict=True)
    )
    return Bounded(values, slack).rounded()


def odd(draws, sizes):
    return 2 * draws.integer(*(int(end) // 2 for end in pair(sizes))) + 1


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
    names = [
        name for name in ("brightness", "contrast", "saturation", "hue", "sharpness") if getattr(self, name)
    ]
    for name in np.take(names, draws.several(len(names)).argsort()) if self.shuffle and names else names:
        if name == "brightness":
            image = image.away_from(Bounded(0, 0), brightness)
        elif name == "contrast":
            image = image.away_from(image.through(lambda values: _luma(values).mean()).rounded(), contrast)
        elif name == "sharpness":
            image = image.away_from(image.through(_smooth), sharpness)
        elif name == "saturation" and rgb:
            image = image.away_from(image.through(_luma), saturation)
        elif rgb:
            values, slack = image.clamped().rounded()
            hsv = colors.rgb_to_hsv(values)
            hsv[..., 0] = (hsv[..., 0] + hue) % 1
            image = Bounded(colors.hsv_to_rgb(hsv), 3 * slack.max(2, keepdims=True).repeat(3, 2))
    return darkened(image, self.darken)


@step
def grayscale(self, draws, image):
    return image.away_from(image.through(_luma), 0) if image.values.shape[2] == 3 else image


@step
def solarize(self, draws, image):
    threshold, (values, slack) = draws.uniform(*pair(self.threshold)), image.clamped()
    jump = np.where(np.abs(values - threshold) <= slack + 1e-7, np.abs(1 - 2 * values), 0)
    return Bounded(np.where(values >= threshold, 1 - values, values), slack + jump)


@step
def invert(self, draws, image):
    values, slack = image.clamped()
    return Bounded(1 - values, slack)


@step
def gamma(self, draws, image):
    exponent = draws.uniform(*around(self.gamma, 1))
    return image.through(lambda values: values.clip(0, 1) ** exponent).rounded()


def levels_of(values):
    return np.floor(values.clip(0, 1) * 255 + 0.5).astype(int)


@step
def posterize(self, draws, image):
    dropped = 8 - draws.integer(*pair(self.bits))
    return image.through(lambda values: (levels_of(values) >> dropped << dropped) / 255)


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


def _equalized_from_darkest(method, image):
    """For 8-bit images. A luma can lie on the edge of a level, and then falls either way."""
    given = _luma(image.values) if method == "luma" else image.values
    results = []
    for nudge in (-1e-6, 0, 1e-6):
        planes = []
        for levels in levels_of(given + nudge).transpose(2, 0, 1):
            counted = np.sort(levels[(levels > levels.min()) & (levels < 256 - (method == "without_white"))])
            ranks = counted.searchsorted(levels, "right")
            planes.append(np.floor(255 * ranks / len(counted) + 0.5 + 1e-9) if len(counted) else levels)
        results.append((image.values + np.dstack(planes) / 255 - given).clip(0, 1))
    return Bounded(results[1], np.ptp(results, axis=0) + (method == "luma") / 255 + 1e-6)


@step
def equalize(self, draws, image):
    if self.method != "pillow":
        return _equalized_from_darkest(self.method, image)
    values, slack = np.empty_like(image.values), np.zeros_like(image.slack)
    bounds = [levels_of(image.values + sign * image.slack) for sign in (-1, 0, 1)]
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
    size = draws.integer(*pair(self.size))
    across = size // 2 if size else int(np.ceil(3 * sigma))
    radius = (across if self.height is None else self.height // 2, across)
    options = {"mode": "mirror", "radius": radius, "axes": (0, 1)}
    return image.through(lambda values: ndimage.gaussian_filter(values, sigma, **options)).rounded()


@step
def motion_blur(self, draws, image):
    """A line that is one pixel wide, and fades out over one more pixel at its sides and ends."""
    if self.whole_pixels:
        radius, angle = odd(draws, self.length) // 2, np.radians(draws.uniform(*around(self.degrees)))
        direction, shift = (
            draws.uniform(*around(self.direction)),
            (draws.several(2) - 0.5) * radius * self.shift,
        )
        along = np.linspace(max(direction, 0) - 1, 1 + min(direction, 0), 2 * radius + 1)
        points = radius * (1 + along[:, None] * (np.cos(angle), -np.sin(angle))) + shift
        weights = np.zeros((2 * radius + 1,) * 2)
        weights[tuple(points.round().clip(0, 2 * radius).astype(int).T[::-1])] = 1
        return filtered(image, weights / weights.sum())
    length, angle = draws.uniform(*pair(self.length)), np.radians(draws.uniform(*around(self.degrees)))
    radius = int(np.ceil((pair(self.length)[1] - 1) / 2))
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    on_line = (x - 1j * y) * np.exp(-1j * angle)
    weights = ((length + 1) / 2 - np.abs(on_line.real)).clip(0, 1) * (1 - np.abs(on_line.imag)).clip(0, 1)
    weights = weights[..., None] / weights.sum()
    return image.through(lambda values: ndimage.correlate(values, weights, mode="mirror")).rounded()


@step
def normalize(self, draws, image):
    return image.rounded().through(lambda values: (values - self.mean) / self.std)


def _clipped(self, image):
    return image.clamped() if self.clip else image


@step
def gaussian_noise(self, draws, image):
    normals, std = normal(draws.pixel_bits(image.values.shape)), draws.uniform(*pair(self.std))
    noise = std * normals[..., : None if self.per_channel else 1] + draws.uniform(*around(self.mean))
    noise = np.sign(noise) * np.maximum(np.abs(noise) - self.truncate / 510, 0)
    return _clipped(self, Bounded(image.values + noise, image.slack + 1e-3 * std))


@step
def speckle_noise(self, draws, image):
    normals, std = normal(draws.pixel_bits(image.values.shape)), draws.uniform(*pair(self.std))
    factors = 1 + std * normals
    slack = image.slack * np.abs(factors) + 1e-3 * std * (np.abs(image.values) + image.slack)
    return _clipped(self, Bounded(image.values * factors, slack))


def _poisson_quantile(chances, means):
    counts, log_means = np.arange(int(means.max() + 8 * means.max() ** 0.5 + 20)), np.log(means[..., None])
    masses = np.exp(counts * log_means - means[..., None] - special.gammaln(counts + 1))
    return (masses.cumsum(-1) <= chances[..., None]).sum(-1)


@step
def poisson_noise(self, draws, image):
    """Below a mean of 4 a count comes from a uniform number, and above it, nearly exactly, from a normal one."""
    bits, peak = draws.pixel_bits(image.values.shape), draws.uniform(*pair(self.peak))
    means = [np.maximum((image.values + sign * image.slack) * peak, 1e-300) for sign in (-1, 0, 1)]
    z, counts = normal(bits), []
    for sign, mean in zip((-1, 0, 1), means, strict=True):
        of_small, of_large = uniform(bits) + sign * 1e-6, special.ndtr(z + sign * 0.01 * (1 + z * z))
        chances = np.where(means[2] < 4, of_small, of_large)
        either = [np.minimum(of_small, of_large), chances, np.maximum(of_small, of_large)]
        chances = np.where((means[0] < 4) & (means[2] >= 4), either[sign + 1], chances)
        counts.append(_poisson_quantile(chances, mean))
    low, middle, high = np.array(counts) / peak
    return _clipped(self, Bounded(middle, np.maximum(high - middle, middle - low)))


@step
def channel_gain(self, draws, image):
    gains = np.interp(uniform(draws.pixel_bits((1, 1, image.values.shape[2]))), (0, 1), around(self.gain, 1))
    return _clipped(self, image.through(lambda values: values * gains))


@step
def salt_and_pepper(self, draws, image):
    if self.salt != 0.5 or self.per_channel:
        chances = uniform(draws.pixel_bits(image.values.shape))[..., : None if self.per_channel else 1]
        amount, salt = draws.uniform(*pair(self.amount)), draws.uniform(*pair(self.salt))
        return image.where(chances < amount, chances < amount * salt)
    bits = draws.pixel_bits((*image.values.shape[:2], 1))
    return image.where(uniform(bits) < draws.uniform(*pair(self.amount)), bits & 1)


def box_mask(size, top, left, height, width):
    mask = np.zeros((*size[:2], 1), bool)
    mask[top : top + height, left : left + width] = True
    return mask


@step
def erase(self, draws, image):
    size, counts = image.values.shape, self.count if isinstance(self.count, tuple) else (1, self.count)
    count = draws.integer(*counts) if counts[1] > 1 else 1
    for _ in range(count):
        height, width = draws.box(size, np.divide(self.scale, count), (1 / self.ratio[1], 1 / self.ratio[0]))
        top, left = draws.integer(0, size[0] - height), draws.integer(0, size[1] - width)
        box = box_mask(size, top, left, height, width)
        if self.value == "random":
            values, slack = image.where(box, normal(draws.pixel_bits(size)))
            image = Bounded(values, slack + 1e-3 * box)
        else:
            image = image.where(box, self.value)
    return image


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
    return partner, box_mask(size, *start, *(stop - start)) * float(count > 1)

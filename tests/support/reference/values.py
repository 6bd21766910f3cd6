"""More steps that change values, in the manner of `tones`: colors and channels, filters, holes and weather."""

import colorsys
import copy
import io
import itertools

import cv2
import numpy as np
from matplotlib import colors, path
from PIL import Image
from scipy import fft, ndimage, stats

from tests.support.reference.draws import around, normal, pair, uniform
from tests.support.reference.tones import (
    STEPS,
    Bounded,
    box_mask,
    darkened,
    filtered,
    levels_of,
    odd,
    step,
)


def _loosely(image, values, gain, doubt=1e-5):
    """For a result whose error is at most `gain` times the largest in the pixel's channels."""
    return Bounded(values, np.broadcast_to(gain * image.slack.max(2, keepdims=True) + doubt, values.shape))


def _rgb(image):
    return np.broadcast_to(image.values.clip(0, 1), (*image.values.shape[:2], 3))


def _in_hls(image, change):
    hls = np.apply_along_axis(lambda rgb: colorsys.rgb_to_hls(*rgb), 2, _rgb(image))
    changed = np.stack(change(*hls.transpose(2, 0, 1)), 2)
    return np.apply_along_axis(lambda one: colorsys.hls_to_rgb(*one), 2, changed)[
        ..., : image.values.shape[2]
    ]


@step
def brightness_contrast(self, draws, image):
    offset, scale = draws.uniform(*around(self.brightness)), draws.uniform(*around(self.contrast, 1))
    offset *= image.values.mean() if self.relative else 1
    if self.avoid_clipping:
        offset = np.clip(offset, 0, 1)
        scale = min(scale, 1 - offset)
    return _loosely(image, (scale * image.values + offset).clip(0, 1), abs(scale) + 1, 1e-6)


def hsv_jitter(self, draws, image):
    hue, center = draws.uniform(*around(self.hue)), int(self.mode == "gain")
    amounts = [draws.uniform(*around(one, center)) for one in (self.saturation, self.value)]
    hsv = colors.rgb_to_hsv(_rgb(image))
    changed = hsv[..., 1:] * amounts if center else hsv[..., 1:] + amounts
    hsv = np.dstack([(hsv[..., 0] + hue) % 1, (changed[..., 0] * (hsv[..., 1] > 0)), changed[..., 1]])
    values = colors.hsv_to_rgb(hsv.clip(0, 1))[..., : image.values.shape[2]]
    return darkened(_loosely(image, values, 255), self.darken)


def rgb_shift(self, draws, image):
    offsets = [draws.uniform(*around(one)) for one in (self.red, self.green, self.blue)]
    return image.through(lambda values: (values + offsets[: values.shape[2]]).clip(0, 1))


@step
def tone_curve(self, draws, image):
    count = image.values.shape[2] if self.per_channel else 1
    low, high = (normal(draws.pixel_bits((1, 2, count)))[0] * self.std + [[0.25], [0.75]]).clip(0, 1)
    x = image.values.clip(0, 1)
    values = 3 * (1 - x) ** 2 * x * low + 3 * (1 - x) * x**2 * high + x**3
    return _loosely(image, values, 3, 1e-3 * self.std + 1e-6)


def clahe(self, draws, image):
    """OpenCV rounds its result, and in color also a and b. tests/conversion holds the mean error to one level."""
    equalizer = cv2.createCLAHE(draws.uniform(*pair(self.clip_limit)), pair(self.grid)[::-1])
    levels = levels_of(image.values).astype(np.uint8)
    if levels.shape[2] == 1:
        return _loosely(image, equalizer.apply(levels[..., 0])[..., None] / 255, 0, 1.6 / 255)
    lab = cv2.cvtColor(levels, cv2.COLOR_RGB2LAB)
    lab[..., 0] = equalizer.apply(lab[..., 0].copy())
    return _loosely(image, cv2.cvtColor(lab, cv2.COLOR_LAB2RGB) / 255, 0, 16 / 255)


@step
def channel_shuffle(self, draws, image):
    order = list(range(image.values.shape[2]))
    for at, draw in enumerate(uniform(draws.pixel_bits((1, 1, len(order)))).ravel()):
        other = int(draw * (at + 1))
        order[at], order[other] = order[other], order[at]
    return Bounded(image.values[..., order], image.slack[..., order])


@step
def channel_dropout(self, draws, image):
    chances = uniform(draws.pixel_bits((1, 1, image.values.shape[2]))).ravel()
    count, dropped = min(draws.integer(*pair(self.count)), len(chances) - 1), []
    for at, chance in enumerate(chances):
        dropped.append(chance < (count - sum(dropped)) / (len(chances) - at))
    return image.where(np.array(dropped), self.value)


@step
def channel_mix(self, draws, image):
    if image.values.shape[2] == 1:
        return image
    return _loosely(image, (image.values @ np.transpose(self.matrix)).clip(0, 1), np.abs(self.matrix).sum())


@step
def channels(self, draws, image):
    if image.values.shape[2] == self.count:
        return image
    return Bounded(*(part[..., :1].repeat(self.count, 2) for part in STEPS["Grayscale"](self, draws, image)))


@step
def box_blur(self, draws, image):
    size = odd(draws, self.size)
    return filtered(image, np.ones((size, size)) / size**2)


@step
def median_blur(self, draws, image):
    size = odd(draws, self.size)
    return image.through(
        lambda values: ndimage.median_filter(levels_of(values), (size, size, 1), mode="nearest") / 255
    )


@step
def defocus(self, draws, image):
    radius, softness = draws.integer(*pair(self.radius)), draws.uniform(*pair(self.softness))
    y, x = np.indices((2 * max(radius, 8) + 1,) * 2) - max(radius, 8)
    disk = (np.hypot(x, y) <= radius) / (np.hypot(x, y) <= radius).sum()
    values, slack = filtered(
        image, ndimage.gaussian_filter(disk, softness, mode="mirror", radius=1 + (radius > 8))
    )
    return Bounded(values, slack + 2e-5)


def _toward(image, amount, kernel):
    return filtered(image, amount * np.array(kernel) + np.diag([0, 1 - amount, 0])).clamped()


@step
def sharpen(self, draws, image):
    amount, lightness = draws.uniform(*pair(self.amount)), draws.uniform(*pair(self.lightness))
    return _toward(image, amount, [[-1, -1, -1], [-1, 8 + lightness, -1], [-1, -1, -1]])


@step
def emboss(self, draws, image):
    amount, s = draws.uniform(*pair(self.amount)), draws.uniform(*pair(self.strength))
    return _toward(image, amount, [[-1 - s, -s, 0], [-s, 1, s], [0, s, 1 + s]])


@step
def unsharp_mask(self, draws, image):
    amount, size = draws.uniform(*pair(self.amount)), odd(draws, self.size)
    taps = cv2.getGaussianKernel(size, draws.uniform(*pair(self.sigma)))
    detail = image.values - filtered(image, taps @ taps.T).values
    edges = Bounded(np.abs(detail), 2 * image.slack.max() + 3e-6).through(
        lambda size: 1.0 * (size > self.threshold)
    )
    mask = filtered(edges, taps @ taps.T)
    change = (image.values + amount * detail).clip(0, 1) - image.values
    return _loosely(image, image.values + mask.values * change, 1 + 2 * amount, mask.slack + 1e-6)


@step
def downscale(self, draws, image):
    scale, (values, slack) = draws.uniform(*pair(self.scale)), image
    for axis, size in enumerate(values.shape[:2]):
        small = max(round(size * scale), 1)
        for way, count, ratio in ((self.down, small, 1 / scale), (self.up, size, small / size)):
            at = np.arange(count)
            places = np.floor(at * ratio + 1e-9) if way == "nearest" else (at + 0.5) * ratio - 0.5
            values = np.apply_along_axis(
                lambda row, at=places: np.interp(at, range(len(row)), row), axis, values
            )
    return Bounded(values, np.full(values.shape, slack.max() + 3e-5))


def _through_blocks(plane, steps, tie):
    padded = np.pad(plane, [(0, -side % 8) for side in plane.shape], "edge")
    for y, x in itertools.product(*(range(0, side, 8) for side in padded.shape)):
        found = fft.dctn(padded[y : y + 8, x : x + 8] - 128, norm="ortho")
        kept = np.sign(found) * steps * np.floor((np.abs(found) + tie) / steps + 0.5)
        padded[y : y + 8, x : x + 8] = fft.idctn(kept, norm="ortho") + 128
    return padded.clip(0, 255)


def jpeg(self, draws, image):
    """The tables are those that libjpeg writes, and ties fall as its integers make them fall."""
    file = io.BytesIO()
    Image.new("RGB", (1, 1)).save(file, "JPEG", quality=draws.integer(*pair(self.quality)))
    steps = np.reshape(list(Image.open(file).quantization.values()), (2, 8, 8))
    order, (height, width, channels) = slice(None, None, -1 if self.bgr else 1), image.values.shape
    matrix = np.array([[0.299, 0.587, 0.114], [-0.299, -0.587, 0.886], [0.701, -0.587, -0.114]]) / [
        [1],
        [1.772],
        [1.402],
    ]

    def compressed(nudge):
        planes = np.floor(
            255 * _rgb(image)[..., order] @ matrix.T + [0.5004, 128.4997, 128.4997] + nudge / 10
        )
        result = [_through_blocks(planes[..., 0], steps[0], 1 / 16 + nudge)[:height, :width]]
        for plane in planes[..., 1:].transpose(2, 0, 1):
            plane = np.pad(plane, ((0, height % 2), (0, -width % 16)), "edge")
            sums = plane.reshape(len(plane) // 2, 2, -1, 2).sum((1, 3))
            small = _through_blocks((sums + 1 + np.arange(sums.shape[1]) % 2) // 4, steps[1], 1 / 16 + nudge)
            small = small[: (height + 1) // 2, : (width + 1) // 2]
            result.append(
                ndimage.zoom(small, 2, order=1, mode="nearest", grid_mode=True)[:height, :width] - 128
            )
        return (np.dstack(result) @ np.linalg.inv(matrix).T)[..., order][..., :channels].clip(0, 255) / 255

    low, values, high = map(compressed, (-3e-4, 0, 3e-4))
    return Bounded(values, np.abs(low - values) + np.abs(high - values) + 1e-5)


def _noise_bits(draws, image, per_channel):
    return draws.pixel_bits(image.values.shape)[..., : None if per_channel else 1]


@step
def uniform_noise(self, draws, image):
    noise = np.interp(
        uniform(_noise_bits(draws, image, self.per_channel)), (0, 1), around(self.amount, self.multiply)
    )
    image = _loosely(
        image, image.values * noise if self.multiply else image.values + noise, 1 + np.abs(noise), 1e-6
    )
    return image.clamped() if self.clip else image


def iso_noise(self, draws, image):
    bits = draws.pixel_bits((*image.values.shape[:2], 2))
    intensity, degrees = draws.uniform(*pair(self.intensity)), draws.uniform(*pair(self.hue))

    def change(hue, light, saturation):
        specks = stats.poisson.ppf(uniform(bits[..., 0]), max(light.std() * intensity, 1e-12)).clip(0)
        hue = (hue + normal(bits[..., 1]) * degrees * intensity / 360) % 1
        return hue, light + np.minimum(specks * intensity, 1) * (1 - light), saturation

    return _loosely(image, _in_hls(image, change), 255, 1e-4)


def _covered(self, keyed, image, boxes):
    """`keyed` is the step's stream at its start, where the keys of the noise are."""
    size, content = image.values.shape, self.value
    if self.value == "noise":
        content = uniform(keyed.pixel_bits(size))
    tints = uniform(keyed.pixel_bits((1, size[2], len(boxes)))) if self.value == "color" else None
    for number, box in enumerate(boxes):
        image = image.where(box_mask(size, *box), content if tints is None else tints[..., number])
    return image


@step
def holes(self, draws, image):
    keyed, _ = copy.copy(draws), draws.several(2)
    count, size, boxes = draws.integer(*pair(self.count)), image.values.shape[:2], []
    for shape, place in draws.several(2, 2, max(pair(self.count)[1], 1)).transpose(2, 0, 1)[:count]:
        sides = []
        for given, whole, draw in zip((self.height, self.width), size, shape, strict=True):
            low, high = np.minimum(pair(whole if given is None else given), whole)
            sides.append(
                int(
                    whole * np.interp(draw, (0, 1), (low, high))
                    if high < 1
                    else low + draw * (high - low + 1)
                )
            )
        boxes.append([*(place * (np.subtract(size, sides) + 1)).astype(int), *sides])
    return _covered(self, keyed, image, boxes)


@step
def grid_holes(self, draws, image):
    keyed, _, size = copy.copy(draws), draws.several(2), np.array(image.values.shape[:2])
    if self.cell is None and self.grid is not None:
        counts = np.minimum(pair(self.grid), size)
    else:
        counts = np.maximum(
            size // (np.maximum(size // 10, 2) if self.cell is None else draws.integer(*pair(self.cell))), 1
        )
    drawn, spans, boxes = draws.several(counts.prod(), 4), [], []
    for axis, count in enumerate(counts):
        lengths = np.full(count, size[axis] // count)
        lengths[drawn[:count, axis].argsort()[: size[axis] % count]] += 1
        spans.append(list(zip(lengths.cumsum() - lengths, lengths, strict=True)))
    for cell, own in zip(itertools.product(*spans), drawn, strict=True):
        starts, lengths = np.transpose(cell)
        sides = np.clip(lengths * self.ratio, 1, lengths - 1).astype(int)
        offsets = (own[2:] * (lengths - sides + 1)).astype(int) if self.offset is None else self.offset[::-1]
        boxes.append([*np.minimum(starts + offsets, size - sides), *sides])
    return _covered(self, keyed, image, boxes)


@step
def shadow(self, draws, image):
    """Within a pixel of an edge, anything between shade and light is allowed."""
    count, most, (values, slack) = draws.integer(*pair(self.count)), pair(self.count)[1], image.clamped()
    darkness, size = np.interp(draws.several(most), (0, 1), pair(self.darkness)), values.shape[1::-1]
    low, high = np.floor(np.reshape(self.region, (2, 2)) * size)
    points = np.indices(values.shape[:2])[::-1].reshape(2, -1).T
    for dark, corners in zip(
        darkness, low + np.floor((high - low) * draws.several(most, self.corners, 2))[:count], strict=False
    ):
        inside, near = (
            path.Path(corners).contains_points(points).reshape(*size[::-1], 1),
            np.zeros(size[::-1], np.uint8),
        )
        cv2.polylines(near, [corners.astype(np.int32)], True, 1, 2)
        values, slack = values * (1 - dark * inside), slack + dark * near[..., None]
    return Bounded(values, slack)


@step
def fog(self, draws, image):
    keyed, _, density = copy.copy(draws), draws.several(2), draws.uniform(*pair(self.density))
    (height, width), zones = image.values.shape[:2], []
    unit, high, wide = max(int(width // 3 * density), 1), height, width
    for _ in range(10):
        zones += (
            [(wide // 2, high // 2)] * int(high * wide / unit**2 * density * 10) * (min(high, wide) > unit)
        )
        high, wide = int(high * 0.9), int(wide * 0.9)
    bound, (y, x), clear = max(int(min(height, width) * 0.1 * density), 2), np.indices((height, width)), 1.0
    for halves, own in zip(zones, uniform(keyed.pixel_bits((len(zones), 3, 1)))[..., 0], strict=True):
        center = (
            (np.array([width, height]) - 1) // 2
            - halves
            + np.floor(own[:2] * np.add(halves, halves) + own[:2])
        )
        inside = np.hypot(x - center[0], y - center[1]) <= bound // 2 + int(own[2] * (bound - bound // 2))
        clear = clear * (1 - self.opacity * density * inside[..., None])
    taps = cv2.getGaussianKernel(max(min(height, width) // 30, 3) | 1, 0)
    return filtered(
        image.through(lambda values: 1 - (1 - values.clip(0, 1)) * clear).rounded(), taps @ taps.T
    )


@step
def rain(self, draws, image):
    (height, width, channels), keyed, _ = image.values.shape, copy.copy(draws), draws.several(2)
    slant, length = np.floor(draws.uniform(*around(self.slant))), self.length or max(height // 8, 1)
    streaks, count = np.zeros((height, width)), int(height * self.density + 1e-6)
    for x, y in np.floor(uniform(keyed.pixel_bits((count, 2, 1)))[..., 0] * (width, max(height - length, 1))):
        for row in range(min(length + 1, height - int(y))):
            ends = x + np.floor(np.clip([row - 0.5, row + 0.5], 0, length) * slant / length + 0.5 + 1e-9)
            streaks[int(y) + row, max(int(ends.min()), 0) : max(int(ends.max()) + 1, 0)] = 1
    light = ndimage.uniform_filter(streaks, self.blur, mode="mirror")[..., None] * self.color[:channels]
    return image.through(lambda values: ((values + light).clip(0, 1) * self.brightness).clip(0, 1)).rounded()


@step
def snow(self, draws, image):
    threshold = draws.uniform(*pair(self.threshold))
    bleached = _in_hls(
        image, lambda h, light, s: (h, np.where(light < threshold, light * self.factor, light).clip(0, 1), s)
    )
    return _loosely(image, bleached, 255)


@step
def sun_flare(self, draws, image):
    values, (height, width, channels), most = image.values, image.values.shape, pair(self.count)[1]
    sun = np.floor([width * draws.uniform(*self.region[::2]), height * draws.uniform(*self.region[1::2])])
    heading, count = np.exp(2j * np.pi * draws.uniform(*pair(self.turns))), draws.integer(*pair(self.count))
    places, disks = range(-int(sun[0]), width - int(sun[0]), max(int(np.hypot(height, width) / 100), 1)), []
    for place, size, opacity, *tint in draws.several(6, most).T[:count]:
        center = np.trunc(sun + places[int(place * len(places))] * np.array([heading.real, heading.imag]))
        color = np.interp(tint, (0, 1), (1, 0)) * -np.minimum(self.color, 0.2 * max(self.color)) + self.color
        disks.append((center, (1 + int(size * max(height // 100, 2))) ** 3, 0.05 + 0.15 * opacity, color))
    glare = min(5 * np.average([disk[2] for disk in disks], weights=[disk[1] for disk in disks]), 1)
    rings = np.linspace((1, 0), (self.radius, glare), self.radius // 10)
    glow = [
        (sun, int(radius), fade**3, self.color)
        for radius, fade in zip(rings[:, 0], rings[::-1, 1], strict=True)
    ]
    y, x = np.indices((height, width, 1))[:2]
    for layer in (disks, glow):
        painted = values
        for center, radius, opacity, color in layer:
            painted = np.where(np.hypot(x - center[0], y - center[1]) <= radius, color[:channels], painted)
            values = values + opacity * (painted - values)
    return _loosely(image, values, 1)


STEPS.update(HSVJitter=hsv_jitter, RGBShift=rgb_shift, CLAHE=clahe, JPEG=jpeg, ISONoise=iso_noise)

"""A slow float64 run of a plan, written from the documented meanings and sharing no code with the back ends."""

import colorsys

import numpy as np
from scipy import ndimage, special

from augreg.ops import plan as ops
from augreg.ops.plan import Filter, Mix


def run(plan, images):
    """`images` is a list of channels-last arrays."""
    images = [image / {"uint8": 255, "uint16": 65535}.get(image.dtype.name, 1.0) for image in images]
    images = [image.astype(np.float64) for image in images]
    for stage in plan.stages:
        images = [_stage(stage, n, images) for n in range(len(images))]
    return np.stack(images).transpose(0, 3, 1, 2)


def _stage(stage, n, images):
    image = images[n].copy()
    row = stage.table[n].astype(np.float64)
    if isinstance(stage, Mix):
        box = np.s_[int(row[2]) : int(row[4]), int(row[1]) : int(row[3])]
        image[box] += row[0] * (images[stage.partners[n]][box] - image[box])
        return image
    if isinstance(stage, Filter):
        return _filter(stage.operation, row[1], image) if row[0] else image
    if stage.warp is not None:
        image = _warp(stage.warp, n, image)
    for operation, column in stage.program:
        if row[column]:
            image = _point(operation, row[column + 1 :], image)
    return image


def _axis(u, size, radius, border):
    """The weight of every source pixel for every output pixel, and the share that is not fill."""
    outside = np.maximum(np.maximum(-0.5 - u, u - (size - 0.5)), 0)
    cover = np.maximum(1 - 2 * outside, 0)
    place = u.clip(-0.5, size - 0.5)
    if border == ops.REFLECT:
        period = max(2 * size - 2, 1)
        folded = np.minimum(u % period, period - u % period)
        place = cover * place + (1 - cover) * folded
    weights = np.maximum(radius - np.abs(np.arange(size) - place[..., None]), 0)
    return weights / weights.sum(-1, keepdims=True), cover if border == ops.CONSTANT else np.ones_like(u)


def _warp(warp, n, image):
    row = warp.geometry[n].astype(np.float64)
    y0, x0 = np.indices(warp.sizes[n])
    x, y = x0.astype(float), y0.astype(float)
    for kx, ky, phase, ax, ay in warp.waves[n].astype(np.float64):
        wave = np.cos(2 * np.pi * (kx * x0 + ky * y0 + phase))
        x, y = x + ax * wave, y + ay * wave
    u, v, depth = np.tensordot(row[:9].reshape(3, 3), [x, y, np.ones_like(x)], 1)
    depth = np.maximum(depth, 1e-6)
    across, cover_x = _axis(u / depth, image.shape[1], row[ops.RADIUS_X], warp.border)
    down, cover_y = _axis(v / depth, image.shape[0], row[ops.RADIUS_Y], warp.border)
    cover = (cover_x * cover_y)[..., None]
    rows = np.tensordot(down, image, 1)
    return (rows * across[..., None]).sum(2) * cover + (1 - cover) * warp.fill


def _luma(image):
    return image @ np.array([[0.299], [0.587], [0.114]]) if image.shape[2] == 3 else image


def _hash(index, key_1, key_2):
    x = (index.astype(np.uint64) + int(key_1) * 0x9E3779B9) % 2**32
    x = ((x ^ (x >> 16)) * 0x7FEB352D + int(key_2) * 0x9E3779B9) % 2**32
    x = (x ^ (x >> 15)) * 0x846CA68B % 2**32
    return x ^ (x >> 16)


def _point(operation, p, image):
    height, width, channels = image.shape
    if operation == ops.NORMALIZE:
        return image * p[1 : 1 + 2 * int(p[0]) : 2] + p[2 : 2 + 2 * int(p[0]) : 2]
    if operation == ops.NOISE:
        bits = _hash(np.arange(image.size).reshape(channels, height, width).transpose(1, 2, 0), p[0], p[1])
        image = image + p[2] * special.ndtri((bits >> 1 | 1) / 2**32) * np.where(bits & 1, 1, -1)
        return image.clip(0, 1) if p[3] else image
    if operation == ops.SALT_AND_PEPPER:
        bits = _hash(np.arange(height * width).reshape(height, width, 1), p[0], p[1])
        return np.where((bits >> 8) / 2**24 < p[2], bits & 1, image)
    if operation == ops.ERASE:
        image[int(p[1]) : int(p[3]), int(p[0]) : int(p[2])] = p[4]
        return image
    if operation in (ops.SATURATION, ops.HUE) and channels == 1:
        return image
    if operation == ops.HUE:
        hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in image.clip(0, 1).reshape(-1, 3)]
        return np.reshape([colorsys.hsv_to_rgb((h + p[0]) % 1, s, v) for h, s, v in hsv], image.shape)
    base = {ops.BRIGHTNESS: 0, ops.CONTRAST: _luma(image).mean(), ops.SATURATION: _luma(image)}[operation]
    return (base + p[0] * (image - base)).clip(0, 1)


def _filter(operation, amount, image):
    if operation == ops.BLUR:
        return ndimage.gaussian_filter(
            image, amount, mode="mirror", radius=int(np.ceil(3 * amount)), axes=(0, 1)
        )
    assert operation == ops.SHARPNESS
    smooth = image.copy()
    kernel = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]])[..., None] / 13
    smooth[1:-1, 1:-1] = ndimage.correlate(image, kernel)[1:-1, 1:-1]
    return (smooth + amount * (image - smooth)).clip(0, 1)

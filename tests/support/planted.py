"""Data sets whose safe strengths are known by construction."""

import colorsys

import numpy as np

import augreg as ar


def dots(count, classes, size=(20, 20), seed=0):
    """`classes` maps a name to a hue and a number of dots, which lie apart on a dark, grainy ground."""
    random, (height, width) = np.random.default_rng(seed), size
    y, x = np.indices(size)
    cells = [(row, column) for row in range(3) for column in range(3)]
    images, labels = [], np.arange(count) % len(classes)
    for label in labels:
        hue, number = list(classes.values())[label]
        image = random.uniform(0.1, 0.2, (*size, 1)).repeat(3, 2)
        for at in random.permutation(len(cells))[:number]:
            center = (np.array(cells[at]) + 0.5 + random.uniform(-0.08, 0.08, 2)) * size / 3
            inside = np.hypot(y + 0.5 - center[0], x + 0.5 - center[1]) < min(height, width) / 9
            image[inside] = colorsys.hsv_to_rgb(
                hue + random.uniform(-0.01, 0.01), 0.8, random.uniform(0.6, 0.9)
            )
        images.append(image)
    return ar.ArrayDataset((np.stack(images) * 255).astype(np.uint8), labels, list(classes))


# A hue shift of 0.1 lands halfway between red and green-yellow, and any crop can take a dot away.
COLORS_AND_COUNTS = {"red 1": (0.02, 1), "red 3": (0.02, 3), "lime 1": (0.22, 1), "lime 3": (0.22, 3)}

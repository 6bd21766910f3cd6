"""An iterable data set. As with torch's loader, splitting it among the workers is the data set's job."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch.utils.data import IterableDataset, get_worker_info

import augreg as ar

CLASSES = ["6", "9", "b", "d"]


class Letters(IterableDataset):
    def __iter__(self) -> Iterator[tuple[np.ndarray, int]]:
        files, worker = (
            sorted((Path(__file__).parents[1] / "samples" / "letters").glob("*/*.png")),
            get_worker_info(),
        )
        for file in files[worker.id :: worker.num_workers] if worker else files:
            yield ar.read_image(file, mode="L"), CLASSES.index(file.parent.name)


if __name__ == "__main__":
    steps = [ar.Resize((16, 16)), ar.Flip(), ar.GaussianNoise(0.05)]
    pipeline = ar.Pipeline(steps, classes=CLASSES, guard=ar.Guard.glyphs(), seed=0)
    loader = ar.DataLoader(Letters(), pipeline, train=True, batch_size=4, num_workers=2)
    seen = {image.numpy().tobytes() for _ in range(3) for images, _ in loader for image in images}
    print(f"{len(seen)} different images")

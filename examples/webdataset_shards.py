"""Sharded tar files through webdataset, which splits the shards among the workers."""

import tempfile
from pathlib import Path

import numpy as np
import webdataset as wds

import augreg as ar

if __name__ == "__main__":
    photos = ar.ImageFolder(Path(__file__).parents[1] / "samples" / "clothing")
    with tempfile.TemporaryDirectory() as folder:
        with wds.ShardWriter(f"{folder}/train-%03d.tar", maxcount=15, verbose=0) as writer:
            for index in np.random.default_rng(0).permutation(len(photos)):
                data = Path(photos.paths[index]).read_bytes()
                writer.write({"__key__": str(index), "jpg": data, "cls": int(photos.labels[index])})
        shards = sorted(map(str, Path(folder).glob("*.tar")))

        # Leave batching to the loader: the pipeline needs samples, which may differ in size.
        dataset = (
            wds.WebDataset(shards, shardshuffle=len(shards)).shuffle(50).decode("pil").to_tuple("jpg", "cls")
        )
        pipeline = ar.presets.imagenet(photos.classes, size=64)
        loader = ar.DataLoader(dataset, pipeline, train=True, batch_size=15, num_workers=2)
        seen = {image.numpy().tobytes() for _ in range(2) for images, _ in loader for image in images}
    print(f"{len(seen)} different images from {len(shards)} shards")

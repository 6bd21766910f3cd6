"""A Hugging Face data set, whose samples are dicts. The batches are dicts too."""

from pathlib import Path

import datasets

import augreg as ar

files = sorted((Path(__file__).parents[1] / "samples" / "letters").glob("*/*.png"))
dataset = datasets.Dataset.from_dict(
    {"img": list(map(str, files)), "glyph": [file.parent.name for file in files]}
)
dataset = dataset.cast_column("img", datasets.Image(mode="RGB")).class_encode_column("glyph")

pipeline = ar.Pipeline(
    [ar.Resize((28, 28)), ar.Flip(), ar.LabelSmoothing(0.1)],
    classes=dataset.features["glyph"].names,
    guard=ar.Guard.glyphs(relabel=True),
)
loader = ar.DataLoader(dataset, pipeline, train=True, batch_size=8, image_key="img", label_key="glyph")
batch = next(iter(loader))
print({key: tuple(value.shape) for key, value in batch.items()})

"""What users of other libraries type by habit. tests/steps/test_sizes.py has their sizes and fills."""

import albumentations as A
import numpy as np
import pytest
import torch

import augreg as ar

IMAGE = np.zeros((8, 8, 3), np.uint8)


def test_a_wrapped_resize_warns_that_evaluation_lacks_it():
    with pytest.warns(UserWarning, match="Resize is preprocessing, and Albumentations is off in evaluation"):
        ar.Pipeline([ar.Albumentations(A.Resize(4, 4))])


def test_albumentations_keywords_point_to_drop_in():
    with pytest.raises(TypeError, match=r"ar\.drop_in"):
        ar.Pipeline([ar.Flip()])(image=IMAGE, mask=IMAGE[..., 0])


@pytest.mark.parametrize("form", [lambda image: image, lambda image: image[None], lambda image: [image]])
def test_input_that_needs_gradients_warns(form):
    with pytest.warns(UserWarning, match="grad"):
        ar.Pipeline([ar.Flip()])(form(torch.rand(3, 8, 8, requires_grad=True)))


def test_clips_with_their_channels_first_are_explained():
    pipeline = ar.Pipeline([ar.Normalize((0.4, 0.5, 0.6), 0.2)], clips=True)
    with pytest.raises(ValueError, match=r"order of the axes.*transpose\(1, 2\)"):
        pipeline(torch.rand(2, 3, 16, 4, 6))

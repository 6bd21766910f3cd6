import pytest
import torch

from augreg.lab.training.models import ModelSpec


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 16, 8), (3, 17, 11), (4, 3, 200), (3, 129, 97)])
@pytest.mark.parametrize("kind", ["cnn", "mlp"])
def test_any_image_shape_works(shape, kind):
    model = ModelSpec(kind, width=4, depth=2).build(shape, 5)
    assert model(torch.rand(2, *shape)).shape == (2, 5)


def test_the_cnn_takes_other_sizes_than_it_was_built_for():
    model = ModelSpec().build((1, 28, 28), 10).eval()
    assert model.features(torch.rand(1, 1, 50, 9)).shape == model.features(torch.rand(1, 1, 28, 28)).shape


@pytest.mark.parametrize("kind", ["cnn", "mlp"])
@pytest.mark.parametrize(
    "regularizer",
    [
        {"dropout": 0.5},
        {"input_noise": 0.5},
        {"hidden_noise": 0.5},
        {"hidden_noise": 0.5, "multiplicative_noise": True},
    ],
)
def test_regularizers_keep_the_initial_weights_and_act_only_in_training(kind, regularizer):
    def outputs(**settings):
        torch.manual_seed(0)
        model, images = ModelSpec(kind, **settings).build((1, 8, 8), 3), torch.rand(4, 1, 8, 8)
        return model.eval()(images), model.train()(images)

    plain, regularized = outputs(), outputs(**regularizer)
    assert torch.equal(plain[0], regularized[0])
    assert not torch.allclose(plain[1], regularized[1])


def test_a_huge_model_is_refused_before_it_takes_memory():
    with pytest.raises(ValueError, match="parameters, and the limit"):
        ModelSpec(width=16_000, depth=30).build((3, 32, 32), 10)


def test_evaluation_without_gradients_pools_exactly_as_torch_does():
    model, images = ModelSpec().build((3, 12, 20), 4).eval(), torch.randn(2, 3, 12, 20)
    expected = model(images)
    with torch.no_grad():
        torch.testing.assert_close(model(images), expected)

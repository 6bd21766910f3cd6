import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import nn

import augreg as ar
from augreg.lab import Training, train
from augreg.lab.training.models import SmallCNN

pytestmark = pytest.mark.slow


def blobs(count, seed):
    """Three overlapping classes of 4×4 images, in which only the first row tells them apart."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    images = random.normal(size=(count, 4, 4)).astype(np.float32)
    images[np.arange(count), 0, labels] += 1.5
    return ar.ArrayDataset(images, labels)


TRAIN, VAL = blobs(60, 0), blobs(45, 1)
FLAT = TRAIN.images.reshape(60, 16)


def linear():
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 3))


def network():
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 3))


def fit(factory=linear, val=None, seed=0, **settings):
    return train(factory, TRAIN, val, training=Training(**{"steps": 30, **settings}), seed=seed)


def flat_weights(run):
    return torch.cat([p.detach().flatten() for p in run.model.parameters() if p.ndim > 1])


def loss_on(model, dataset):
    images = torch.tensor(dataset.images).permute(0, 3, 1, 2)
    return F.cross_entropy(model(images), torch.tensor(dataset.labels)).item()


@pytest.mark.parametrize("setting", ["weight_decay", "l2_penalty"])
def test_l2_reaches_scikit_learns_logistic_regression(setting):
    run = fit(steps=200, batch_size=60, schedule="constant", **{setting: 0.1})
    expected = LogisticRegression(C=1 / (60 * 0.1), tol=1e-9).fit(FLAT.astype(float), TRAIN.labels).coef_
    np.testing.assert_allclose(flat_weights(run), expected.ravel(), atol=1e-4)


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_both_forms_of_l1_mean_one_penalty_and_only_the_proximal_gives_zeros(momentum):
    settings = {"steps": 500, "batch_size": 60, "momentum": momentum, "learning_rate": 0.4 * (1 - momentum)}
    proximal, penalized = (
        flat_weights(fit(**settings, **{name: 0.05})) for name in ("l1_proximal", "l1_penalty")
    )
    np.testing.assert_allclose(proximal, penalized, atol=0.02)
    assert (proximal == 0).float().mean() > 0.5
    assert (penalized != 0).all()


def test_constraints_hold_after_training():
    assert flat_weights(fit(network, l2_radius=1.5)).norm().item() == pytest.approx(1.5, rel=1e-3)
    assert flat_weights(fit(network, l1_radius=9)).abs().sum().item() == pytest.approx(9, rel=1e-2)
    assert fit(max_norm=0.3).model[1].weight.norm(dim=1).tolist() == pytest.approx([0.3] * 3, rel=1e-3)


def test_weight_noise_reaches_the_gradient_but_does_not_stay_in_the_weights():
    assert not torch.equal(flat_weights(fit(weight_noise=0.1)), flat_weights(fit()))
    still = {"learning_rate": 1e-9}
    torch.testing.assert_close(flat_weights(fit(weight_noise=0.1, **still)), flat_weights(fit(**still)))


def test_the_default_length_is_15_epochs_within_limits():
    assert [Training().sized(images).steps for images in (10, 2048, 10**6)] == [480, 960, 1500]
    assert Training(steps=7).sized(10**6).steps == 7
    assert train(linear, TRAIN).curve[-1].step == 480


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_the_fused_update_of_the_small_cnn_is_the_usual_one(optimizer):
    colored = ar.ArrayDataset(TRAIN.images.repeat(3, 3) * np.float32([1, 2, -1]), TRAIN.labels)
    training = Training(steps=3, optimizer=optimizer, weight_decay=0.1)
    fused, usual = (
        flat_weights(train(lambda wrap=wrap: wrap(SmallCNN((3, 4, 4), 3)), colored, training=training))
        for wrap in (lambda model: model, nn.Sequential)
    )
    torch.testing.assert_close(fused, usual, atol=1e-4, rtol=0)


def test_adamw_learns():
    assert fit(val=VAL, optimizer="adamw", learning_rate=0.05).val_error < 0.45


def test_a_seed_decides_everything_and_the_global_generator_is_left_alone():
    before = torch.get_rng_state()
    first = flat_weights(fit(network, seed=1))
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.equal(first, flat_weights(fit(network, VAL, seed=1, check_every=7)))
    assert not torch.equal(first, flat_weights(fit(network, seed=2)))


def test_runs_with_one_seed_see_the_same_batches_whatever_their_regularizers():
    def batches(steps, **settings):
        seen = []

        def factory():
            model = linear()
            model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
            return model

        train(
            factory,
            TRAIN,
            pipeline=ar.Pipeline(steps, classes=3, seed=0),
            training=Training(steps=4, **settings),
        )
        return torch.stack(seen)

    plain = batches([ar.Shift(1)])
    assert torch.equal(plain, batches([ar.Shift(1), ar.LabelSmoothing(0.1)], weight_noise=0.1))
    assert not torch.equal(plain[0], plain[1])


STOPPING = {"steps": 400, "check_every": 3, "patience": 4, "schedule": "constant", "learning_rate": 0.03}


def test_early_stopping_restores_the_best_weights():
    run = fit(network, VAL, **STOPPING)
    best = min(run.curve, key=lambda check: check.val_error)
    assert (run.best_step, run.val_error) == (best.step, best.val_error)
    assert run.curve[-1].step == run.best_step + 3 * 4
    assert loss_on(run.model, VAL) == pytest.approx(best.val_loss)


def test_restart_equals_a_fresh_run_on_all_the_data_for_the_best_number_of_steps():
    run = fit(network, VAL, **STOPPING, refit="restart")
    everything = ar.ArrayDataset(np.concatenate([TRAIN.images, VAL.images]), [*TRAIN.labels, *VAL.labels])
    training = Training(steps=run.best_step, schedule="constant", learning_rate=0.03)
    assert run.refit_steps == run.best_step
    torch.testing.assert_close(flat_weights(run), flat_weights(train(network, everything, training=training)))
    assert run.val_error == fit(network, VAL, **STOPPING).val_error


def test_continue_ends_as_soon_as_the_validation_loss_passes_the_old_training_loss():
    goal = loss_on(fit(network, VAL, **STOPPING).model, TRAIN)
    run = fit(network, VAL, **STOPPING, refit="continue", refit_limit=300)
    assert 3 < run.refit_steps < 300
    assert loss_on(run.model, VAL) < goal
    limited = fit(network, VAL, **STOPPING, refit="continue", refit_limit=run.refit_steps - 3)
    assert limited.refit_steps == run.refit_steps - 3
    assert loss_on(limited.model, VAL) >= goal


@pytest.mark.parametrize(("factory", "rate"), [(network, 1e9), (linear, 300)], ids=["to NaN", "finite"])
def test_divergence_is_reported(factory, rate):
    run = fit(factory, VAL, learning_rate=rate, schedule="constant", batch_size=8, momentum=0)
    assert run.diverged
    assert run.val_error is None
    assert not fit(factory, VAL, learning_rate=1e-9).diverged


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: train(linear(), TRAIN), "lambda: MyNet"),
        (lambda: train(lambda: None, TRAIN), "must return a torch.nn.Module"),
        (lambda: train(linear, []), "train_set is empty"),
        (lambda: train(linear, TRAIN, device="gpu"), "no device 'gpu'"),
        (lambda: train(linear, TRAIN, device="cuda:99"), "no device 'cuda:99'"),
        (lambda: fit(patience=2), "needs validation images"),
        (lambda: Training(refit="restart"), "needs a patience"),
        (lambda: Training(refit_limit=5), "refit: continue"),
        (lambda: Training(max_norm=0), "max_norm must be above 0"),
        (lambda: Training(weight_decay=float("nan")), "weight_decay"),
        (lambda: Training(optimizer="adam"), "Did you mean 'adamw'"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()

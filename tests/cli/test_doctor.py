"""`augreg doctor` passes here, and notices a planted fault."""

import itertools
import re

import pytest
import torch
from click.testing import CliRunner

import augreg as ar
from augreg import backends
from augreg.cli import doctor, main
from augreg.lab.doctor import checks, routes

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(doctor, "_SECONDS_PER_ROUTE", 0)
    monkeypatch.setattr(routes, "_FILES", 8)
    monkeypatch.setattr(routes, "_BATCH_SIZE", 4)


def test_it_reports_the_machine_the_back_ends_and_every_route():
    result = CliRunner().invoke(main, ["doctor"])
    assert result.exit_code == 0, result.output
    for part in (
        ar.__version__,
        "numba",
        "Vector width",
        "CPU kernels (Numba): all",
        "The fastest settings: ImageFolder",
    ):
        assert part in result.output
    assert len(re.findall(r"^ +[\d,]+  ImageFolder", result.output, re.M)) >= 6


def test_a_wrong_back_end_is_named(monkeypatch):
    right = backends.render

    def render(backend, *arguments):
        return right(backend, *arguments) + 0.01 * (backend is backends.load("cpu"))

    monkeypatch.setattr(backends, "render", render)
    monkeypatch.setattr(routes, "rates", lambda *_: [])
    result = CliRunner().invoke(main, ["doctor"])
    assert result.exit_code == 1 and f"CPU kernels (Numba): {checks.COUNT - 1} WRONG" in result.output
    assert "tensor code on cpu: all" in result.output


def test_a_route_with_wrong_pixels_fails(monkeypatch):
    loader = routes.DataLoader
    monkeypatch.setattr(
        routes, "DataLoader", lambda data, pipeline, **more: loader(data, pipeline.changed(seed=1), **more)
    )
    assert "pixels differ" in list(itertools.islice(routes.rates(torch.device("cpu"), 0), 2))[1][1]

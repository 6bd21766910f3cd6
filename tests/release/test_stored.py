"""Pipelines and loader states that users stored with a release open, and give what they gave."""

import io
import lzma
import pickle

import pytest
import torch
import yaml

import augreg as ar
from tests.release import cases
from tests.release.stored import FIRST, RELEASES, each
from tests.support.forks import in_a_fork


def stored(suffix):
    def names(release):
        found = (path.name.removesuffix(suffix) for path in release.folder.glob(f"*{suffix}"))
        return sorted(name for name in found if "gamma" not in name)

    return names


def check(name, pipeline, release=FIRST):
    if name.endswith("-used"):
        results = [cases.call_on_singles(pipeline, cases.exact_pictures(4))]
    else:
        results = release.cases.run_stored(pipeline, cases.exact_pictures)
    release.assert_as_recorded(f"stored {name}", results)


def unpickle(name, release):
    return pickle.loads(lzma.decompress((release.folder / f"{name}.pickle.xz").read_bytes()))


@pytest.fixture(scope="module")
def pipelines(tmp_path_factory):
    return {one: one.cases.stored_pipelines(tmp_path_factory.mktemp("files")) for one in RELEASES}


@pytest.mark.parametrize(("release", "name"), each(stored(".pickle.xz")))
def test_an_old_pickle_goes_on_where_it_was(release, name):
    check(name, unpickle(name, release), release)
    check(name, pickle.loads(pickle.dumps(unpickle(name, release))), release)


@pytest.mark.parametrize(("release", "name"), each(stored(".yaml")))
def test_an_old_pickle_is_a_whole_pipeline(release, name, pipelines, tmp_path):
    old, new = unpickle(name, release), pipelines[release][name]
    assert (old.classes, old.guard, old.seed) == (new.classes, new.guard, new.seed)
    assert name == "albumentations" or old.steps == new.steps
    images = cases.exact_pictures(2)
    assert torch.equal(old.for_eval()(images), new.for_eval()(images))
    old.save(tmp_path / "saved.yaml")
    check(name, ar.Pipeline.load(tmp_path / "saved.yaml"), release)


class Names(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.found = set()

    def find_class(self, module, name):
        self.found.add((module, name))
        return super().find_class(module, name)


@pytest.mark.parametrize(("release", "name"), each(lambda release: [*stored(".yaml")(release), "evaluation"]))
def test_a_new_pickle_names_public_things_only(release, name, pipelines):
    """Internals are then free to move."""
    if name not in release.cases.NEED_IDS:
        cases.call_on_singles(pipelines[release][name], cases.exact_pictures(3))
    reader = Names(pickle.dumps(pipelines[release][name]))
    check(name, reader.load(), release)
    ours = {(module, name) for module, name in reader.found if module.split(".")[0] == "augreg"}
    assert ("augreg", "Pipeline") in ours
    assert not {(module, name) for module, name in ours if module != "augreg" or name not in ar.__all__}


def holds(new, old):
    """Whether `new` says all that `old` does. It may have more keys."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(key in new and holds(new[key], one) for key, one in old.items())
    if isinstance(old, list):
        return isinstance(new, list) and len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize(("release", "name"), each(stored(".yaml")))
def test_an_old_file_loads_and_a_new_one_says_the_same(release, name, pipelines, tmp_path):
    file = release.folder / f"{name}.yaml"
    check(name, ar.Pipeline.load(file), release)
    pipelines[release][name].save(tmp_path / "saved.yaml")
    new, old = (yaml.safe_load(path.read_bytes()) for path in (tmp_path / "saved.yaml", file))
    assert holds(new, old), new


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_an_old_loader_state_resumes(release, workers):
    loader = release.cases.shuffled_loader(cases.exact_pictures, seed=None, num_workers=workers)
    loader.load_state_dict(release.json("loader_state"))
    release.assert_as_recorded("stored loader_state", release.cases.run_loader([*loader, *loader]))


def own_gamma_in_files(folder):
    from tests.release import own_gamma

    own = own_gamma.pipeline()
    own.save(folder / "own.yaml")
    files = [folder / "own.yaml", *(release.folder / "own_gamma.yaml" for release in RELEASES)]
    for pipeline in (own, *map(ar.Pipeline.load, files)):
        assert pipeline.steps == own.steps
        check("own_gamma", pipeline)
    check("own_gamma", pickle.loads(pickle.dumps(own)))
    (folder / "short.yaml").write_text("version: 1\nsteps:\n  - Gamma: 0.3\n")
    assert ar.Pipeline.load(folder / "short.yaml").steps == (own_gamma.Gamma(0.3),)


def own_gamma_in_pickles():
    for name in ("own_gamma", "own_gamma-used"):
        for release in RELEASES:
            check(name, unpickle(name, release), release)


def both_gammas(folder):
    built_in = ar.Pipeline([ar.Gamma((0.7, 1.3))], seed=0)
    built_in.save(folder / "before.yaml")
    from tests.release import own_gamma

    assert ar.Pipeline.load(folder / "before.yaml").steps == built_in.steps
    both = ar.Pipeline([own_gamma.Gamma(0.3), ar.OneOf([*built_in.steps, own_gamma.Gamma(0.1)])], seed=0)
    for pipeline in (built_in, both):
        pipeline.save(folder / "after.yaml")
        assert ar.Pipeline.load(folder / "after.yaml").steps == pipeline.steps
        assert pickle.loads(pickle.dumps(pipeline)).steps == pipeline.steps


def test_a_users_gamma_works_saves_and_loads(tmp_path):
    in_a_fork(own_gamma_in_files, tmp_path)


def test_a_users_gamma_unpickles():
    in_a_fork(own_gamma_in_pickles)


def test_the_built_in_gamma_round_trips_beside_a_users(tmp_path):
    in_a_fork(both_gammas, tmp_path)

"""What users stored with the first release opens, and gives what it gave."""

import io
import lzma
import pickle

import pytest
import torch
import yaml

import augreg as ar
from tests.release import cases
from tests.release.stored import FOLDER, assert_as_recorded, recorded
from tests.support.forks import in_a_fork

PICKLES = sorted(path.name.split(".")[0] for path in FOLDER.glob("*.pickle.xz") if "gamma" not in path.stem)
FILES = sorted(path.stem for path in FOLDER.glob("*.yaml") if "gamma" not in path.stem)


def check(name, pipeline):
    if name.endswith("-used"):
        assert_as_recorded(f"stored {name}", [cases.call_on_singles(pipeline, cases.exact_pictures(4))])
    else:
        assert_as_recorded(f"stored {name}", [cases.keyed(pipeline, cases.exact_pictures(12))])


def unpickle(name):
    return pickle.loads(lzma.decompress((FOLDER / f"{name}.pickle.xz").read_bytes()))


@pytest.fixture(scope="module")
def pipelines(tmp_path_factory):
    return cases.stored_pipelines(tmp_path_factory.mktemp("files"))


@pytest.mark.parametrize("name", PICKLES)
def test_an_old_pickle_goes_on_where_it_was(name):
    check(name, unpickle(name))
    check(name, pickle.loads(pickle.dumps(unpickle(name))))


@pytest.mark.parametrize("name", FILES)
def test_an_old_pickle_is_a_whole_pipeline(name, pipelines, tmp_path):
    old, new = unpickle(name), pipelines[name]
    assert (old.classes, old.guard, old.seed) == (new.classes, new.guard, new.seed)
    assert name == "albumentations" or old.steps == new.steps
    images = cases.exact_pictures(2)
    assert torch.equal(old.for_eval()(images), new.for_eval()(images))
    old.save(tmp_path / "saved.yaml")
    check(name, ar.Pipeline.load(tmp_path / "saved.yaml"))


class Names(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.found = set()

    def find_class(self, module, name):
        self.found.add((module, name))
        return super().find_class(module, name)


@pytest.mark.parametrize("name", [*FILES, "evaluation"])
def test_a_new_pickle_names_public_things_only(name, pipelines):
    """Internals are then free to move."""
    if name != "every_step":
        cases.call_on_singles(pipelines[name], cases.exact_pictures(3))
    reader = Names(pickle.dumps(pipelines[name]))
    check(name, reader.load())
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


@pytest.mark.parametrize("name", FILES)
def test_an_old_file_loads_and_a_new_one_says_the_same(name, pipelines, tmp_path):
    check(name, ar.Pipeline.load(FOLDER / f"{name}.yaml"))
    pipelines[name].save(tmp_path / "saved.yaml")
    new, old = (
        yaml.safe_load(path.read_bytes()) for path in (tmp_path / "saved.yaml", FOLDER / f"{name}.yaml")
    )
    assert holds(new, old), new


@pytest.mark.parametrize("workers", [0, 2])
def test_an_old_loader_state_resumes(workers):
    loader = cases.shuffled_loader(cases.exact_pictures, seed=None, num_workers=workers)
    loader.load_state_dict(recorded("loader_state"))
    assert_as_recorded("stored loader_state", cases.joined([*loader, *loader]))


def own_gamma_in_files(folder):
    from tests.release import own_gamma

    own = own_gamma.pipeline()
    own.save(folder / "own.yaml")
    for pipeline in (own, ar.Pipeline.load(FOLDER / "own_gamma.yaml"), ar.Pipeline.load(folder / "own.yaml")):
        assert pipeline.steps == own.steps
        check("own_gamma", pipeline)
    check("own_gamma", pickle.loads(pickle.dumps(own)))
    (folder / "short.yaml").write_text("version: 1\nsteps:\n  - Gamma: 0.3\n")
    assert ar.Pipeline.load(folder / "short.yaml").steps == (own_gamma.Gamma(0.3),)


def own_gamma_in_pickles():
    for name in ("own_gamma", "own_gamma-used"):
        check(name, unpickle(name))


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


@pytest.mark.skipif("Gamma" not in ar.__all__, reason="there is no built-in Gamma")
def test_the_built_in_gamma_round_trips_beside_a_users(tmp_path):
    in_a_fork(both_gammas, tmp_path)

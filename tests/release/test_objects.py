"""A pickle of every public class of each release opens and works. `augreg/_old_pickles.py` says how to move one."""

import dataclasses
import io
import pickle
import subprocess
import sys

import pytest

import augreg as ar
from tests.release import objects
from tests.release.stored import RELEASES, each

PICKLES = {release: release.archive("objects") for release in RELEASES}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    objects.write_data(folder := tmp_path_factory.mktemp("data"))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), each(PICKLES.get))
def test_an_old_pickle_works_and_can_be_pickled_again(release, name, folder):
    old = objects.load(io.BytesIO(PICKLES[release][name]), folder)
    again = pickle.loads(pickle.dumps(old))
    for value in (old, again):
        release.assert_as_recorded(f"object {name}", objects.USES[name](value), count=0)
    if dataclasses.is_dataclass(old) and name in objects.public_classes() and name != "Albumentations":
        new = objects.MAKERS[name](folder)
        assert (old, repr(old)) == (new, repr(new))


def test_a_field_that_is_newer_than_a_pickle_gets_its_checked_default():
    @dataclasses.dataclass(frozen=True)
    class GrownStep(ar.PixelStep):
        old: int
        size: int = 3
        names: list = dataclasses.field(default_factory=list)

        def checked(self):
            return {"size": (self.size, self.size)}

    step = object.__new__(GrownStep)
    step.__setstate__({"old": 5})
    assert vars(step) == {"old": 5, "size": (3, 3), "names": []}


def test_old_modules_exist_only_once_they_are_asked_for():
    script = (
        "import sys, augreg; assert 'augreg.planner' not in sys.modules; "
        "import augreg.planner.slots; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    with pytest.raises(ModuleNotFoundError):
        __import__("augreg.never_there")

"""PyYAML's own parser, which is all there is where PyYAML was built without libyaml."""

from pathlib import Path

import pytest
import yaml

import augreg as ar
from augreg.io import yaml_text

FIXTURES = Path(__file__).parent / "fixtures" / "v1"


@pytest.fixture(autouse=True)
def no_libyaml(monkeypatch):
    for name in [name for name in vars(yaml) if name.startswith("C") and name.endswith(("Loader", "Dumper"))]:
        monkeypatch.delattr(yaml, name)


def test_files_open_and_save(tmp_path):
    pipeline = ar.Pipeline.load(FIXTURES / "pipeline.yaml")
    pipeline.save(tmp_path / "a.yaml")
    assert pipeline.steps and repr(ar.Pipeline.load(tmp_path / "a.yaml")) == repr(pipeline)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_keeps_its_line_and_its_quotes(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes("a: &x [é, no]\r\nb: *x\r\nc: '6'\r\n".encode(encoding))
    parsed = yaml_text.parse(tmp_path / "a.yaml")
    assert parsed == {"a": ["é", "no"], "b": ["é", "no"], "c": "6"}
    assert parsed["c"].where.endswith("line 3") and parsed["c"].quoted and not parsed["a"][1].quoted


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a:\n\tb: 1", "line 2: .*tabs"),
        (b"a: 1\nb: \xe9\n", "line 2: .*UTF-8"),
        (b"a: 1\nb: \0", "line 2: not text"),
        (b"a: !!python/name:os.getcwd", "line 1: tags"),
        (b"a: " + b"[" * 100_000, "nested"),
    ],
    ids=["tab", "cp1252", "binary", "tag", "deep"],
)
def test_mistakes_are_named(tmp_path, content, message):
    (tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(ValueError, match=rf"a\.yaml.*{message}"):
        yaml_text.parse(tmp_path / "a.yaml")

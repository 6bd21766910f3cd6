"""No module of the package imports itself by way of others, not even for type checking only."""

import ast
import graphlib
from pathlib import Path

import pytest

import augreg


def module_level(node):
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef):
            yield child
            yield from module_level(child)


def import_graph(package):
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package.rglob("*.py")
    }
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in module_level(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                names = [f"{node.module}.{alias.name}" for alias in node.names]
                graph[module] |= {name if name in paths else node.module for name in names}
    return graph


@pytest.mark.slow
def test_there_is_no_import_cycle():
    graph = import_graph(Path(augreg.__file__).parent)
    graph["augreg"] = graph["augreg.lab"] = set()  # they load their names on first use
    graphlib.TopologicalSorter(graph).prepare()


def test_a_cycle_for_type_checking_is_found(tmp_path):
    (tmp_path / "a.py").write_text(f"from {tmp_path.name} import b")
    (tmp_path / "b.py").write_text(f"if TYPE_CHECKING:\n    from {tmp_path.name}.a import Thing")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(tmp_path)).prepare()

import ast
import inspect
from importlib import import_module
from pathlib import Path

import pytest

from mmsign.pipelines.runtime import ray_internals

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("purpose", ray_internals.PRIVATE_NAMES)
def test_ray_still_has_each_private_name(purpose):
    assert ray_internals.private(purpose) is not None


@pytest.mark.parametrize(
    ("module", "use"),
    [
        ("ray._private.services", "ray_constants.ENABLE_RAY_CLUSTER"),
        ("ray.serve._private.replica", "add_port_to_grpc_server("),
    ],
)
def test_ray_still_reads_each_name_that_is_replaced(module, use):
    assert use in inspect.getsource(import_module(module)), f"{module} no longer has {use}"


def test_the_process_group_still_takes_a_meeting_place():
    parameters = inspect.signature(ray_internals.private("torch process group")).parameters
    assert {"backend", "world_rank", "world_size", "init_method"} <= set(parameters)


def test_a_missing_name_is_named(monkeypatch):
    monkeypatch.setitem(ray_internals.PRIVATE_NAMES, "cluster switch", ("ray", "_moved"))
    with pytest.raises(RuntimeError, match=r"ray\._moved.*cluster switch"):
        ray_internals.keep_node_on_loopback()


def test_no_other_module_names_anything_private_of_rays():
    found = []
    for path in (
        path for folder in ("pipelines", "serving", "cli", "examples") for path in (ROOT / folder).rglob("*.py")
    ):
        for node in ast.walk(ast.parse(path.read_text())):
            names = [ast.unparse(node)] if isinstance(node, ast.Attribute) else []
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{one.name}".lstrip(".") for one in node.names]
            found += [(path.name, name) for name in names if name.startswith(("ray.", "serve.")) and "._" in name]
    assert not found

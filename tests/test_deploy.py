"""Checks the cluster files against Ray's own schemas, offline."""

import json
import re
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import jsonschema
import yaml

from mmsign.serving.server import SERVE_ENVIRONMENT

ROOT = Path(__file__).parents[1]


def test_the_launchers_file_is_valid_and_opens_no_port_to_the_world():
    cluster = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    jsonschema.validate(
        cluster, json.loads(distribution("ray").locate_file("ray/autoscaler/ray-schema.json").read_text())
    )
    assert cluster["auth_mode"] == "token" and cluster["provider"]["use_internal_ips"]
    # Where these are missing, Ray opens SSH to everyone, and picks an image that is older than the GPUs.
    assert all(
        {"SecurityGroupIds", "ImageId"} <= set(n["node_config"]) for n in cluster["available_node_types"].values()
    )


def test_the_image_and_its_extra_are_for_one_cuda():
    image = (ROOT / "deploy/Dockerfile").read_text()
    assert re.search(r"FROM .*-cu(\d\d)", image)[1] == re.search(r"\[cuda(\d\d)", image)[1]


def test_the_rayservice_names_our_application_and_its_image_bounds_the_proxy():
    from ray._common.utils import import_attr
    from ray.serve import Application
    from ray.serve.schema import ServeDeploySchema

    service = next(yaml.safe_load_all((ROOT / "deploy/rayservice.yaml").read_text()))
    (application,) = ServeDeploySchema(**yaml.safe_load(service["spec"]["serveConfigV2"])).applications
    assert isinstance(import_attr(application.import_path)(application.args), Application)
    for name in (
        "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH",
        "RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH",
        "no_grpc_proxy",
    ):
        assert f"{name}={SERVE_ENVIRONMENT[name]}" in (ROOT / "deploy/Dockerfile").read_text()


def test_a_wheel_has_every_folder_of_source():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    sources = (file for top in listed["package-dir"].values() for file in (ROOT / top).rglob("*.py"))
    assert {".".join(["mmsign", *file.parent.relative_to(ROOT).parts]) for file in sources} <= set(listed["packages"])

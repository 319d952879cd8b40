import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from dataclasses import replace
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
for name in [name for name in os.environ if name.startswith(("MMSIGN_", "RAY_ADDRESS"))]:
    del os.environ[name]

import pytest
import sqlalchemy
from hypothesis import HealthCheck, settings

from mmsign.cli.main import main
from mmsign.models.model import installed_model
from mmsign.operators.features import RECIPE, RECIPES, Recipe
from mmsign.serving.store.store import Store, StoreConfig

pytest_plugins = ["storage_fixtures"]

examples = int(os.environ.get("FUZZ", 0))
settings.register_profile(
    "mmsign",
    max_examples=examples or 150,
    derandomize=not examples,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("mmsign")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MMSIGN_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def mmsign(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in the test's folder. Gives its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["mmsign", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def earlier_recipe():
    """A model of a recipe that is not today's. Its tracks run backwards, so a mix-up with today's shows."""

    def backwards(*arguments):
        signature, features = RECIPES[RECIPE](*arguments)
        return signature, replace(features, track=features.track[::-1].copy())

    RECIPES["r0"] = backwards
    yield replace(installed_model("pen", "dtw"), recipe=Recipe("r0"))
    RECIPES.pop("r0", None)


@pytest.fixture(scope="session")
def outside_data():
    folder = Path(os.environ.get("SIGNATURE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real signatures and captures are not at hand; SIGNATURE_DATA names their folder")
    return folder


@pytest.fixture(scope="session")
def postgres():
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    if not programs:
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs[-1] / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-A", "trust", "-U", "mmsign", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-o", f"-k {folder} -c listen_addresses= -c fsync=off", "start")
        try:
            yield lambda database: f"postgresql+psycopg://mmsign@/{database}?host={folder}"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, home):
    url = ""
    if request.param == "postgresql":
        address, name = request.getfixturevalue("postgres"), f"t{uuid.uuid4().hex}"
        with sqlalchemy.create_engine(
            address("postgres"), isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool
        ).connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
        url = address(name)
    yield (opened := Store(StoreConfig(home, url)))
    opened.database.engine.dispose()

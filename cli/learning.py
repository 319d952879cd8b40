"""Commands that make models."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from mmsign.cli.administration import open_store
from mmsign.cli.display import print_table, progress_bars
from mmsign.cli.options import METHODS, Address, Device, Features, ModelName, OwnMethods, Rate, Tenant, WhichSensor
from mmsign.models.methods import DEFAULT_METHOD

if TYPE_CHECKING:
    from mmsign.models.model import Model

app = typer.Typer()
Steps = Annotated[int | None, Option(help="Each method has its own default.")]


@app.command()
def train(
    features: Features,
    model: Annotated[Path, Argument(help="The model file to write.")],
    method: Annotated[str, Option(help=f"One of {METHODS}.")] = DEFAULT_METHOD,
    steps: Steps = None,
    learning_rate: Annotated[float | None, Option(help="At its peak. Each method has its own default.")] = None,
    size: Annotated[
        list[str] | None, Option(metavar="NAME=N", help="A size of the network, such as width=64. Repeat for several.")
    ] = None,
    start: Annotated[Path | None, Option(help="A model to go on from.")] = None,
    variant: Annotated[
        str, Option(help="Of MAML: second-order, first-order, multi-step or transfer.")
    ] = "second-order",
    augment: Annotated[
        str, Option(help="Of MAML: some of velocity, time and magnitude, or none.")
    ] = "velocity,time,magnitude",
    random_tasks: Annotated[
        bool, Option("--random-tasks", help="Of MAML: mix the kinds of forgery in a task.")
    ] = False,
    tasks: Annotated[int, Option(help="Of meta-learning: tasks a step from each of 8 groups of signers.")] = 2,
    false_accept_rate: Rate = None,
    seed: int = 0,
    sensor: WhichSensor = None,
    workers: Annotated[int, Option(min=1)] = 1,
    storage: Annotated[
        str | None, Option(help="For checkpoints, where every node can reach. Default: beside MODEL.")
    ] = None,
    device: Device = "auto",
    address: Address = None,
) -> None:
    """Train and calibrate a model. After an interruption, the same command resumes."""
    from mmsign.formats.files import make_folder
    from mmsign.models.model import load_model
    from mmsign.models.training.settings import Training
    from mmsign.pipelines import train as trainer
    from mmsign.pipelines.reports.plots import plot_curve
    from mmsign.pipelines.samples import Samples

    if model.is_dir():
        raise typer.BadParameter(f"{model} is a folder; a model is one file")
    kinds = tuple(augment.replace("none", "").replace(",", " ").split())
    training = Training(
        method,
        steps,
        seed,
        false_accept_rate=false_accept_rate,
        variant=variant,
        augmentations=kinds,
        random_tasks=random_tasks,
        tasks=tasks,
        learning_rate=learning_rate,
        sizes=tuple(map(_size, size or ())),
    )
    logs = model.with_name(f"{model.stem}-logs")
    samples, before = Samples(features, sensor), load_model(start) if start else None
    make_folder(model.parent)
    with progress_bars() as progress:
        trained = trainer.train(
            samples,
            training,
            storage or model.parent,
            start=before,
            workers=workers,
            device=device,
            address=address,
            logs=logs,
            progress=progress,
        )
    trained.save(model)
    if curve := trained.training["curve"]:
        plot_curve(picture := model.with_name(f"{model.stem}-curves.png"), curve)
        print(f"curves: {picture}, and for TensorBoard: {logs}")
    print_calibration(trained)


def _size(given: str) -> tuple[str, int]:
    name, _, value = given.partition("=")
    if not value.strip().isdecimal():
        raise typer.BadParameter(f"a size is NAME=N, such as width=64, not {given!r}")
    return name.strip(), int(value)


@app.command()
def calibrate(
    features: Features,
    out: Annotated[Path | None, Argument(help="The model file to write.")] = None,
    model: ModelName = None,
    false_accept_rate: Rate = None,
    publish: Annotated[str | None, Option(metavar="TENANT", help="Serve the result to this tenant.")] = None,
    sensor: WhichSensor = None,
    method: OwnMethods = None,
    address: Address = None,
) -> None:
    """Refit a model's threshold on a site's own signers. Without OUT or --publish, only show it.

    With --publish and no --model, the model is the one that the tenant is served now.
    """
    from mmsign.models.evaluation.thresholds import recalibrated
    from mmsign.models.model import ModelChoice
    from mmsign.pipelines.runtime.jobs import ray_for
    from mmsign.pipelines.runtime.sealing import sealed_runner
    from mmsign.pipelines.samples import Samples

    choice = ModelChoice(model)
    samples = Samples(features, choice.loaded.sensor if choice.loaded else sensor)
    start = choice(samples.sensor)
    if publish:
        from mmsign.serving.service import tenants

        opened, caller = open_store(publish, may_be_new=True)
        if model is None:
            start = tenants.served_model(opened, caller.tenant, samples.sensor) or start
    start = replace(start, recipe=samples.as_gated_here(start.recipe))
    signers = samples.signers(recipe=start.recipe)
    with ray_for(len(signers), address), progress_bars() as progress:
        refitted = recalibrated(start, signers, false_accept_rate, sealed_runner(progress))
    print_calibration(refitted)
    if out:
        refitted.save(out)
    if publish:
        tenants.publish(opened, caller, refitted)


@app.command()
def adapt(
    tenant: Tenant = "default",
    sensor: Annotated[Literal["pen", "radar"], Option()] = "pen",
    steps: Steps = None,
    method: OwnMethods = None,
) -> None:
    """Adapt a tenant's model to its enrolled signers, and publish it."""
    from mmsign.serving.service.adaptation import adapt_tenant

    with progress_bars() as progress:
        model = adapt_tenant(*open_store(tenant), sensor, steps, progress)
    print_calibration(model)
    print(f"published to {tenant}; `mmsign models rollback {sensor} --tenant {tenant}` undoes it")


def print_calibration(model: "Model") -> None:
    print(f"{model.sensor} model {model.version}, calibrated on {model.calibration.basis}")
    rows = [(level.references, level.threshold, f"{level.false_rejects:.1%}") for level in model.calibration.levels]
    print_table(("references", "threshold", "false rejects"), rows)

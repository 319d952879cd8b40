"""Commands that make models."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from mmsign.cli.connection import open_store
from mmsign.cli.display import print_table, progress_bars
from mmsign.cli.options import METHODS, Address, Device, Features, ModelName, OwnMethods, Rate, Tenant, WhichSensor
from mmsign.models.methods import DEFAULT_METHOD

if TYPE_CHECKING:
    from mmsign.models.model import Model

app = typer.Typer()
Steps = Annotated[int | None, Option(help="Each method has its own default.")]
Workers = Annotated[int, Option(min=1, help="Up to 8 share each step. Their number does not change the model.")]


@app.command()
def train(
    features: Features,
    model: Annotated[Path, Argument(help="The model file to write.")],
    method: Annotated[
        str | None, Option(help=f"One of {METHODS}. Default: that of --start, or else {DEFAULT_METHOD}.")
    ] = None,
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
    hold_out: Annotated[
        float,
        Option(metavar="SHARE", help="A share or a count of signers to leave out, and compare old and new on."),
    ] = 0,
    seed: int = 0,
    sensor: WhichSensor = None,
    workers: Workers = 1,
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
    # The method comes first, since naming one's own is also what lets its model files open.
    before = load_model(start, method) if start else None
    training = Training(
        method or (type(before.verifier) if before else DEFAULT_METHOD),
        steps,
        seed,
        false_accept_rate=false_accept_rate,
        variant=variant,
        augmentations=kinds,
        random_tasks=random_tasks,
        tasks=tasks,
        learning_rate=learning_rate,
        sizes=tuple(map(_size, size or ())),
        hold_out=hold_out,
    )
    logs = model.with_name(f"{model.stem}-logs")
    samples = Samples(features, sensor)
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
    print_comparison(trained)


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
        from mmsign.serving.service import publications

        opened, caller = open_store(publish, may_be_new=True)
        if model is None:
            start = publications.served_model(opened, caller.tenant, samples.sensor) or start
    start = replace(start, recipe=samples.as_gated_here(start.recipe))
    signers = samples.signers(recipe=start.recipe)
    with ray_for(len(signers), address), progress_bars() as progress:
        refitted = recalibrated(start, signers, false_accept_rate, sealed_runner(progress))
    print_calibration(refitted)
    if out:
        refitted.save(out)
    if publish:
        publications.publish(opened, caller, refitted)


@app.command()
def adapt(
    tenant: Tenant = "default",
    sensor: Annotated[Literal["pen", "radar"], Option()] = "pen",
    steps: Steps = None,
    out: Annotated[Path | None, Option(dir_okay=False, help="Write the model here, and publish nothing.")] = None,
    workers: Workers = 1,
    storage: Annotated[
        str | None, Option(help="For encrypted shards, where every node can reach. Default: the store's home.")
    ] = None,
    device: Device = "auto",
    address: Address = None,
    method: OwnMethods = None,
) -> None:
    """Train a tenant's model on its references and labelled signatures. Publish it if it is no worse and no looser."""
    from mmsign.formats.files import make_folder
    from mmsign.serving.service.adaptation import adapt_tenant

    opened, caller = open_store(tenant)
    if out:
        make_folder(out.parent)
    with progress_bars() as progress:
        model, objections, is_new = adapt_tenant(
            opened,
            caller,
            sensor,
            steps,
            progress,
            publish=not out,
            workers=workers,
            device=device,
            address=address,
            storage=storage,
        )
    if is_new:
        print_calibration(model)
        print_comparison(model)
    if objections:
        print(f"{tenant} should keep its model:" if out else f"not published, and {tenant} keeps its model:")
        print("\n".join(f"- {objection}" for objection in objections))
    if out:
        model.save(out)
        print(f"wrote {'the adapted' if is_new else 'the served'} model to {out}, and published nothing")
    elif not objections:
        print(f"published to {tenant}; `mmsign models rollback {sensor} --tenant {tenant}` undoes it")


def print_comparison(model: "Model") -> None:
    if not (found := model.training.get("held_out")):
        return
    print(f"on {found['signers']} held-out signers, {found['old']} -> {model.version}")
    rates = ("equal_error_rate", "false_accepts", "false_rejects")
    rows = [
        (
            f"{row['references']}, and forgeries" if row["with_forgeries"] else row["references"],
            row["forgeries"],
            f"{row['forgery_trials']:,}",
            *(f"{row['old'][rate]:.1%} -> {row['new'][rate]:.1%}" for rate in rates),
        )
        for row in found["rows"]
    ]
    print_table(("references", "forgeries", "tried", "equal error rate", "false accepts", "false rejects"), rows)


def print_calibration(model: "Model") -> None:
    print(f"{model.sensor} model {model.version}, calibrated on {model.calibration.basis}")
    rows = [(level.references, level.threshold, f"{level.false_rejects:.1%}") for level in model.calibration.levels]
    print_table(("references", "threshold", "false rejects"), rows)

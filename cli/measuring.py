"""Commands that measure models and data."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from mmsign.cli.display import print_table, progress_bars
from mmsign.cli.options import (
    INSTALLED,
    METHODS,
    Address,
    Config,
    Device,
    Features,
    Json,
    ModelName,
    OwnMethods,
    WhichSensor,
)
from mmsign.models.methods import INSTALLED_METHODS

if TYPE_CHECKING:
    from mmsign.formats.stores.dataset import Labels
    from mmsign.operators.features import Recipe

app = typer.Typer()


@app.command()
def score(
    trials: Annotated[Path, Argument(help="CSV with `references` (paths joined by |) and `questioned`.")],
    out: Annotated[Path, Option(help="The same rows with `score`, `accepted` and `error`.")],
    model: ModelName = None,
    config: Config = None,
    method: OwnMethods = None,
) -> None:
    """Score many comparisons, storing nothing."""
    from mmsign.models.model import ModelChoice
    from mmsign.pipelines.score import score_trials

    with progress_bars() as progress:
        counts = score_trials(trials, out, ModelChoice(model), config, progress)
    print(f"{counts['accepted']:,} accepted, {counts['rejected']:,} rejected, {counts['error']:,} with an error")


@app.command()
def evaluate(
    features: Features,
    method: Annotated[list[str] | None, Option(help=f"Train in each fold: {METHODS}. Repeat to compare.")] = None,
    model: Annotated[list[str] | None, Option(help=f"A finished model's file, or as installed: {INSTALLED}.")] = None,
    out: Annotated[Path, Option(help="The folder for report.html and report.json.")] = Path("mmsign-report"),
    references: Annotated[list[int] | None, Option(min=1, help="Repeat for several. Default: 1, 3, 5 and 10.")] = None,
    draws: Annotated[int, Option(min=0, help="Random draws of references, beside the first ones.")] = 10,
    folds: Annotated[int, Option(help="Signer-disjoint folds; 0 leaves one signer out at a time.")] = 5,
    steps: Annotated[int | None, Option(help="Of each fold's training.")] = None,
    train_on: Annotated[
        str | None, Option(help="Another feature store, whose signers join every fold's training.")
    ] = None,
    desk: Annotated[bool, Option(help="For pens, also try changed signatures and cheaply improved forgeries.")] = True,
    sensor: WhichSensor = None,
    as_json: Json = False,
    device: Device = "auto",
    address: Address = None,
) -> None:
    """Measure error rates on unseen signers. By default, those of the installed methods."""
    from mmsign.models.evaluation.trials import Protocol
    from mmsign.models.model import ModelChoice
    from mmsign.models.training.settings import Training
    from mmsign.pipelines import evaluate as evaluation
    from mmsign.pipelines.reports.html import write_report
    from mmsign.pipelines.runtime.local_jobs import keeping_helpers
    from mmsign.pipelines.samples import Samples

    # First, since naming a method of one's own is also what lets its model files open.
    trainings = [Training(name, steps) for name in method or []]
    samples, sources = Samples(features, sensor), {}
    for name in model or ([] if method else INSTALLED_METHODS):
        choice = ModelChoice(name)
        sources[name if choice.loaded else f"{name}, as installed"] = choice(samples.sensor)
    candidates = evaluation.candidates_of({**sources, **{one.verifier_class.method: one for one in trainings}})
    protocol = Protocol(tuple(sorted(set(references or Protocol().references))), draws)
    extra = Samples(train_on, samples.sensor) if train_on else None
    # Unless models are named, the baselines are spared these trials, which take longer than all the others.
    at_desk = [one.name for one in candidates if desk and not one.with_forgeries][: None if model or method else 1]
    with progress_bars() as progress, keeping_helpers():
        result = evaluation.evaluate(
            samples,
            candidates,
            protocol,
            folds=folds,
            extra=extra,
            at_desk=at_desk,
            device=device,
            address=address,
            progress=progress,
        )
        write_report(result, out, progress)
    if as_json:
        print(json.dumps(result.figures, indent=1))
    else:
        print_figures(result.figures)
        print(f"report: {out / 'report.html'}")


def print_figures(figures: dict[str, Any]) -> None:
    sensor = f"simulated {figures['sensor']}" if figures["simulated"] else figures["sensor"]
    print(f"{figures['signers']} signers, {sensor}; rates in percent")
    rates = ("eer", "false_accepts", "false_rejects")
    rows = [
        (name, f"{row['chosen']} {row['references']}", row["forgery"], *(f"{100 * row[rate]:.2f}" for rate in rates))
        for name, method in figures["methods"].items()
        for row in method["results"]
    ]
    print_table(("model", "references", "forgery", "EER", "false accepts", "false rejects"), rows)
    for name, method in figures["methods"].items():
        if desk := method.get("desk"):
            print(f"{name}, at a desk with the first {desk[0]['references']} references")
            rates = ("false_rejects", "sign_again", "false_accepts")
            cells = [
                (row["case"], *("" if row[rate] is None else f"{100 * row[rate]:.2f}" for rate in rates))
                for row in desk
            ]
            print_table(("questioned signature", "false rejects", "sign again", "false accepts"), cells)
        if lost := method["failures_to_acquire"]:
            print(f"{name} could not acquire {lost:,} signatures, which are in none of its rates")


@app.command()
def check(
    features: Features,
    out: Annotated[Path | None, Option(help="Also write the findings as CSV.")] = None,
    model: ModelName = None,
    sensor: WhichSensor = None,
    method: OwnMethods = None,
) -> None:
    """List a data set's duplicates, likely mislabels and inconsistent signatures."""
    from mmsign.formats.tables import write_table
    from mmsign.models.model import ModelChoice
    from mmsign.operators.features import Recipe
    from mmsign.pipelines.check import Finding, check_signers
    from mmsign.pipelines.samples import Samples

    samples = Samples(features, sensor)
    chosen = ModelChoice(model)(samples.sensor)
    with progress_bars() as progress:
        for_model = [] if chosen.recipe == Recipe() else samples.signers(recipe=chosen.recipe)
        findings = check_signers(signers := samples.signers(), chosen, progress, for_model)
    if findings:
        print_table(Finding._fields, findings)
    print(f"{len(findings):,} findings in {sum(len(one.every()) for one in signers):,} labelled signatures")
    if out:
        write_table(out, Finding._fields, findings)


@app.command()
def rescore(
    features: Features,
    model: Annotated[str, Option(help="The new model: a file, or an installed method.")],
    out: Annotated[Path, Option(help="CSV of the verdicts that change.")],
    old: Annotated[str | None, Option(help="The model to compare with. Default: the installed one.")] = None,
    references: Annotated[int, Option(min=1, help="A signer's first so many genuine rows are the references.")] = 5,
    enrolled: Annotated[
        bool, Option("--enrolled", help="Take references from the signer store where it has them.")
    ] = False,
    sensor: WhichSensor = None,
    method: OwnMethods = None,
) -> None:
    """Score an archive's features under a new model, and list the verdicts that change."""
    from mmsign.formats.errors import InputError
    from mmsign.formats.tables import write_table
    from mmsign.models.model import ModelChoice
    from mmsign.pipelines import rescore as rescoring
    from mmsign.pipelines.samples import Samples
    from mmsign.serving.service import signers
    from mmsign.serving.store.store import Store

    samples, store = Samples(features, sensor), Store(create=False) if enrolled else None

    def from_store(labels: "Labels", recipe: "Recipe") -> list[Any]:
        try:
            return signers.genuine_references(store, *labels.identity, samples.sensor, recipe) if store else []
        except InputError as error:
            if error.code not in ("unknown_signer", "bad_name"):
                raise
            return []

    with progress_bars() as progress:
        models = ModelChoice(old)(samples.sensor), ModelChoice(model)(samples.sensor)
        results = list(rescoring.rescore(samples, *models, references, from_store, progress))
    scored = [row for row in results if isinstance(row, rescoring.Rescored)]
    write_table(
        out, rescoring.Rescored._fields, changed := [row for row in scored if row.old_accepted != row.new_accepted]
    )
    print(
        f"{len(changed):,} of {len(scored):,} verdicts change; "
        f"{len(results) - len(scored):,} had no references or no signature"
    )


@app.command()
def tables(
    source: Annotated[
        Path, Argument(help="A data set of radar captures, or of pen signatures to simulate the radar on.")
    ],
    out: Path,
    budget: Annotated[Literal["trial", "quick", "standard", "full"], Option()] = "quick",
    train_on: Annotated[
        Path | None, Option(help="Another data set of either kind, whose signers join the training.")
    ] = None,
    config: Config = None,
    device: Device = "auto",
    address: Address = None,
) -> None:
    """Make the radar paper's tables, from captures or in simulation."""
    from mmsign.pipelines.reports.paper_tables import paper_tables

    with progress_bars() as progress:
        text = paper_tables(
            source, out, budget, extra=train_on, config=config, device=device, address=address, progress=progress
        )
    print(text)

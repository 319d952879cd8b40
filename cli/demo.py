"""The whole job once, on generated signers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mmsign.cli.display import print_table, progress_bars

if TYPE_CHECKING:
    from mmsign.models.model import Model
    from mmsign.pipelines.runtime.progress import ProgressCallback
    from mmsign.pipelines.simulate import Recorder
    from mmsign.serving.client import Client

app = typer.Typer()
TRAINING_SEED, REPORT_SEED, DESK_SEED = 3, 4, 5
REFERENCES = 5
MOST_REPORTED, MOST_AT_DESK = 12, 6
ASKED = {"genuine": ("genuine", 5), "on another day": ("genuine", 10), "skilled forgery": ("skilled", 0)}
"""Each new signer's questioned signatures, by label and number."""


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="For the picture and the report.")] = Path("mmsign-demo"),
    signers: Annotated[int, typer.Option(min=6, help="Generated signers to train on.")] = 60,
    steps: Annotated[int, typer.Option(min=1, help="Of meta-training.")] = 240,
) -> None:
    """Run the whole path: captures, archive, features, meta-training, and verdicts over HTTP."""
    from mmsign.pipelines.runtime.scratch import scratch_folder

    out.mkdir(parents=True, exist_ok=True)
    with scratch_folder() as scratch, progress_bars() as progress:
        model, served, rows = _run(scratch, out, signers, steps, progress)
    print(f"\nMeta-trained {model.version} from nothing, in {steps} steps on {signers} generated signers.")
    print(f"New signers, taken as they came, enrolled from five simulated radar captures and judged by {served}:")
    print_table(("signer", "template", *ASKED, "another person's", "the first, replayed"), rows)
    print("\nThe report has its error rates on other new signers, beside the installed model's and plain DTW's.")
    print(f"picture: {out / 'maps.png'}\nreport:  {out / 'report.html'}")


def _run(
    scratch: Path, out: Path, signers: int, steps: int, progress: "ProgressCallback"
) -> tuple["Model", str, list[list[str]]]:
    """The trained model, the version that the service's verdicts named, and a row of them for each new signer."""
    from mmsign.models.evaluation.trials import Protocol
    from mmsign.models.model import installed_model
    from mmsign.models.training.settings import Training
    from mmsign.operators.simulation.devices import short_chirps
    from mmsign.operators.simulation.scene import Scene
    from mmsign.operators.simulation.signers import generated_set
    from mmsign.pipelines import evaluate, features, ingest, samples, simulate, train
    from mmsign.pipelines.reports import html
    from mmsign.pipelines.runtime import cluster
    from mmsign.serving import client, ports, server
    from mmsign.serving.service import access, publications
    from mmsign.serving.store import store

    # Short chirps keep the files small, and the noise is lowered by what they no longer average away.
    recorder = simulate.Recorder(profile=short_chirps(64), scene=Scene(noise_db=-15, crowd=0))
    listening, tenant = server.Listening(port=ports.free_port()), access.local_caller("demo")
    state = store.Store(store.StoreConfig(scratch / "home"))
    recorded = simulate.motions(generated_set(signers, 12, 3, 1, TRAINING_SEED))
    simulate.simulate_files(recorded, scratch / "raw", recorder, progress)
    ingest.ingest(scratch / "raw", scratch / "archive", progress=progress)
    with cluster.ray_running("local", server.serve_environment(state.config)):
        features.build_features(scratch / "archive", scratch / "features", device="auto", progress=progress)
        training = Training(steps=steps, from_scratch=True)
        workers = min(cluster.cores(), 2)
        model = train.train(
            samples.Samples(scratch / "features"), training, scratch, workers=workers, progress=progress
        )
        simulate.simulate_features(
            simulate.motions(generated_set(min(signers // 2, MOST_REPORTED), 14, 8, 0, REPORT_SEED)),
            unseen := scratch / "generated signers",
            recorder,
            progress=lambda _, *counts: progress("unseen signers", *counts),
        )
        compared = {
            "just trained": model,
            "installed": installed_model("radar"),
            "DTW": installed_model("radar", "dtw"),
        }
        candidates = [evaluate.Candidate(*both) for both in compared.items()]
        html.write_report(evaluate.evaluate(samples.Samples(unseen), candidates, Protocol((1, 5), 2)), out)
        key = access.create_key(state, tenant, "admin")
        publications.publish(state, tenant, model)
        rows, versions, count = [], set(), min(signers // 3, MOST_AT_DESK)
        progress("serving", 0, count)
        with server.serving(listening, state.config, replicas=1), client.Client(listening.url, key) as service:
            for signer in range(count):
                row, version = _at_the_desk(service, recorder, signer, None if signer else out / "maps.png")
                rows.append(row)
                versions.add(version)
                progress("serving", signer + 1, count)
    return model, ", ".join(sorted(versions)), rows


def _at_the_desk(service: "Client", recorder: "Recorder", signer: int, picture: Path | None) -> tuple[list[str], str]:
    """Enrols one new signer. Gives their row of verdicts, and the model version that the first one named."""
    from mmsign.operators.features import derive
    from mmsign.operators.simulation.signers import Generated
    from mmsign.pipelines.reports.plots import plot_verdicts

    def signed(label: str, number: int, author: int = signer) -> tuple:
        signature = Generated(DESK_SEED, author, label, number)
        return derive(recorder.record(signature.labels(0), signature))

    references = [signed("genuine", number) for number in range(REFERENCES)]
    asked = {name: signed(*which) for name, which in ASKED.items()} | {
        "another person's": signed("genuine", 0, signer + 1)
    }
    enrolled = service.enrol(name := f"signer {signer + 1}", *(kept for kept, _ in references))
    verdicts = [service.verify(name, kept) for kept, _ in (*asked.values(), asked["genuine"])]
    words = [{"match": "accepted", "no_match": "rejected"}.get(one.reason, one.reason) for one in verdicts]
    if picture:
        first, _, *others = ((f"{title}: {word}", both[1]) for (title, both), word in zip(asked.items(), words))
        plot_verdicts(picture, [("a reference", references[0][1]), first, *others])
    return [name, *(one.grade for one in enrolled.quality or ()), *words], str(verdicts[0].model_version)

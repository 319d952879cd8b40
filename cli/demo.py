"""The whole job once, on generated signers."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mmsign.cli.display import print_table, progress_bars

if TYPE_CHECKING:
    from mmsign.pipelines.runtime.progress import ProgressCallback

app = typer.Typer()
SEED = 3
REFERENCES = 5
STEADY_SIGNER = 5


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="For the picture and the report.")] = Path("mmsign-demo"),
    signers: Annotated[int, typer.Option(min=6, help="Generated signers to train on.")] = 16,
    steps: Annotated[int, typer.Option(min=1, help="Of MAML.")] = 320,
) -> None:
    """Run the whole path: captures, archive, features, training, and verdicts over HTTP."""
    from mmsign.pipelines.runtime.scratch import scratch_folder

    out.mkdir(parents=True, exist_ok=True)
    with scratch_folder() as scratch, progress_bars() as progress:
        rows = _run(scratch, out, signers, steps, progress)
    print("\nA new signer, enrolled from five simulated radar captures and judged over HTTP:")
    print_table(("model", "signature", "verdict", "score", "threshold"), rows)
    print("\nThis signer was chosen for a steady hand. The report has the error rates of ten others.")
    print(f"MAML had only {steps} steps on {signers} signers here; the default model is the one to use.")
    print(f"picture: {out / 'maps.png'}\nreport:  {out / 'report.html'}")


def _run(scratch: Path, out: Path, signers: int, steps: int, progress: "ProgressCallback") -> list[tuple]:
    from mmsign.models.evaluation.trials import Protocol
    from mmsign.models.model import installed_model
    from mmsign.models.training.settings import Training
    from mmsign.operators.features import derive
    from mmsign.operators.simulation.devices import short_chirps
    from mmsign.operators.simulation.scene import Scene
    from mmsign.operators.simulation.signers import Generated, generated_set
    from mmsign.pipelines import evaluate, features, ingest, samples, simulate, train
    from mmsign.pipelines.reports import html, plots
    from mmsign.pipelines.runtime import cluster
    from mmsign.serving import client, server
    from mmsign.serving.service import access, tenants
    from mmsign.serving.store import store

    # Short chirps keep the files small, and the noise is lowered by what they no longer average away.
    recorder = simulate.Recorder(profile=short_chirps(64), scene=Scene(noise_db=-15, crowd=0))
    listening = server.Listening(port=server.free_port())
    state = store.Store(store.StoreConfig(scratch / "home"))
    simulate.simulate_files(
        simulate.motions(generated_set(signers, 10, 6, 2, SEED)), scratch / "raw", recorder, progress
    )
    ingest.ingest(scratch / "raw", scratch / "archive", progress=progress)
    with cluster.ray_running("local", server.serve_environment(state.config)):
        features.build_features(scratch / "archive", scratch / "features", device="auto", progress=progress)
        paper = train.train(samples.Samples(scratch / "features"), Training("maml", steps), scratch, progress=progress)
        unseen = simulate.motions(generated_set(10, 12, 10, 0, SEED + 1))
        simulate.simulate_features(
            unseen,
            scratch / "generated signers",
            recorder,
            progress=lambda _, *counts: progress("unseen signers", *counts),
        )
        models = {"default": installed_model("radar"), "DTW": installed_model("radar", "dtw"), "MAML": paper}
        tested = samples.Samples(scratch / "generated signers")
        html.write_report(evaluate.evaluate(tested, evaluate.candidates_of(dict(models)), Protocol((1, 5), 2)), out)

        def signed(label: str, number: int, signer: int = STEADY_SIGNER) -> tuple:
            signature = Generated(SEED + 2, signer, label, number)
            return derive(replace(recorder, seed=1).record(signature.labels(0), signature))

        asked = {"genuine": signed("genuine", 5), "genuine, again": signed("genuine", 6)}
        asked |= {"skilled forgery": signed("skilled", 0), "another person's": signed("genuine", 0, signer=1)}
        references = {
            label: [signed(label, n + 10 * (label == "skilled"))[0] for n in range(REFERENCES)]
            for label in ("genuine", "skilled")
        }
        keys = {name: access.create_key(state, access.local_caller(name), "admin") for name in ("MAML", "default")}
        tenants.publish(state, access.local_caller("MAML"), paper)
        rows = []
        progress("serving", 0, 1)
        with server.serving(listening, state.config):
            for tenant, key in keys.items():
                with client.Client(listening.url, key) as service:
                    service.enrol(
                        "new signer",
                        *references["genuine"],
                        forgeries=references["skilled"] if tenant == "MAML" else (),
                    )
                    for name, (signature, _) in [*asked.items(), ("the first, replayed", asked["genuine"])]:
                        verdict = service.verify("new signer", signature)
                        word = "accepted" if verdict.accepted else f"rejected ({verdict.reason})"
                        rows.append((tenant, name, word, f"{verdict.score:.2f}", f"{verdict.threshold:.2f}"))
        progress("serving", 1, 1)
    shown = [
        (f"{name}: {word.partition(' ')[0]}", asked[name][1])
        for model, name, word, *_ in rows
        if model == "default" and name in asked
    ]
    plots.plot_verdicts(out / "maps.png", [("a reference", signed("genuine", 0)[1]), shown[0], *shown[2:]])
    return rows

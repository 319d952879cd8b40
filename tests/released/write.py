"""Writes one of everything that a release stores, from generated signers, into a zip for the upgrade tests.

Run it with the release installed: python write.py VERSION.zip. Its keys open nothing but its own store.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from mmsign.formats import Labels, write_capture, write_pen
from mmsign.formats.signature import signature_bytes
from mmsign.formats.stores.dataset import write_manifest
from mmsign.operators import derive
from mmsign.operators.simulation.devices import short_chirps
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.operators.simulation.signers import Generated
from mmsign.operators.simulation.tablet import Tablet

RADAR = replace(short_chirps(64), rx_mask=3)
STEPS = {"aligned": 16, "dtw": 0, "maml": 400, "meta": 16, "triplet": 200}


def mmsign(line, status=0):
    command = [sys.executable, "-c", "from mmsign.cli.main import main; main()", *line.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result.stdout


def write_signatures():
    """Signer A's genuine signatures g0 to g8, forgeries f0 to f3 and B's s0 to s3; as pen files, and some by radar."""
    made = {f"g{n}": Generated(11, 0, "genuine", n) for n in range(9)}
    made |= {f"f{n}": Generated(11, 0, "skilled", n) for n in range(4)}
    made |= {f"s{n}": Generated(11, 1, "genuine", n) for n in range(4)}
    Path("signatures").mkdir()
    listed = []
    for seed, (name, signature) in enumerate(made.items()):
        trace = signature.trace(Tablet(inertial=False))
        write_pen(Path(f"signatures/{name}.csv"), trace)
        listed.append(Labels(f"{name}.csv", "AB"[signature.signer], signature.label, tenant="bank", date="2026-01-01"))
        if name in ("g0", "g1", "g2", "g6", "s0"):
            capture = simulate(trace, RADAR, Scene(noise_db=-15, crowd=0), seed).capture
            Path(f"signatures/{name}-radar.mmsig").write_bytes(signature_bytes(derive(capture)[0]))
            if name == "g0":
                write_capture(Path("signatures/g0.bin"), capture)
                listed.append(replace(listed[-1], name="g0.bin", simulated=True))
    Path("signatures/g6-pen.mmsig").write_bytes(signature_bytes(made["g6"].trace(Tablet(inertial=False))))
    write_manifest(Path("signatures"), listed)


def write_models(scratch):
    mmsign(f"simulate generated {scratch}/training --features --sensor pen --signers 40 --imitative 0")
    references = "|".join(f"signatures/g{n}.csv" for n in range(5))
    asked = ["g5", "g6", "g7", "g8", *(f"{kind}{n}" for kind in "fs" for n in range(4))]
    Path("trials.csv").write_text(
        "references,questioned\n" + "".join(f"{references},signatures/{a}.csv\n" for a in asked)
    )
    for method, steps in STEPS.items():
        mmsign(f"train {scratch}/training {scratch}/{method}.safetensors --method {method} --steps {steps}")
        shutil.copy(f"{scratch}/{method}.safetensors", ".")
        mmsign(f"score trials.csv --model {method}.safetensors --out {method}-scores.csv")


def write_store():
    keys = {role: mmsign(f"keys create bank --role {role}").strip() for role in ("admin", "station")}
    keys["revoked"] = mmsign("keys create bank").strip()
    mmsign("enroll A --tenant bank " + " ".join(f"signatures/g{n}.csv" for n in range(5)))
    mmsign("enroll A --tenant bank " + " ".join(f"signatures/g{n}-radar.mmsig" for n in range(3)))
    mmsign("enroll B --tenant bank signatures/s0.csv signatures/s1.csv")
    mmsign("store rotate-key")
    for line in ("models publish dtw.safetensors", "models publish aligned.safetensors", "verify A signatures/g5.csv"):
        mmsign(f"{line} --tenant bank")
    mmsign("tenant bank --threshold-shift 0.25")
    mmsign("store backup backup.db")
    mmsign("signers delete B --tenant bank")
    mmsign(f"keys revoke bank {keys['revoked']}")
    mmsign("store audit trail.csv --tenant bank")
    Path("api-keys.json").write_text(json.dumps(keys))


def write_evidence():
    """In a tenant of its own: a verdict that was reviewed, and whose signature is kept."""
    mmsign("enroll C --tenant notary " + " ".join(f"signatures/g{n}.csv" for n in range(5)))
    mmsign("tenant notary --keep-days 36500 --threshold-shift 15 --review-band 20")
    mmsign("verify C signatures/g6.csv --tenant notary --transaction T-1", status=2)
    (verdict,) = json.loads(mmsign("verdicts queue --tenant notary --json"))
    mmsign(f"verdicts label {verdict['id']} genuine --tenant notary")


def write_erased_archive():
    mmsign("ingest signatures/manifest.csv erased")
    mmsign("erase B --tenant bank --archive erased")


if __name__ == "__main__":
    out = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch:
        os.chdir(folder)
        os.environ["MMSIGN_HOME"] = "home"
        write_signatures()
        mmsign("ingest signatures archive")
        mmsign("features archive features")
        write_models(scratch)
        write_store()
        write_evidence()
        write_erased_archive()
        shutil.make_archive(str(out.with_suffix("")), "zip")

"""Tries a pen model as a real desk would: on harmlessly changed signatures, and on cheaply improved forgeries."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any
from zlib import crc32

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.pen.trace import PenTrace
from mmsign.models.evaluation.spreading import Runner
from mmsign.models.evaluation.trials import GENUINE, SKILLED, Signer
from mmsign.models.model import Model
from mmsign.operators.features import derive
from mmsign.operators.simulation import desk
from mmsign.operators.simulation.distributions import Random
from mmsign.pipelines.samples import Samples

REFERENCES = 5
MOST_SIGNERS, MOST_EACH = 40, 20
"""Enough for a rate, and the time then does not grow with the data set."""
COARSE = "30 Hz"
Change = Callable[[PenTrace], PenTrace]


def desk_rows(
    model: Model, samples: Samples, signers: Sequence[Signer], run: Runner, stage: str
) -> list[dict[str, Any]]:
    """One for each case, with the first five references, or fewer where signers have too few."""
    count = min(REFERENCES, max(len(signer.samples[GENUINE]) for signer in signers) - 1)
    signers = [signer for signer in signers if 0 < count < len(signer.samples[GENUINE])][:MOST_SIGNERS]
    kept, jobs = samples.signatures([signer.name for signer in signers]), []
    for signer in signers:
        genuine, forged = ([kept[one.labels] for one in signer.samples[kind]] for kind in (GENUINE, SKILLED))
        jobs.append((signer.name, genuine[:count], {GENUINE: genuine[count:][:MOST_EACH], SKILLED: forged[:MOST_EACH]}))
    outcomes: dict[str, Counter[tuple[int, bool | None]]] = defaultdict(Counter)
    for case, kind, accepted in chain.from_iterable(run(partial(_signers_outcomes, model), jobs, stage)):
        outcomes[case][kind, accepted] += 1
    return [{"case": case, "references": count, **_rates(found)} for case, found in outcomes.items()]


def _signers_outcomes(
    model: Model, job: tuple[str, list[PenTrace], Mapping[int, list[PenTrace]]]
) -> list[tuple[str, int, bool | None]]:
    name, references, asked = job
    return list(_outcomes(model, references, asked, np.random.default_rng(crc32(name.encode()))))


def _outcomes(
    model: Model, references: list[PenTrace], asked: Mapping[int, list[PenTrace]], random: Random
) -> Iterator[tuple[str, int, bool | None]]:
    """None is "sign again"."""

    def prepared(trace: PenTrace, change: Change = lambda trace: trace) -> Any:
        try:
            return model.prepare(derive(change(trace), recipe=model.recipe)[1])
        except InputError:
            return None

    harmless: dict[str, Change] = {"unchanged": lambda trace: trace}
    harmless |= {name: partial(change, random=random) for name, change in desk.HARMLESS.items()}
    sped_up = partial(desk.lasting, seconds=float(np.mean([np.ptp(trace.t) for trace in references])))
    cheap: dict[str, Change] = {
        "sped up to the references' duration": sped_up,
        "sped up, without pressure": lambda trace: sped_up(desk.without_pressure(trace)),
        f"sped up, without pressure, at {COARSE}": lambda trace: harmless[COARSE](
            sped_up(desk.without_pressure(trace))
        ),
    }
    usual = model.enrol([prepared(trace) for trace in references])
    coarse = [one for trace in references if (one := prepared(trace, harmless[COARSE])) is not None]
    cases = [(name, usual, change) for name, change in harmless.items()]
    cases += [(f"{COARSE}, the references too", model.enrol(coarse), harmless[COARSE])] if coarse else []
    for case, template, change in [*cases, *((name, usual, change) for name, change in cheap.items())]:
        for kind in (SKILLED,) if case in cheap else (GENUINE, SKILLED):
            usable = [one for trace in asked[kind] if (one := prepared(trace, change)) is not None]
            for decision in model.decide_each(template, usable):
                yield case, kind, None if decision.is_too_coarse else decision.accepted
            yield from [(case, kind, None)] * (len(asked[kind]) - len(usable))


def _rates(outcomes: Counter[tuple[int, bool | None]]) -> dict[str, float | None]:
    def share(kind: int, outcome: bool | None) -> float | None:
        tried = sum(count for (own, _), count in outcomes.items() if own == kind)
        return outcomes[kind, outcome] / tried if tried else None

    return {
        "false_rejects": share(GENUINE, False),
        "sign_again": share(GENUINE, None),
        "false_accepts": share(SKILLED, True),
    }

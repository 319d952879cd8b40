"""The default verifier's network, which reads the gaps along each alignment in time patches, with attention.

It is written once for NumPy arrays, which verify, and for torch tensors, which train. `xp` is either module.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from mmsign.operators.matching.gaps import BINS, GAPS
from mmsign.operators.matching.kinematics import OVERALL

Array = Any
Weights = Mapping[str, Array]
PATCH_BINS = 3
TOKENS, PATCH_VALUES = BINS // PATCH_BINS, PATCH_BINS * len(GAPS)
VIEWS = 4
"""Of each gap: itself, its mean and spread among the references, and how surprising it is against those."""
LEAST_GAP_SPREAD = 0.15
USUAL_SPREADS = np.array([0.05, 0.03, 0.02, 0.03, 0.01], np.float32)
"""Of each OVERALL measure, between one signer's signatures."""
LARGEST_CHANGES = (-6, 20)
"""In such spreads. A change far beyond any seen in training must not buy acceptance."""
USUAL_OVERALL = np.array([0.9, -1.4, -1, 3.3, -0.1], np.float32)
CONTEXT = 3 * len(OVERALL) + 3
INNER_STEPS = 3
FEWEST_LEFT_OUT = 3
"""With fewer references, one against the rest looks unlike anything that is judged against them all."""
ABSENT = 1e3
"""Puts a reference that does not count out of reach of a least or a most."""


class Evidence(NamedTuple):
    """Some questioned signatures against one signer's references. Pressure's gaps are zero where it is missing."""

    gaps: Array
    """[questioned, reference, BINS, GAPS]."""
    among: Array
    """[reference, other reference, BINS, GAPS]."""
    counted: Array
    """[questioned or one for all, reference]: one, or zero for a reference that is itself in question."""
    seen: Array
    """[questioned or one for all, GAPS]: one, or zero for a gap that cannot be measured."""
    questioned_overall: Array
    """[questioned, OVERALL]."""
    reference_overall: Array
    """[reference, OVERALL]."""


def summarised(xp: ModuleType, weights: Weights, evidence: Evidence) -> Array:
    """[questioned, hidden + 1]: what the last layer weighs. The last column is one, for its bias."""
    # NumPy is slow along short axes, so `seen` is spelt out for every bin, and sums are products with ones.
    bins = _ones(xp, (BINS,), evidence.gaps)
    counted, seen = evidence.counted, evidence.seen[:, None, None] * bins[:, None]
    gaps, (usual, spread) = evidence.gaps * seen, _among_references(xp, evidence)
    usual, spread = usual * seen, spread * seen
    views = (gaps, usual, spread, xp.log1p(xp.abs(gaps - usual) / (spread + LEAST_GAP_SPREAD)))
    patches = (view.reshape(*view.shape[:2], TOKENS, PATCH_VALUES) for view in views)
    by_gaps, by_usual, by_spread, by_surprise = map(_through, patches, weights["patch"])
    context = _context(xp, evidence)
    shared = by_usual + by_spread + weights["time"]  # Often one for all the questioned signatures.
    tokens = by_gaps + by_surprise + shared + (context @ weights["context"])[:, None, None]
    tokens = _attended(xp, weights, _relu(tokens))
    attention = _softmax(xp, _through(tokens, weights["pool"]).swapaxes(2, 3))
    means = xp.broadcast_to(bins @ usual / BINS, (*gaps.shape[:2], len(GAPS)))
    each = xp.concatenate([(attention @ tokens)[:, :, 0], bins @ gaps / BINS, means], 2)
    shares, absent = (counted / counted.sum(1)[:, None])[..., None], ABSENT * (1 - counted[..., None])
    pooled = xp.concatenate([(each * shares).sum(1), xp.amin(each + absent, 1), xp.amax(each - absent, 1), context], 1)
    hidden = _relu(pooled @ weights["hidden"] + weights["hidden_bias"])
    return xp.concatenate([hidden, xp.ones_like(hidden[:, :1])], 1)


def adapted_head(xp: ModuleType, weights: Weights, evidence: Evidence, forged: Array) -> Array:
    """MAML's inner loop, on the last layer alone, with a learned rate for each weight.

    The support set is the `forged` summaries and the evidence's references, and both classes weigh alike.
    """
    genuine = summarised(xp, weights, each_left_out(xp, evidence)) if len(evidence.among) >= FEWEST_LEFT_OUT else ()
    head = weights["head"]
    for _ in range(INNER_STEPS):
        slope = sum(
            -sign * (0.5 - 0.5 * xp.tanh(sign * (summaries @ head) / 2)) @ summaries / len(summaries)
            for sign, summaries in ((1, genuine), (-1, forged))
            if len(summaries)
        )
        head = head - xp.exp(weights["log_rates"]) * slope
    return head


def each_left_out(xp: ModuleType, evidence: Evidence) -> Evidence:
    """Each reference as a questioned signature against the others. A signer's are the support set's genuine ones."""
    among, overall = evidence.among, evidence.reference_overall
    seen = xp.broadcast_to(xp.amax(evidence.seen, 0), (len(among), len(GAPS)))
    return Evidence(among.swapaxes(0, 1), among, _not_itself(xp, among), seen, overall, overall)


def _among_references(xp: ModuleType, evidence: Evidence) -> tuple[Array, Array]:
    """The mean and spread of the other references' gaps to each one, which say where this signer is steady."""
    among = evidence.among
    others = evidence.counted[None] * _not_itself(xp, among)[:, None]  # [reference, questioned, other]
    others, flat = others / others.sum(2)[..., None].clip(min=1), among.reshape(*among.shape[:2], -1)
    mean, square = others @ flat, others @ (flat * flat)
    spread = xp.sqrt((square - mean * mean).clip(min=0) + 1e-4)
    usual, spread = (part.swapaxes(0, 1).reshape(-1, *among.shape[1:]) for part in (mean, spread))
    return usual, spread


def _context(xp: ModuleType, evidence: Evidence) -> Array:
    """[questioned, CONTEXT]: how the whole differs, how much there is to forge, and how much evidence there is."""
    counted, own, asked = evidence.counted, evidence.reference_overall, evidence.questioned_overall
    least, usual = (xp.asarray(values, device=own.device) for values in (USUAL_SPREADS, USUAL_OVERALL))
    count, ones = counted.sum(1)[:, None], xp.ones_like(asked[:, :1])
    mean = counted @ own / count
    spread = xp.sqrt((counted @ own**2 / count - mean**2).clip(min=0) + least**2)
    change = ((asked - mean) / least).clip(*LARGEST_CHANGES) / 5
    surprise = xp.log1p(xp.abs(asked - mean) / spread)
    amount = [ones / count, ones * (count == 1), ones * xp.amin(evidence.seen, 1)[:, None]]
    return xp.concatenate([change, surprise, ones * (mean - usual).clip(-1.5, 1.5), *amount], 1)


def _attended(xp: ModuleType, weights: Weights, tokens: Array) -> Array:
    """One transformer layer over [..., time, width]."""
    # With one head, the query's and the key's matrices are one product, and so are the value's and the output's.
    affinity = _through(tokens, weights["query"]) @ tokens.swapaxes(-1, -2) * tokens.shape[-1] ** -0.5
    tokens = tokens + _softmax(xp, affinity) @ _through(tokens, weights["value"])
    return tokens + _through(_relu(_through(tokens, weights["up"]) + weights["up_bias"]), weights["down"])


def _through(values: Array, matrix: Array) -> Array:
    """As one product, where NumPy would make one for each alignment."""
    return (values.reshape(-1, len(matrix)) @ matrix).reshape(*values.shape[:-1], -1)


def _not_itself(xp: ModuleType, among: Array) -> Array:
    return 1 - xp.eye(len(among), dtype=among.dtype, device=among.device)


def _softmax(xp: ModuleType, values: Array) -> Array:
    """Along the last axis."""
    raised = xp.exp(values.clip(-30, 30))
    return raised / _through(raised, _ones(xp, (values.shape[-1], 1), values))


def _ones(xp: ModuleType, shape: tuple[int, ...], like: Array) -> Array:
    return xp.ones(shape, dtype=like.dtype, device=like.device)


def _relu(values: Array) -> Array:
    return values.clip(min=0)

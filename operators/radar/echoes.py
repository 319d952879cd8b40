"""A capture's echoes, one for each channel and range bin, and their mixing into a few modes."""

import numpy as np
from numba import prange

from mmsign.operators.device import array_module
from mmsign.operators.portable import Array, portable, power_of
from mmsign.operators.radar.batch import Batch

MOTION_STRIDE = 8
"""Every so many steps are enough for telling how much a frame moves."""
MODES = 12
"""About as many as a hand has scatterers."""
LEAST_MODE_POWER, NOISE_MARGIN = 2e-3, 8
"""A mode is damped if it has less than this share of the strongest's power, or this multiple of the noise's."""


def echoes_and_static(samples: Array, widths: Array, batch: Batch, averaged: int) -> tuple[Array, Array]:
    """[capture, echo, frame, step], and the static part of each as [capture, echo].

    A step is the sum of `averaged` loops. An echo is `channel * width + bin`. Echoes and frames past a capture's own
    are zero.

    A static echo is the mean over the frames in which the hand moves most, where the hand's own averages out.
    Each frame's own mean would take any motion under 2 cm/s with it, which is a third of a signature.
    """
    xp, (_, channels, bins, loops) = batch.xp, samples.shape
    shape = (len(batch.frames), channels * bins, max(batch.frames))
    echoes, static = xp.empty((*shape, loops // averaged), np.complex64), xp.empty(shape[:2], np.complex64)
    means, motions = xp.empty(shape, np.complex64), xp.empty(shape, np.float64)
    _gather(samples, batch.edges, widths, averaged, echoes, means, motions)
    _weigh_means(means, motions.sum(axis=1), batch.edges, static)
    return echoes, static


@portable
def _gather(
    samples: Array, edges: Array, widths: Array, averaged: int, echoes: Array, means: Array, motions: Array
) -> None:
    captures, count, frames, steps = echoes.shape
    for capture in prange(captures):
        for echo in prange(count):
            channel, k = echo // widths[capture], echo % widths[capture]
            for frame in prange(frames):
                source, total, motion = edges[capture] + frame, 0j, 0.0
                if source < edges[capture + 1] and channel < samples.shape[1]:
                    for step in range(steps):
                        value = samples[source, channel, k, step * averaged]
                        for loop in range(step * averaged + 1, (step + 1) * averaged):
                            value += samples[source, channel, k, loop]
                        echoes[capture, echo, frame, step] = value
                        total += value
                else:
                    for step in range(steps):
                        echoes[capture, echo, frame, step] = 0j
                mean = total * (1 / steps)
                for step in range(0, steps, MOTION_STRIDE):
                    motion += power_of(echoes[capture, echo, frame, step] - mean)
                means[capture, echo, frame], motions[capture, echo, frame] = mean, motion


@portable
def _weigh_means(means: Array, motions: Array, edges: Array, static: Array) -> None:
    captures, count = static.shape
    for capture in prange(captures):
        for echo in prange(count):
            total, weights = 0j, 0.0
            for frame in range(edges[capture + 1] - edges[capture]):
                weight = motions[capture, frame] * motions[capture, frame] + 1e-30
                total, weights = total + means[capture, echo, frame] * weight, weights + weight
            static[capture, echo] = total * (1 / weights)


def mode_mixing(changes: Array, counts: Array) -> Array:
    """[capture, mode, echo], from how [capture, echo, time] changes. Each capture has `counts` echoes of its own.

    The modes are uncorrelated and of equal power, so that no strong scatterer dominates.
    """
    xp, (captures, padded, _) = array_module(changes), changes.shape
    products = (changes @ changes.conj().swapaxes(1, 2)).astype(np.complex128)
    if xp is np:
        powers, shapes = np.linalg.eigh(products)
    else:
        from mmsign.operators.cuda.eigen import padded_eigh

        powers, shapes = padded_eigh(products, counts)
    mixing = xp.empty((captures, min(MODES, padded), padded), np.complex64)
    _whiten(powers, shapes, counts, mixing)
    return mixing


@portable
def _whiten(powers: Array, shapes: Array, counts: Array, mixing: Array) -> None:
    captures, modes, padded = mixing.shape
    for capture in prange(captures):
        strongest = powers[capture, padded - 1] + 1e-30
        # Most modes hold only noise, so the median shows how deep it is safe to go.
        median = powers[capture, padded - counts[capture] + (counts[capture] - 1) // 2]
        floor = max(LEAST_MODE_POWER, NOISE_MARGIN * median / strongest)
        for mode in prange(modes):
            rank = padded - modes + mode
            power = max(powers[capture, rank] / strongest, 0.0)
            for echo in prange(padded):
                mixing[capture, mode, echo] = shapes[capture, echo, rank].conjugate() * (
                    np.sqrt(power) / (power + floor)
                )

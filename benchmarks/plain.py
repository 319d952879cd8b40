"""The radar paper's steps as anyone would first write them, for NumPy or CuPy and the two-lane layout."""

SUB_SIGNALS, WINDOW = 4, 1


def plain_map(words, profile, xp):
    pairs = words.reshape(-1, 2, 2).astype(xp.float32)
    cube = (pairs[:, 0] + 1j * pairs[:, 1]).reshape(-1, profile.loops, profile.channels, profile.samples)
    cube = (cube - cube.mean(axis=1, keepdims=True)) * xp.hanning(profile.samples).astype(xp.float32)
    peaks = []
    for offset in range(SUB_SIGNALS):
        size = xp.abs(xp.fft.fft(cube[..., offset::SUB_SIGNALS])).sum(axis=2)
        inner = size[..., 1:-1]
        is_peak = (inner >= size[..., :-2]) & (inner > size[..., 2:]) & (inner > 0.2 * size.max(axis=-1, keepdims=True))
        peaks.append(is_peak.argmax(axis=-1) + 1)
    votes, bins = xp.median(xp.stack(peaks), axis=0), xp.arange(profile.samples)
    inside = (bins >= votes.min(axis=1)[:, None] - WINDOW) & (bins <= votes.max(axis=1)[:, None] + WINDOW)
    range_doppler = xp.abs(xp.fft.fft(xp.fft.fft(cube), axis=1)).mean(axis=2)
    return (range_doppler * (inside * bins).astype(xp.float32)[:, None]).sum(axis=2) / profile.samples

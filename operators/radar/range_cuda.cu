// The range stage's kernels. Each thread works alone.
// The constants in capitals are defined by range_cuda.py for one chirp shape.

#define THREAD(count) const long long id = blockIdx.x * (long long)blockDim.x + threadIdx.x; if (id >= (count)) return

__device__ inline float norm2(float2 z) { return z.x * z.x + z.y * z.y; }
__device__ inline float2 plus(float2 a, float2 b) { return make_float2(a.x + b.x, a.y + b.y); }
__device__ inline float2 minus(float2 a, float2 b) { return make_float2(a.x - b.x, a.y - b.y); }
__device__ inline float2 plus_product(float2 sum, float2 a, float2 b) {
    return make_float2(sum.x + a.x * b.x - a.y * b.y, sum.y + a.x * b.y + a.y * b.x);
}
__device__ inline float field(short word) { return (short)((unsigned short)word << (16 - BITS)) >> (16 - BITS); }

__device__ inline bool zeros(const short* words, int count) {
    for (int i = 0; i < count; i++) if (words[i]) return false;
    return true;
}

// One thread for each aligned run of words in a frame.
extern "C" __global__ void mark_lost(long long count, const short* words, short* votes) {
    THREAD(count);
    const int size = LOOPS * LOOP_WORDS, runs = size / ZERO_FILL_WORDS;
    const short* frame = words + id / runs * size;
    int first = id % runs * ZERO_FILL_WORDS, last = first + ZERO_FILL_WORDS - 1;
    if (!zeros(frame + first, ZERO_FILL_WORDS)) return;
    if (first >= EDGE_WORDS && zeros(frame + first - EDGE_WORDS, EDGE_WORDS)) first = max(first - ZERO_FILL_WORDS, 0);
    if (last + EDGE_WORDS < size && zeros(frame + last + 1, EDGE_WORDS))
        last = min(last + ZERO_FILL_WORDS, size - 1);
    for (int loop = first / LOOP_WORDS; loop <= last / LOOP_WORDS; loop++) votes[id / runs * LOOPS + loop] = LOST;
}

// One thread for each sub-signal of each chirp: decodes and windows it, and sums its near bins in registers. So few
// bins are wanted that this takes less than writing the samples out for an FFT. The spectra add up to the full band's.
extern "C" __global__ void transform(long long count, const short* __restrict__ words, const int* __restrict__ offsets,
                                     const float* __restrict__ weights, const float2* __restrict__ twiddles,
                                     float2* subs, bool* clipped) {
    THREAD(count);
    const long long row = id / SUBS, loop = row / CHANNELS;
    const int sub = id % SUBS, channel = row % CHANNELS;
    const short* source = words + loop * LOOP_WORDS;
    float2 sums[BINS] = {};
    float peak = 0;
    for (int first = 0; first < FFT_SIZE; first += SUBS) {
        const int n = first + sub;
        const float i = field(source[offsets[channel * FFT_SIZE + n]]);
        const float q = field(source[offsets[(CHANNELS + channel) * FFT_SIZE + n]]);
        const float2 sample = make_float2(i * weights[n], q * weights[FFT_SIZE + n]);
        peak = fmaxf(peak, fmaxf(fabsf(i), fabsf(q)));
        // All threads read the same twiddle, which is that of the first sub-signal.
        #pragma unroll
        for (int k = 0; k < BINS; k++) sums[k] = plus_product(sums[k], sample, twiddles[first * BINS + k]);
    }
    if (peak >= CLIPPED_FROM) clipped[loop] = true;
    #pragma unroll
    for (int k = 0; k < BINS; k++)
        subs[(row * BINS + k) * SUBS + sub] = plus_product(make_float2(0, 0), sums[k], twiddles[sub * BINS + k]);
}

// One thread for each sub-signal's bin in a frame: its static echo (Algorithm 1).
extern "C" __global__ void find_static(long long count, const float2* __restrict__ subs,
                                       const short* __restrict__ votes, float2* statics) {
    THREAD(count);
    const int width = CHANNELS * BINS * SUBS;
    const long long first = id / width * LOOPS;
    float re = 0, im = 0, intact = 0;
    #pragma unroll 16
    for (int loop = 0; loop < LOOPS; loop++) {
        const float kept = votes[first + loop] != LOST;
        const float2 z = subs[(first + loop) * width + id % width];
        re += kept * z.x, im += kept * z.y, intact += kept;
    }
    statics[id] = make_float2(re / fmaxf(intact, 1), im / fmaxf(intact, 1));
}

// One thread for each bin of each loop. It writes the sub-signals' powers, each held to what the full band shows,
// then the full band's, then the product with the next loop, then the static power; and the full band's spectrum.
extern "C" __global__ void measure(long long count, const float2* subs, const float2* statics, const short* votes,
                                   float* measures, float2* near) {
    THREAD(count);
    const long long loop = id / BINS, frame = loop / LOOPS;
    const int k = id % BINS;
    const bool intact = votes[loop] != LOST, paired = intact && loop % LOOPS + 1 < LOOPS && votes[loop + 1] != LOST;
    float sums[SUBS + 4] = {};
    for (int channel = 0; channel < CHANNELS; channel++) {
        const float2* here = subs + ((loop * CHANNELS + channel) * BINS + k) * SUBS;
        const float2* still = statics + ((frame * CHANNELS + channel) * BINS + k) * SUBS;
        float2 full = make_float2(0, 0), now = full, next = full, echo = full;
        for (int sub = 0; sub < SUBS; sub++) full = plus(full, here[sub]);
        near[((frame * CHANNELS + channel) * BINS + k) * LOOPS + loop % LOOPS] = full;
        if (!intact) continue;
        for (int sub = 0; sub < SUBS; sub++) {
            const float2 change = minus(here[sub], still[sub]);
            sums[sub] += norm2(change);
            now = plus(now, change), echo = plus(echo, still[sub]);
            if (paired) next = plus(next, minus(here[CHANNELS * BINS * SUBS + sub], still[sub]));
        }
        sums[SUBS] += norm2(now);
        sums[SUBS + 1] += next.x * now.x + next.y * now.y;
        sums[SUBS + 2] += next.y * now.x - next.x * now.y;
        sums[SUBS + 3] += norm2(echo);
    }
    for (int i = 0; i < SUBS + 4; i++)
        measures[id * (SUBS + 4) + i] = i < SUBS ? fminf(sums[i] * SUBS * SUBS, sums[SUBS]) : sums[i];
}

// One thread for each bin of a frame: whether something moves there.
extern "C" __global__ void find_movers(long long count, const float* __restrict__ measures, bool* live, float* turns) {
    THREAD(count);
    float sums[4] = {};
    #pragma unroll 16
    for (int loop = 0; loop < LOOPS; loop++)
        for (int i = 0; i < 4; i++)
            sums[i] += measures[((id / BINS * LOOPS + loop) * BINS + id % BINS) * (SUBS + 4) + SUBS + i];
    const float carried = hypotf(sums[1], sums[2]);
    live[id] = carried > LEAST_COHERENCE * sums[0] && carried > MOVING_OVER_STATIC * sums[3];
    turns[id] = atan2f(sums[2], sums[1]);
}

// One thread for each loop: the majority of the sub-signals' first peaks.
extern "C" __global__ void vote(long long count, const float* measures, const bool* live, short* votes) {
    THREAD(count);
    if (votes[id] == LOST) return;
    const int step = SUBS + 4;
    const float* powers = measures + id * BINS * step;
    float least = 0;
    for (int k = 0; k < BINS; k++) least = fmaxf(least, powers[k * step + SUBS] * PEAK_OVER_STRONGEST);
    int firsts[SUBS], winner = NO_PEAK, most = 0;
    for (int sub = 0; sub < SUBS; sub++) {
        firsts[sub] = NO_PEAK;
        for (int k = BINS - 2; k >= FIRST_PEAK_BIN; k--) {
            const float* here = powers + k * step + sub;
            if (live[id / LOOPS * BINS + k] && *here > least && *here >= here[-step] && *here > here[step])
                firsts[sub] = k;
        }
    }
    for (int sub = 0; sub < SUBS; sub++) {
        int agreeing = 0;
        for (int other = 0; other < SUBS; other++) agreeing += firsts[other] == firsts[sub];
        if (firsts[sub] != NO_PEAK && (agreeing > most || (agreeing == most && firsts[sub] < winner)))
            winner = firsts[sub], most = agreeing;
    }
    votes[id] = 2 * most >= SUBS ? winner : NO_PEAK;
}

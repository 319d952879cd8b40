// The kernels around cuFFT. Each thread works alone, so the tests can also run them as plain loops on a CPU.
// The constants in capitals are defined by range_cuda.py for one chirp shape.

#define THREAD(count) const long long id = blockIdx.x * (long long)blockDim.x + threadIdx.x; if (id >= (count)) return
#define SUB_LENGTH (FFT_SIZE / SUBS)

__device__ inline float norm2(float2 z) { return z.x * z.x + z.y * z.y; }
__device__ inline float2 plus(float2 a, float2 b) { return make_float2(a.x + b.x, a.y + b.y); }
__device__ inline float2 minus(float2 a, float2 b) { return make_float2(a.x - b.x, a.y - b.y); }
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
    if (first >= 8 && zeros(frame + first - 8, 8)) first = max(first - ZERO_FILL_WORDS, 0);
    if (last + 9 <= size && zeros(frame + last + 1, 8)) last = min(last + ZERO_FILL_WORDS, size - 1);
    for (int loop = first / LOOP_WORDS; loop <= last / LOOP_WORDS; loop++) votes[id / runs * LOOPS + loop] = LOST;
}

// One thread for each SUBS neighbouring samples: decodes and windows them, and deals one to each sub-signal.
extern "C" __global__ void deal(long long count, const short* words, const int* offsets, const float* weights,
                                float2* signals, bool* clipped) {
    THREAD(count);
    const long long row = id / SUB_LENGTH, loop = row / CHANNELS;
    const int point = id % SUB_LENGTH, channel = row % CHANNELS;
    const short* source = words + loop * LOOP_WORDS;
    for (int sub = 0; sub < SUBS; sub++) {
        const int n = point * SUBS + sub;
        const float i = field(source[offsets[channel * FFT_SIZE + n]]);
        const float q = field(source[offsets[(CHANNELS + channel) * FFT_SIZE + n]]);
        if (fmaxf(i * i, q * q) >= CLIPPED_SQUARED) clipped[loop] = true;
        signals[(row * SUBS + sub) * SUB_LENGTH + point] = make_float2(i * weights[n], q * weights[FFT_SIZE + n]);
    }
}

// One thread for each near bin of each chirp: phases the sub-signals' spectra so that they add up to the full band's.
extern "C" __global__ void prune(long long count, const float2* spectra, const float2* twiddles, float2* subs,
                                 float2* near) {
    THREAD(count);
    const long long row = id / BINS, frame = row / (CHANNELS * LOOPS);
    const int k = id % BINS, channel = row % CHANNELS, loop = row / CHANNELS % LOOPS;
    float2 full = make_float2(0, 0);
    for (int sub = 0; sub < SUBS; sub++) {
        const float2 z = spectra[(row * SUBS + sub) * SUB_LENGTH + k % SUB_LENGTH], w = twiddles[k * SUBS + sub];
        const float2 phased = make_float2(z.x * w.x - z.y * w.y, z.x * w.y + z.y * w.x);
        subs[id * SUBS + sub] = phased;
        full = plus(full, phased);
    }
    near[((frame * CHANNELS + channel) * BINS + k) * LOOPS + loop] = full;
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
// then the full band's, then the product with the next loop, then the static power.
extern "C" __global__ void measure(long long count, const float2* subs, const float2* statics, const short* votes,
                                   float* measures) {
    THREAD(count);
    const long long loop = id / BINS, frame = loop / LOOPS;
    const int k = id % BINS;
    const bool intact = votes[loop] != LOST, paired = intact && loop % LOOPS + 1 < LOOPS && votes[loop + 1] != LOST;
    float sums[SUBS + 4] = {};
    for (int channel = 0; intact && channel < CHANNELS; channel++) {
        const float2* here = subs + ((loop * CHANNELS + channel) * BINS + k) * SUBS;
        const float2* still = statics + ((frame * CHANNELS + channel) * BINS + k) * SUBS;
        float2 now = make_float2(0, 0), next = now, echo = now;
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

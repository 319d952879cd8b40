// One block for each positive semi-definite matrix: one-sided Jacobi turns pairs of its rows until all are orthogonal.
// Each row is then the conjugate of an eigenvector, times its eigenvalue.

#define MOST_SWEEPS 30
#define LEAST_LIKENESS 1e-20  // The squared correlation under which two rows count as orthogonal.

using namespace python;

__device__ inline Complex inner(const double2* a, const double2* b, int size) {
    Complex sum = {0, 0};
    for (int i = 0; i < size; i++) sum = sum + conjugate(widened(a[i])) * widened(b[i]);
    return sum;
}

// Whether the rows had to be turned.
__device__ inline bool make_orthogonal(double2* a, double2* b, int size) {
    const double a_power = inner(a, a, size).real, b_power = inner(b, b, size).real;
    const Complex shared = inner(a, b, size);
    const double overlap = hypot(shared.real, shared.imag);
    if (overlap * overlap <= LEAST_LIKENESS * a_power * b_power) return false;
    const double gap = (b_power - a_power) / (2 * overlap);
    const double tangent = copysign(1.0, gap) / (fabs(gap) + hypot(1.0, gap)), cosine = 1 / hypot(1.0, tangent);
    const Complex sine = shared * (tangent * cosine / overlap);
    for (int i = 0; i < size; i++) {
        const Complex first = widened(a[i]), second = widened(b[i]);
        put(a[i], first * cosine - second * conjugate(sine));
        put(b[i], second * cosine + first * sine);
    }
    return true;
}

extern "C" __global__ void decompose(double2* matrices, const long long* sizes, long long padded, double* lengths,
                                     double* values, double2* vectors) {
    const int size = (int)sizes[blockIdx.x], seats = size + size % 2;
    double2* rows = matrices + blockIdx.x * padded * padded;
    lengths += blockIdx.x * padded, values += blockIdx.x * padded, vectors += blockIdx.x * padded * padded;
    for (int sweep = 0; sweep < MOST_SWEEPS; sweep++) {
        bool turned = false;
        // As in a round-robin tournament, the pairs of one round share no row.
        for (int round = 0; round < seats - 1; round++) {
            for (int pair = threadIdx.x; pair < seats / 2; pair += blockDim.x) {
                const int a = (round + pair) % (seats - 1);
                const int b = pair ? (round + seats - 1 - pair) % (seats - 1) : seats - 1;
                if (b < size) turned |= make_orthogonal(rows + a * padded, rows + b * padded, size);
            }
            __syncthreads();
        }
        if (!__syncthreads_or(turned)) break;
    }
    for (int row = threadIdx.x; row < size; row += blockDim.x)
        lengths[row] = sqrt(inner(rows + row * padded, rows + row * padded, size).real);
    __syncthreads();
    for (int row = threadIdx.x; row < size; row += blockDim.x) {
        long long rank = padded - size;
        for (int other = 0; other < size; other++)
            rank += lengths[other] < lengths[row] || (lengths[other] == lengths[row] && other < row);
        values[rank] = lengths[row];
        for (int i = 0; i < size && lengths[row] > 0; i++)
            put(vectors[i * padded + rank], conjugate(widened(rows[row * padded + i])) * (1 / lengths[row]));
    }
}

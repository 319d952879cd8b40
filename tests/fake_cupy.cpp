// Runs CUDA kernels on a CPU, for fake_cupy.py. Blocks and threads run backwards, to show one that relies on an order.
#include <pthread.h>
#include <utility>

// <cmath> would take longer to compile than a kernel.
extern "C" {
double sqrt(double), rint(double), cos(double), sin(double), fabs(double), nan(const char*);
double atan2(double, double), hypot(double, double), copysign(double, double);
float fabsf(float), fminf(float, float), fmaxf(float, float), hypotf(float, float), atan2f(float, float);
}

#define __global__
#define __device__
#define CHECK_INDEX(index, size) if ((index) < 0 || (index) >= (size)) throw 0
struct float2 { float x, y; };
struct double2 { double x, y; };
inline float2 make_float2(float x, float y) { return {x, y}; }
inline double2 make_double2(double x, double y) { return {x, y}; }
inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }

struct Place { unsigned x; };
static Place gridDim, blockDim, blockIdx;
static thread_local Place threadIdx;
static pthread_barrier_t barrier;
static bool any;
inline void __syncthreads() { pthread_barrier_wait(&barrier); }
inline bool __syncthreads_or(bool own) {
    if (own) __atomic_store_n(&any, true, __ATOMIC_RELAXED);
    __syncthreads();
    const bool found = any;
    __syncthreads();
    if (!threadIdx.x) any = false;
    __syncthreads();
    return found;
}

template <class Work> void run_together(Work work) {
    struct Thread { pthread_t handle; unsigned number; Work* work; } threads[128];
    pthread_barrier_init(&barrier, nullptr, blockDim.x);
    for (unsigned number = 0; number < blockDim.x; number++) {
        threads[number].number = number, threads[number].work = &work;
        pthread_create(&threads[number].handle, nullptr, [](void* own) -> void* {
            threadIdx.x = ((Thread*)own)->number;
            (*((Thread*)own)->work)();
            return nullptr;
        }, &threads[number]);
    }
    for (unsigned number = 0; number < blockDim.x; number++) pthread_join(threads[number].handle, nullptr);
}

template <class Stored> constexpr char kind(Stored**) { return 'a' + sizeof(Stored); }
constexpr char kind(long long*) { return 'I'; }
constexpr char kind(double*) { return 'D'; }

template <class... Parameter, size_t... place>
void call(void (*kernel)(Parameter...), void** values, std::index_sequence<place...>) {
    kernel(*(Parameter*)values[place]...);
}

// Gives null, or what went wrong.
template <class... Parameter>
const char* run_grid(void (*kernel)(Parameter...), unsigned blocks, unsigned threads, bool together, const char* kinds,
                     void** values) {
    const char wanted[] = {kind((Parameter*)nullptr)..., 0};
    if (__builtin_strcmp(wanted, kinds)) return "the arguments do not match the parameters";
    const auto work = [=] { call(kernel, values, std::index_sequence_for<Parameter...>()); };
    gridDim.x = blocks, blockDim.x = threads;
    try {
        for (blockIdx.x = blocks; blockIdx.x--;)
            if (together) run_together(work);
            else for (threadIdx.x = threads; threadIdx.x--;) work();
    } catch (int) {
        return "an index is out of bounds";
    }
    return nullptr;
}

#define EXPORT(name) \
    extern "C" const char* launch_##name(unsigned blocks, unsigned threads, bool together, const char* kinds, \
                                         void** values) { \
        using namespace python; \
        return run_grid(name, blocks, threads, together, kinds, values); \
    }

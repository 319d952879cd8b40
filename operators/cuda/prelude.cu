// Comes before every kernel. The namespace gives translated kernels what Python gives their source.

// Any grid covers any count, so that the host need not know sizes that only the device has.
#define FOR_EACH(id, count) \
    for (long long id = blockIdx.x * (long long)blockDim.x + threadIdx.x; id < (count); id += gridDim.x * blockDim.x)
#ifndef CHECK_INDEX
#define CHECK_INDEX(index, size)
#endif

namespace python {

struct Complex { double real, imag; };
__device__ inline Complex complex(double real, double imag) { return {real, imag}; }
__device__ inline Complex conjugate(Complex z) { return {z.real, -z.imag}; }
__device__ inline Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imag + b.imag}; }
__device__ inline Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imag - b.imag}; }
__device__ inline Complex operator*(Complex a, double b) { return {a.real * b, a.imag * b}; }
__device__ inline Complex operator*(Complex a, Complex b) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}
template <class A, class B> __device__ auto least(A a, B b) { return b < a ? b : a; }
template <class A, class B> __device__ auto greatest(A a, B b) { return b > a ? b : a; }
template <class A> __device__ A absolute(A a) { return a < 0 ? -a : a; }
__device__ inline long long whole(double a) { return (long long)a; }
__device__ inline bool is_nan(double a) { return a != a; }

// Whatever an array stores, a value is one of Python's four kinds of number.
__device__ inline bool widened(bool a) { return a; }
__device__ inline long long widened(short a) { return a; }
__device__ inline long long widened(long long a) { return a; }
__device__ inline double widened(double a) { return a; }
__device__ inline Complex widened(float2 z) { return {z.x, z.y}; }
__device__ inline Complex widened(double2 z) { return {z.x, z.y}; }
template <class Stored, class Value> __device__ void put(Stored& place, Value value) { place = (Stored)value; }
__device__ inline void put(float2& place, Complex z) { place = make_float2((float)z.real, (float)z.imag); }
__device__ inline void put(double2& place, Complex z) { place = make_double2(z.real, z.imag); }

template <class Stored, int AXES> struct Array {
    Stored* data;
    long long shape[AXES];

    template <class... Index> __device__ Stored& at(Index... given) const {
        static_assert(sizeof...(Index) == AXES, "every axis needs an index");
        const long long indices[] = {given...};
        long long offset = 0;
        for (int axis = 0; axis < AXES; axis++) {
            CHECK_INDEX(indices[axis], shape[axis]);
            offset = offset * shape[axis] + indices[axis];
        }
        return data[offset];
    }
};

}  // namespace python

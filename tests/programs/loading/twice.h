// Each file that uses this gets a weak definition of it.
template <typename T> __device__ __noinline__ T twice(T x) { return 2 * x; }

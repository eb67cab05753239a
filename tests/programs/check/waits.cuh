// Asynchronous copies that are used before the wait for them.
#include <cuda/barrier>
#include <cuda_pipeline.h>

template <bool bug> __global__ void unwaited(const int4 *in, int *out) {
    __shared__ int4 tile[64];
    __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], 16); //! no_wait
    __pipeline_commit();
    if (!bug)
        __pipeline_wait_prior(0);
    __syncthreads();
    out[threadIdx.x] = tile[63 - threadIdx.x].y; //! no_wait
}
CASE(no_wait) { TWIN(unwaited)<<<1, 64>>>(zeros<int4>(64), blank(64)); }

template <bool bug> __global__ void stages(const int *in, int *out, int count) {
    __shared__ int tiles[3][64];
    int sum = 0;
#pragma unroll 1
    for (int step = 0; step < count + 2; step++) {
        if (step < count)
            __pipeline_memcpy_async(&tiles[step % 3][threadIdx.x], &in[64 * step], 4); //! wrong_depth
        __pipeline_commit();
        __pipeline_wait_prior(bug ? 3 : 2);
        __syncthreads();
        if (step >= 2)
            sum += tiles[(step - 2) % 3][63 - threadIdx.x]; //! wrong_depth
        __syncthreads();
    }
    out[threadIdx.x] = sum;
}
CASE(wrong_depth) { TWIN(stages)<<<1, 64>>>(zeros(640), blank(64), 10); }

template <bool bug> __global__ void signalled(const int *in, int *out) {
    __shared__ int tile[64];
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (threadIdx.x == 0)
        init(&barrier, 64);
    __syncthreads();
    auto size = cuda::aligned_size_t<4>(4);
    cuda::memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], size, barrier); //! no_barrier_wait
    bug ? __syncthreads() : barrier.arrive_and_wait();
    out[threadIdx.x] = tile[63 - threadIdx.x]; //! no_barrier_wait
}
CASE(no_barrier_wait) { TWIN(signalled)<<<1, 64>>>(zeros(64), blank(64)); }

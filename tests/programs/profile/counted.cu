// Kernels whose requests, sectors and bank conflicts were counted by Nsight Compute: see counted.csv.
#include <cstdio>
#include <cuda_pipeline.h>

#define KERNEL extern "C" __global__ void
#define ID (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL coalesced(float *out, const float *in) { out[ID] = in[ID]; }
KERNEL offset(float *out, const float *in) { out[ID + 3] = in[ID + 1]; }
KERNEL strided(float *out, const float *in) { out[ID * 2] = in[ID * 32]; }
KERNEL broadcast(float *out, const float *in) { out[ID] = in[blockIdx.x] + in[threadIdx.x / 4]; }
KERNEL scattered(float *out, const float *in) { out[ID * 37 % 1021] = in[ID * ID % 509]; }
KERNEL bytes(char *out, const char *in) { out[ID] = in[3 * ID]; }
KERNEL doubles(double *out, const double *in) { out[ID] = in[ID + 1] + in[ID % 16]; }
KERNEL vectors(float4 *out, const float4 *in) { out[ID * 2] = in[ID], out[ID * 2 + 1] = in[ID % 8]; }
KERNEL structures(float3 *out, const float3 *in) { out[ID] = in[ID]; }
KERNEL read_only(float *__restrict__ out, const float *__restrict__ in) { out[ID] = in[ID] + in[ID * 5]; }

KERNEL guarded(float *out, const float *in) {
    if (ID < 100)
        out[ID] = in[ID];
}

KERNEL divergent(float *out, const float *in) {
    float sum = 0;
#pragma unroll 1
    for (int at = 0; at < threadIdx.x % 7; at++)
        sum += in[at * 256 + threadIdx.x];
    out[ID] = sum;
}

KERNEL atomics(unsigned *out, const unsigned *in) {
    atomicAdd(out + ID * 3 % 64, in[ID]);
    out[1024 + ID] = atomicExch(out + 4096 + ID * 8, 1);
}

template <int PITCH> __device__ void transpose(float *out, const float *in) {
    __shared__ float tile[32][PITCH];
    int x = threadIdx.x, y = threadIdx.y, first = blockIdx.x * 1024;
    tile[y][x] = in[first + y * 32 + x];
    __syncthreads();
    out[first + y * 32 + x] = tile[x][y];
}
KERNEL tile_unpadded(float *out, const float *in) { transpose<32>(out, in); }
KERNEL tile_padded(float *out, const float *in) { transpose<33>(out, in); }

KERNEL narrow_block(float *out, const float *in) {
    int x = threadIdx.x, y = threadIdx.y;
    out[y * 100 + x] = in[x * 100 + y];
}

template <class T, class Store, class Load> __device__ void exchange(T *out, const T *in, Store store, Load load) {
    __shared__ T slots[1024];
    slots[store(threadIdx.x)] = in[threadIdx.x];
    __syncthreads();
    out[ID] = slots[load(threadIdx.x)];
}
#define EXCHANGE(name, T, store, load)                                                             \
    KERNEL name(T *out, const T *in) {                                                             \
        exchange(out, in, [](unsigned t) { return store; }, [](unsigned t) { return load; });      \
    }
EXCHANGE(shared_stride, float, t * 2, t * 8)
EXCHANGE(shared_broadcast, float, t / 2 * 32 % 1024, t % 3 * 32)
EXCHANGE(shared_bytes, char, t, t * 8)
EXCHANGE(shared_random, float, t * t % 1021, t * t * t % 509)
EXCHANGE(shared_doubles, double, t, t * 2)
EXCHANGE(shared_double_pairs, double, t / 2, t / 2 * 2)
EXCHANGE(shared_double_halves, double, t % 16 * 2, t % 16 + t / 16 * 64)
EXCHANGE(shared_double_mixed, double, t % 2 * 16 + t / 2, t % 2 * 16 + t / 4)
EXCHANGE(shared_double_random, double, t * t % 1021, t * t * t % 509)
EXCHANGE(shared_vectors, float4, t, t * 2)
EXCHANGE(shared_vector_pairs, float4, t / 2 * 2, t / 2 * 2)
EXCHANGE(shared_vector_rows, float4, t / 8 * 8, t % 8 * 8)
EXCHANGE(shared_vector_quads, float4, t % 2 * 8 + t / 4, t % 2 * 8 + t / 4)
EXCHANGE(shared_vector_random, float4, t * t % 1021, t * t * t % 509)

KERNEL interleaved_sum(float *out, const float *in) {
    __shared__ float sums[128];
    sums[threadIdx.x] = in[ID];
#pragma unroll 1
    for (int step = 1; step < blockDim.x; step *= 2) {
        __syncthreads();
        int at = 2 * step * threadIdx.x;
        if (at < blockDim.x)
            sums[at] += sums[at + step];
    }
    if (threadIdx.x == 0)
        out[blockIdx.x] = sums[0];
}

KERNEL matrix_rows(unsigned *out, const int4 *in) {
    __shared__ int4 rows[1024];
    __pipeline_memcpy_async(rows + threadIdx.x * 4, in + ID, 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    unsigned a, b, c, d, row = __cvta_generic_to_shared(rows + threadIdx.x * 4);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                 : "r"(row));
    out[ID] = a + b + c + d;
}

template <class Out, class In> void run(void (*kernel)(Out *, const In *), dim3 block = 128) {
    void *out, *in;
    cudaMalloc(&out, 1 << 20), cudaMalloc(&in, 1 << 20), cudaMemset(in, 0, 1 << 20);
    kernel<<<3, block>>>((Out *)out, (In *)in);
    cudaFree(out), cudaFree(in);
}

int main() {
    for (auto kernel : {coalesced, offset, strided, broadcast, scattered, read_only, guarded, divergent,
                        shared_stride, shared_broadcast, shared_random, interleaved_sum})
        run(kernel);
    for (auto kernel : {doubles, shared_doubles, shared_double_pairs, shared_double_halves,
                        shared_double_mixed, shared_double_random})
        run(kernel);
    for (auto kernel : {vectors, shared_vectors, shared_vector_pairs, shared_vector_rows,
                        shared_vector_quads, shared_vector_random})
        run(kernel);
    run(bytes), run(shared_bytes), run(structures), run(atomics), run(matrix_rows);
    run(tile_unpadded, {32, 32}), run(tile_padded, {32, 32}), run(narrow_block, {10, 7});
    return cudaDeviceSynchronize();
}

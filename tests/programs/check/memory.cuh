// Bad addresses, and reads of what nothing wrote.
#include <mma.h>

template <bool bug> __global__ void fill(int *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n + bug)
        out[i] = i; //! past_the_end
}
CASE(past_the_end) { TWIN(fill)<<<4, 64>>>(blank(200), 200); }

template <bool bug> __global__ void last_byte(const char *in, char *out) {
    out[threadIdx.x] = in[threadIdx.x + bug]; //! one_byte
}
CASE(one_byte) { TWIN(last_byte)<<<1, 13>>>(zeros<char>(13), blank<char>(13)); }

__global__ void sum_quads(const float4 *in, float *out) {
    float4 quad = in[threadIdx.x]; //! straddling
    out[threadIdx.x] = quad.x + quad.y + quad.z + quad.w;
}
CASE(straddling) { sum_quads<<<1, 32>>>((float4 *)zeros<float>(128 - bug), blank<float>(32)); }

__global__ void look_up(const int *table, const int *indices, int *out) {
    out[threadIdx.x] = table[indices[threadIdx.x]]; //! gathered
}
CASE(gathered) {
    int indices[64] = {5, 99, 0, 7}, *copy = blank(64);
    indices[41] = bug ? -3 : 3;
    cudaMemcpy(copy, indices, sizeof indices, cudaMemcpyHostToDevice);
    look_up<<<1, 64>>>(zeros(100), copy, blank(64));
}

__device__ int first_table[16], second_table[16];
__global__ void set_tables(int at) {
    second_table[0] = 1;
    first_table[at] = 2; //! variable
}
CASE(variable) { set_tables<<<1, 1>>>(15 + bug); }

__constant__ int weights[10];
__global__ void weigh(int *out, int at) {
    *out = weights[at]; //! constant
}
CASE(constant) { weigh<<<1, 1>>>(blank(1), 9 + bug); }

template <bool bug> __global__ void two_tiles(int *out) {
    __shared__ int left[64], right[64];
    left[threadIdx.x] = right[threadIdx.x] = threadIdx.x;
    __syncthreads();
    int next = bug ? threadIdx.x + 1 : (threadIdx.x + 1) % 64;
    out[threadIdx.x] = left[next] + right[63 - threadIdx.x]; //! into_next_shared
}
CASE(into_next_shared) { TWIN(two_tiles)<<<1, 64>>>(blank(64)); }

__global__ void use_dynamic() {
    extern __shared__ volatile int tile[];
    tile[threadIdx.x] = 1; //! dynamic_shared
}
CASE(dynamic_shared) { use_dynamic<<<1, 64, bug ? 64 : 256>>>(); }

__global__ void tally(const int *in, int *out, int shift) {
    int counts[8] = {};
    for (int i = 0; i < 8; i++)
        counts[in[i] + shift]++; //! local
    out[threadIdx.x] = counts[threadIdx.x % 8];
}
CASE(local) { tally<<<1, 32>>>(zeros(8), blank(32), 7 + bug); }

__global__ void use_heap(int count) {
    volatile int *own = (int *)malloc(3 * sizeof(int));
    for (int i = 0; i < count; i++)
        own[i] = i; //! heap
    free((void *)own);
}
CASE(heap) { use_heap<<<2, 8>>>(3 + bug); }

__global__ void load_matrix(const half *in, float *out) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> c;
    fill_fragment(c, 0);
    load_matrix_sync(a, in, 16);
    load_matrix_sync(b, in, 16);
    mma_sync(c, a, b, c);
    store_matrix_sync(out, c, 32, mem_row_major); //! matrix
}
CASE(matrix) { load_matrix<<<1, 32>>>(zeros<half>(256), blank<float>(15 * 32 + 16 - bug)); }

#define STORE_AT(name)                                                                             \
    __global__ void store_##name(int *out) { out[threadIdx.x] = 1; }

STORE_AT(freed) //! after_free
CASE(after_free) {
    int *memory;
    cudaMalloc(&memory, 128);
    store_freed<<<1, 32>>>(memory);
    cudaFree(memory);
    int *next = blank(32);
    store_freed<<<1, 32>>>(bug ? memory : next);
}

STORE_AT(pooled) //! after_free_in_stream
CASE(after_free_in_stream) {
    int *memory, *next;
    cudaMallocAsync(&memory, 4 << 20, 0);
    store_pooled<<<1, 32>>>(memory);
    cudaFreeAsync(memory, 0);
    cudaMallocAsync(&next, 4 << 20, 0);
    store_pooled<<<1, 32>>>(bug ? memory : next);
    cudaFreeAsync(next, 0);
}

STORE_AT(odd) //! misaligned
CASE(misaligned) { store_odd<<<1, 32>>>((int *)(blank<char>(256) + (bug ? 2 : 4))); }

STORE_AT(host) //! host_pointer
CASE(host_pointer) {
    std::vector<int> plain(32);
    int *pinned;
    cudaMallocHost(&pinned, 128);
    store_host<<<1, 32>>>(bug ? plain.data() : pinned);
    cudaDeviceSynchronize();
    cudaFreeHost(pinned);
}

__global__ void copy(const int *in, int *out) {
    out[threadIdx.x] = in[threadIdx.x]; //! half_set
}
CASE(half_set) {
    int *first = blank(64), *second = blank(64);
    cudaMemset(first, 0, bug ? 255 : 256);
    cudaMemcpy(second, first, 256, cudaMemcpyDeviceToDevice);
    copy<<<1, 64>>>(second, blank(64));
}

__global__ void count_threads(int *counter) {
    atomicAdd(counter, 1); //! unset_counter
}
CASE(unset_counter) { count_threads<<<2, 32>>>(bug ? blank(1) : zeros(1)); }

// Only a later block leaves part of its tile unwritten.
__global__ void reverse(int *out, int n) {
    __shared__ int tile[64];
    int i = blockIdx.x * 64 + threadIdx.x;
    if (i < n)
        tile[threadIdx.x] = i;
    __syncthreads();
    out[i] = tile[63 - threadIdx.x]; //! unset_shared
}
CASE(unset_shared) { reverse<<<64, 64>>>(blank(4096), 4096 - bug); }

// nvcc reads all four fields, and copies a structure with its padding.
struct __align__(16) Padded {
    char tag;
    float x, y;
};
template <bool bug> __global__ void set_fields(Padded *all) {
    all[threadIdx.x].tag = all[threadIdx.x].x = threadIdx.x;
    if (!bug)
        all[threadIdx.x].y = 1;
}
__global__ void use_fields(const Padded *all, Padded *copies, float *out) {
    copies[threadIdx.x] = all[threadIdx.x];
    Padded other = all[threadIdx.x ^ 1];   //! unset_field
    out[threadIdx.x] = other.x + other.y;
}
CASE(unset_field) {
    Padded *all = blank<Padded>(32);
    TWIN(set_fields)<<<1, 32>>>(all);
    use_fields<<<1, 32>>>(all, blank<Padded>(32), blank<float>(32));
}

CASE(leak) {
    void *memory;
    cudaMalloc(&memory, 1234);
    if (!bug)
        cudaFree(memory);
}

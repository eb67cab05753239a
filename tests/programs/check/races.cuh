// Data races, and each way of ordering that cures one.
#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>

namespace cg = cooperative_groups;

template <bool bug> __global__ void mirror(int *out) {
    __shared__ int tile[128];
    tile[threadIdx.x] = threadIdx.x; //! no_barrier
    if (!bug)
        __syncthreads();
    out[threadIdx.x] = tile[127 - threadIdx.x]; //! no_barrier
}
CASE(no_barrier) { TWIN(mirror)<<<1, 128>>>(blank(128)); }

template <bool bug> __global__ void rounds(int *out, int count) {
    __shared__ int tile[64];
    int sum = 0;
#pragma unroll 1
    for (int round = 0; round < count; round++) {
        tile[threadIdx.x] = round + threadIdx.x; //! no_second_barrier
        __syncthreads();
        sum += tile[threadIdx.x ^ 32]; //! no_second_barrier
        if (!bug)
            __syncthreads();
    }
    out[threadIdx.x] = sum;
}
CASE(no_second_barrier) { TWIN(rounds)<<<1, 64>>>(blank(64), 100); }

template <bool bug> __global__ void swap_lanes(char *out) {
    __shared__ char bytes[32];
    bytes[threadIdx.x] = threadIdx.x; //! between_lanes
    if (!bug)
        __syncwarp();
    out[threadIdx.x] = bytes[threadIdx.x ^ 1]; //! between_lanes
}
CASE(between_lanes) { TWIN(swap_lanes)<<<1, 32>>>(blank<char>(32)); }

__global__ void half_warps(int *data, int *out, int apart) {
    data[threadIdx.x] = threadIdx.x; //! between_half_warps
    __syncwarp(threadIdx.x < 16 ? 0xffff : 0xffff0000);
    out[threadIdx.x] = data[threadIdx.x ^ apart]; //! between_half_warps
}
CASE(between_half_warps) { half_warps<<<1, 32>>>(zeros(32), blank(32), bug ? 16 : 8); }

template <bool bug> __global__ void add_up(int *total) {
    if (threadIdx.x > 0)
        return;
    if (bug)
        *total += blockIdx.x + 1; //! between_blocks
    else
        atomicAdd(total, blockIdx.x + 1);
}
CASE(between_blocks) { TWIN(add_up)<<<64, 32>>>(zeros(1)); }

template <bool bug> __global__ void raise_flag(int *flag) {
    *flag = bug ? threadIdx.x : 7; //! different_values
}
CASE(different_values) { TWIN(raise_flag)<<<64, 64>>>(blank(1)); }

__global__ void shift_left(const int *in, int *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int next = in[i + 64]; //! in_place
    out[i] = next + i;     //! in_place
}
CASE(in_place) {
    int *data = zeros(17 * 64);
    shift_left<<<16, 64>>>(data, bug ? data : blank(16 * 64));
}

template <bool bug> __global__ void count_in_shared(int *out) {
    __shared__ int count;
    if (threadIdx.x == 0)
        count = 0; //! reset_and_atomic
    if (!bug)
        __syncthreads();
    atomicAdd(&count, threadIdx.x); //! reset_and_atomic
    __syncthreads();
    *out = count;
}
CASE(reset_and_atomic) { TWIN(count_in_shared)<<<1, 96>>>(blank(1)); }

template <bool bug> __global__ void scoped(int *total) {
    if (bug)
        atomicAdd_block(total, 1); //! narrow_atomic
    else
        atomicAdd(total, 1);
}
CASE(narrow_atomic) { TWIN(scoped)<<<16, 1>>>(zeros(1)); }

template <bool bug> __global__ void last_block_sums(int *parts, int *done, int *out) {
    __shared__ bool is_last;
    parts[blockIdx.x * blockDim.x + threadIdx.x] = threadIdx.x; //! narrow_fence
    bug ? __threadfence_block() : __threadfence();
    __syncthreads();
    if (threadIdx.x == 0)
        is_last = atomicAdd(done, 1) == gridDim.x - 1;
    __syncthreads();
    int sum = 0;
    for (int block = 0; is_last && block < gridDim.x; block++)
        sum += parts[block * blockDim.x + threadIdx.x]; //! narrow_fence
    atomicAdd(out, sum);
}
CASE(narrow_fence) { TWIN(last_block_sums)<<<200, 64>>>(zeros(200 * 64), zeros(1), zeros(1)); }

template <bool bug> __global__ void hand_on(int *data, int *flag, int *out) {
    cuda::atomic_ref<int, cuda::thread_scope_device> ready(*flag);
    if (blockIdx.x == 0) {
        *data = 42; //! relaxed_flag
        ready.store(1, bug ? cuda::memory_order_relaxed : cuda::memory_order_release);
    } else {
        while (!ready.load(cuda::memory_order_acquire)) {
        }
        *out = *data; //! relaxed_flag
    }
}
CASE(relaxed_flag) { TWIN(hand_on)<<<2, 1>>>(zeros(1), zeros(1), blank(1)); }

__global__ void locked(int *locks, int *total, int lock_count) {
    int *lock = locks + blockIdx.x % lock_count;
    while (atomicCAS(lock, 0, 1)) {
    }
    __threadfence();
    *total += 1; //! two_locks
    __threadfence();
    atomicExch(lock, 0);
}
CASE(two_locks) { locked<<<bug ? 2 : 8, bug ? 1 : 40>>>(zeros(2), zeros(1), 1 + bug); }

template <bool bug> __global__ void across_grid(int *data, int *out) {
    cg::grid_group grid = cg::this_grid();
    data[grid.thread_rank()] = 1; //! no_grid_sync
    bug ? __syncthreads() : grid.sync();
    out[grid.thread_rank()] = data[grid.size() - 1 - grid.thread_rank()]; //! no_grid_sync
}
CASE(no_grid_sync) {
    int *data = zeros(128), *out = blank(128);
    void *arguments[] = {&data, &out};
    cudaLaunchCooperativeKernel((void *)TWIN(across_grid), 2, 64, arguments);
}

// Warp 0 signals warp 1 alone.
__global__ void produce(int *out, int reader) {
    __shared__ int value;
    int warp = threadIdx.x / 32;
    if (threadIdx.x == 0)
        value = reader; //! named_barrier
    if (warp == 0)
        asm volatile("bar.arrive 1, 64;" ::: "memory");
    if (warp == 1)
        asm volatile("bar.sync 1, 64;" ::: "memory");
    if (warp == reader)
        *out = value; //! named_barrier
}
CASE(named_barrier) { produce<<<1, 96>>>(blank(1), 1 + bug); }

template <bool bug> __global__ void split_barrier(int *out) {
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ int tile[64];
    if (threadIdx.x % 16 == 0)
        init(&barrier, 64);
    __syncthreads();
    tile[threadIdx.x] = 1; //! before_the_wait
    auto token = barrier.arrive();
    if (!bug)
        barrier.wait(std::move(token));
    out[threadIdx.x] = tile[63 - threadIdx.x]; //! before_the_wait
}
CASE(before_the_wait) { TWIN(split_barrier)<<<1, 64>>>(blank(64)); }

// The block with the last ticket follows all the others' atomics, even with no fence.
__global__ void draw_tickets(int *counter, int resetter) {
    if (atomicAdd(counter, 1) == resetter) //! early_reset
        *counter = 1000;                   //! early_reset
}
CASE(early_reset) { draw_tickets<<<50, 1>>>(zeros(1), bug ? 20 : 49); }

// A compare-and-swap may start from a stale guess, and a plain store may not.
template <bool bug> __global__ void double_up(unsigned *total) {
    unsigned old = *total, guess;
    if (bug)
        *total = 2 * old + threadIdx.x; //! stale_guess
    else
        do
            old = atomicCAS(total, guess = old, 2 * old + 1);
        while (old != guess);
}
CASE(stale_guess) { TWIN(double_up)<<<bug ? 2 : 8, bug ? 1 : 64>>>(zeros<unsigned>(1)); }

// The first touch of a large allocation's shadow holds both blocks up, and lets them go together.
__global__ void bump(int *cells, int apart) {
    cells[blockIdx.x * apart] += 1; //! simultaneous
}
CASE(simultaneous) { bump<<<2, 1>>>(zeros(1 << 21), !bug); }

template <bool bug> __global__ void spread(int *out, int leader) {
    __shared__ int values[32];
    values[threadIdx.x] = threadIdx.x;
    __syncwarp();
    values[threadIdx.x] = values[leader] + bug; //! over_itself
    __syncwarp();
    out[threadIdx.x] = values[31 - threadIdx.x];
}
CASE(over_itself) { TWIN(spread)<<<1, 32>>>(blank(32), 0); }

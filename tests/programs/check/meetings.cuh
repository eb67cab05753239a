// Barriers and warp collectives that threads disagree on.

// The twin's threads exit early, which excuses them.
template <bool bug> __global__ void some_wait(int *out, int n) {
    if (!bug && threadIdx.x >= n)
        return;
    if (threadIdx.x < n)
        __syncthreads(); //! skipped_barrier
    out[threadIdx.x] = 1; //! skipped_barrier
}
CASE(skipped_barrier) { TWIN(some_wait)<<<1, 128>>>(blank(128), 40); }

template <bool bug> __global__ void halve(int *out) {
    __shared__ int sums[4];
    sums[threadIdx.x] = 1;
    __syncthreads();
#pragma unroll
    for (int half = 2; half > 0; half /= 2) {
        if (threadIdx.x < half) {
            sums[threadIdx.x] += sums[threadIdx.x + half]; //! barrier_in_branch
            if (bug && half == 2)
                __syncthreads(); //! barrier_in_branch
        }
        if (!bug)
            __syncthreads();
    }
    if (threadIdx.x == 0)
        *out = sums[0];
}
CASE(barrier_in_branch) { TWIN(halve)<<<1, 4>>>(blank(1)); }

__global__ void two_barriers(volatile int *out, int split) {
    if (threadIdx.x < split) {
        out[threadIdx.x] = 1;
        __syncthreads(); //! different_barriers
        out[threadIdx.x] += 2;
    } else {
        out[threadIdx.x + 64] = 3;
        asm volatile("bar.sync 0; // Not merged with the other." ::: "memory"); //! different_barriers
    }
}
CASE(different_barriers) { two_barriers<<<1, 64>>>(blank(128), bug ? 32 : 64); }

__global__ void outsider(int *out, unsigned mask) {
    out[threadIdx.x] = __ballot_sync(mask, threadIdx.x % 2); //! not_in_mask
}
CASE(not_in_mask) { outsider<<<1, 32>>>(blank(32), bug ? 0xffff : ~0u); }

__global__ void absentees(int *out, unsigned mask) {
    int value = threadIdx.x;
    if (threadIdx.x < 16)
        value = __shfl_sync(mask, value, 0); //! mask_too_wide
    out[threadIdx.x] = value;                //! mask_too_wide
}
CASE(mask_too_wide) { absentees<<<1, 32>>>(blank(32), bug ? ~0u : 0xffff); }

// The twin's last warp is short, and some of its lanes exit: a full mask is right for both.
__global__ void two_masks(int *out, unsigned other) {
    if (threadIdx.x >= 45)
        return;
    out[threadIdx.x] = __any_sync(threadIdx.x == 3 ? other : ~0u, 1); //! masks_differ
}
CASE(masks_differ) { two_masks<<<1, 50>>>(blank(45), bug ? 0xff : ~0u); }

__global__ void miscount(int count) {
    asm volatile("bar.sync 1, %0;" ::"r"(count) : "memory"); //! hang_at_barrier
}
CASE(hang_at_barrier) { miscount<<<1, 64>>>(bug ? 96 : 64); }

__global__ void keep_lock(int *lock, bool releases) {
    while (atomicCAS(lock, 0, 1)) { //! hang_on_lock
    }
    if (releases)
        atomicExch(lock, 0);
}
CASE(hang_on_lock) { keep_lock<<<3, 1>>>(zeros(1), !bug); }

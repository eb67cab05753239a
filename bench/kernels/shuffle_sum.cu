// Each block sums its part of the input with warp shuffles, and adds that to one total.
static __device__ unsigned warp_sum(unsigned value) {
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_down_sync(0xffffffff, value, distance);
    return value;
}

extern "C" __global__ void shuffle_sum(int n, const unsigned *in, unsigned *total) {
    __shared__ unsigned partial[32];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;

    unsigned sum = warp_sum(i < n ? in[i] : 0);
    if (lane == 0)
        partial[warp] = sum;
    __syncthreads();
    if (warp == 0) {
        sum = warp_sum(lane < blockDim.x / 32 ? partial[lane] : 0);
        if (lane == 0)
            atomicAdd(total, sum);
    }
}

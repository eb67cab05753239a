// A library with its own runtime. STEP tells one build from another.
__device__ int counter = 100 * STEP;

__global__ void advance() { atomicAdd(&counter, STEP); }

extern "C" int run(void) {
    int value = -1;
    advance<<<2, 3>>>();
    cudaMemcpyFromSymbol(&value, counter, sizeof value);
    return value;
}

__global__ void copy_counter(int *out) { *out = counter; }

// It returns without waiting.
extern "C" void start(int *out) { copy_counter<<<1, 1>>>(out); }

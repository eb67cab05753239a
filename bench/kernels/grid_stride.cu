// A small grid walks a large array, each thread in steps of the whole grid.
extern "C" __global__ void grid_stride(int n, float slope, const float *in, float *out) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        out[i] = in[i] > 0.0f ? in[i] : slope * in[i];
}

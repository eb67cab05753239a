// Adds two arrays, with one 16-byte access to each for every thread.
extern "C" __global__ void stream4(int n, const float4 *a, const float4 *b, float4 *sum) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float4 p = a[i], q = b[i];
        sum[i] = make_float4(p.x + q.x, p.y + q.y, p.z + q.z, p.w + q.w);
    }
}

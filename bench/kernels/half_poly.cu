#include <cuda_fp16.h>

// Evaluates 1 + x + ... + x^8 by Horner's rule, on pairs of half-precision numbers.
extern "C" __global__ void half_poly(int n, const __half2 *in, __half2 *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        const __half2 one = __float2half2_rn(1.0f), x = in[i];
        __half2 sum = one;
        for (int power = 0; power < 8; power++)
            sum = __hfma2(sum, x, one);
        out[i] = sum;
    }
}

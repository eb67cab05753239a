// Launches as PyCUDA can: the block's shape and each argument are stored in the function first.
#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>

#include <cassert>
#include <cstdio>

static const char PTX[] = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .entry add(.param .u64 totals, .param .u32 whole, .param .f32 fraction)
{
    .reg .b32 %r<3>;
    .reg .b64 %totals;
    ld.param.u64 %totals, [totals];
    ld.param.u32 %r0, [whole];
    ld.param.f32 %r1, [fraction];
    mov.u32 %r2, %dynamic_smem_size;
    red.add.u32 [%totals], %r0;
    red.add.f32 [%totals+4], %r1;
    st.u32 [%totals+8], %r2;
}
)";

#define OK(call) assert((call) == CUDA_SUCCESS)

struct Totals {
    unsigned whole;
    float fraction;
    unsigned shared;
};

int main() {
    CUcontext context;
    CUmodule module;
    CUfunction add;
    Totals *totals;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuModuleLoadData(&module, PTX));
    OK(cuModuleGetFunction(&add, module, "add"));
    OK(cuMemAllocHost((void **)&totals, sizeof *totals));
    *totals = {};

    assert(cuFuncSetBlockShape(add, 0, 1, 1) == CUDA_ERROR_INVALID_VALUE);
    OK(cuFuncSetBlockShape(add, 5, 2, 1));
    OK(cuFuncSetSharedSize(add, 256));
    OK(cuParamSetv(add, 0, &totals, sizeof totals));
    OK(cuParamSeti(add, 8, 1));
    OK(cuParamSetf(add, 12, 0.25f));
    OK(cuParamSetSize(add, 16));
    OK(cuLaunch(add));
    OK(cuParamSeti(add, 8, 100));
    OK(cuLaunchGrid(add, 3, 2));
    OK(cuLaunchGridAsync(add, 1, 3, nullptr));
    OK(cuCtxSynchronize());
    OK(cuCtxCreate(&context, nullptr, 0, 0));
    assert(cuLaunch(add) == CUDA_ERROR_INVALID_HANDLE);
    printf("%u %g %u\n", totals->whole, totals->fraction, totals->shared);
}

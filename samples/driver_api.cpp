// Loads hand-written PTX and launches it through the driver API, with no CUDA runtime.
#include <cuda.h>

#include <vector>

#include "check.h"

static const char PTX[] = R"(
.version 8.0
.target sm_75
.address_size 64

// y[i] = a * i + y[i]
.visible .entry ramp(.param .u64 y, .param .f32 a, .param .u32 n)
{
    .reg .pred %outside;
    .reg .u32 %block, %size, %thread, %i, %n;
    .reg .f32 %a, %x, %y;
    .reg .u64 %address;

    mov.u32 %block, %ctaid.x;
    mov.u32 %size, %ntid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %i, %block, %size, %thread;
    ld.param.u32 %n, [n];
    setp.ge.u32 %outside, %i, %n;
    @%outside ret;

    ld.param.u64 %address, [y];
    mad.wide.u32 %address, %i, 4, %address;
    ld.param.f32 %a, [a];
    cvt.rn.f32.u32 %x, %i;
    ld.f32 %y, [%address];
    fma.rn.f32 %y, %a, %x, %y;
    st.f32 [%address], %y;
    ret;
}
)";

static void check(CUresult result) {
    if (result != CUDA_SUCCESS) {
        const char *message = "unknown error";
        cuGetErrorString(result, &message);
        fprintf(stderr, "%s\n", message);
        exit(EXIT_FAILURE);
    }
}

int main() {
    CUdevice device;
    CUcontext context;
    char name[256];
    check(cuInit(0));
    check(cuDeviceGet(&device, 0));
    check(cuDeviceGetName(name, sizeof name, device));
    printf("device: %s\n", name);
    check(cuDevicePrimaryCtxRetain(&context, device));
    check(cuCtxSetCurrent(context));

    CUmodule module;
    CUfunction ramp;
    check(cuModuleLoadData(&module, PTX));
    check(cuModuleGetFunction(&ramp, module, "ramp"));

    unsigned n = 5000;
    float a = 3;
    std::vector<float> y(n, 7);
    const size_t bytes = n * sizeof(float);
    CUdeviceptr device_y;
    check(cuMemAlloc(&device_y, bytes));
    check(cuMemcpyHtoD(device_y, y.data(), bytes));
    void *arguments[] = {&device_y, &a, &n};
    check(cuLaunchKernel(ramp, (n + 127) / 128, 1, 1, 128, 1, 1, 0, nullptr, arguments, nullptr));
    check(cuMemcpyDtoH(y.data(), device_y, bytes));

    check(cuMemFree(device_y));
    check(cuModuleUnload(module));
    check(cuDevicePrimaryCtxRelease(device));

    long wrong = 0;
    for (unsigned i = 0; i < n; i++)
        wrong += y[i] != a * i + 7;
    return verdict("driver_api", wrong);
}

// Launches prefix_sum.cl, compiled to PTX by clang, through the CUDA driver API:
//
//     clang -target nvptx64-nvidia-nvcl -O2 -DSTANDALONE -S prefix_sum.cl -o prefix_sum.ptx
//     rouge run -- ./with_clang prefix_sum.ptx
#include <cuda.h>

#include "prefix_sum.h"

int main(int argc, char **argv) {
    CHECK(argc != 2);
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoad(&module, argv[1]));
    CHECK(cuModuleGetFunction(&kernel, module, "prefix_sum"));

    int *data;
    CHECK(cuMemAllocManaged((CUdeviceptr *)&data, COUNT * sizeof *data, CU_MEM_ATTACH_GLOBAL));
    for (int i = 0; i < COUNT; i++)
        data[i] = input(i);
    void *arguments[] = {&data};
    CHECK(cuLaunchKernel(kernel, COUNT / GROUP, 1, 1, GROUP, 1, 1, 0, NULL, arguments, NULL));
    CHECK(cuCtxSynchronize());
    return verdict("clang", data);
}

// Links an object file and an archive through the driver, and runs the kernel `report`.
#include "transcript.h"

int main(int, char **paths) {
    CUcontext context;
    CUlinkState state;
    CUmodule module;
    CUfunction report;
    void *image;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    MUST(cuLinkCreate(0, nullptr, nullptr, &state));
    MUST(cuLinkAddFile(state, CU_JIT_INPUT_OBJECT, paths[1], 0, nullptr, nullptr));
    MUST(cuLinkAddFile(state, CU_JIT_INPUT_LIBRARY, paths[2], 0, nullptr, nullptr));
    MUST(cuLinkComplete(state, &image, nullptr));
    MUST(cuModuleLoadData(&module, image));
    MUST(cuModuleGetFunction(&report, module, "_Z6reportv"));
    MUST(cuLaunchKernel(report, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr));
    MUST(cuCtxSynchronize());
}

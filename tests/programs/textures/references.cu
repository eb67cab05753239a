// A module's texture and surface references, as programs for the driver API use them.
#include <numeric>

#include "../api/transcript.h"

const char PTX[] = R"(
.version 7.0
.target sm_75
.address_size 64
.global .texref image;
.global .surfref canvas;
.visible .entry sample(.param .u64 out) {
    .reg .b64 address, handle;
    .reg .b32 x, y, z, w;
    ld.param.u64 address, [out];
    mov.u64 handle, image;
    tex.2d.v4.u32.f32 {x, y, z, w}, [handle, {1.25, 1.5}];
    st.v2.u32 [address], {x, y};
    suld.b.2d.b32.zero {x}, [canvas, {4, 1}];
    suq.width.b32 y, [canvas];
    st.v2.u32 [address+8], {x, y};
}
.visible .entry fetch(.param .u64 out) {
    .reg .b64 address;
    .reg .b32 x, y, z, w;
    ld.param.u64 address, [out];
    tex.1d.v4.u32.s32 {x, y, z, w}, [image, {3}];
    st.v4.u32 [address], {x, y, z, w};
})";

CUmodule module;
std::vector<uint4 *> results;

// Launches a kernel, and does not wait for it.
void launch(const char *name) {
    static uint4 *next = zeros<uint4>(16);
    CUfunction function;
    MUST(cuModuleGetFunction(&function, module, name));
    results.push_back(next++);
    void *arguments[] = {&results.back()};
    MUST(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
}

int main() {
    uint8_t bytes[1024];
    std::iota(bytes, bytes + sizeof bytes, 0);
    auto memory = (CUdeviceptr)zeros<char>(sizeof bytes);
    MUST(cuMemcpyHtoD(memory, bytes, sizeof bytes));
    CUarray array, plain;
    CUDA_ARRAY3D_DESCRIPTOR shape = {8, 4, 0, CU_AD_FORMAT_UNSIGNED_INT8, 4, CUDA_ARRAY3D_SURFACE_LDST};
    CUDA_ARRAY_DESCRIPTOR rows = {8, 4, CU_AD_FORMAT_UNSIGNED_INT16, 2};
    MUST(cuArray3DCreate(&array, &shape));
    MUST(cuArrayCreate(&plain, &rows));
    MUST(cudaMemcpy2DToArray((cudaArray_t)array, 0, 0, bytes, 32, 32, 4, cudaMemcpyDefault));

    CUtexref image, again;
    CUsurfref canvas;
    MUST(cuModuleLoadData(&module, PTX));
    SHOW(cuModuleGetTexRef(&image, module, "missing"));
    MUST(cuModuleGetTexRef(&image, module, "image"));
    MUST(cuModuleGetTexRef(&again, module, "image"));
    MUST(cuModuleGetSurfRef(&canvas, module, "canvas"));
    SHOW(image == again);
    SHOW(cuTexRefGetArray(&plain, image));
    SHOW(cuSurfRefSetArray(canvas, plain, 0));
    MUST(cuSurfRefSetArray(canvas, array, 0));

    MUST(cuTexRefSetArray(image, array, CU_TRSA_OVERRIDE_FORMAT));
    launch("sample");
    MUST(cuTexRefSetFlags(image, CU_TRSF_READ_AS_INTEGER));
    launch("sample");
    MUST(cuTexRefSetFilterMode(image, CU_TR_FILTER_MODE_LINEAR));
    MUST(cuTexRefSetFlags(image, CU_TRSF_NORMALIZED_COORDINATES));
    MUST(cuTexRefSetAddressMode(image, 0, CU_TR_ADDRESS_MODE_MIRROR));
    launch("sample");
    MUST(cuTexRefSetAddress2D(image, &rows, memory, 64));
    launch("sample");

    size_t offset;
    MUST(cuTexRefSetFilterMode(image, CU_TR_FILTER_MODE_POINT));
    MUST(cuTexRefSetFlags(image, CU_TRSF_READ_AS_INTEGER));
    MUST(cuTexRefSetAddress(&offset, image, memory + 520, 64));
    MUST(cuTexRefSetFormat(image, CU_AD_FORMAT_SIGNED_INT16, 4));
    launch("fetch");
    SHOW(offset);
    CUaddress_mode modes[2];
    for (int axis : {0, 1}) MUST(cuTexRefGetAddressMode(&modes[axis], image, axis));
    printf("address modes %d %d\n", modes[0], modes[1]);

    for (uint4 *result : results) {
        uint4 words = fetch(result);
        printf("%x %x %x %x\n", words.x, words.y, words.z, words.w);
    }
    MUST(cuModuleUnload(module));
}

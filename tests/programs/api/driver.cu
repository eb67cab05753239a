// The driver API: contexts, modules, libraries, linking, pointers and virtual memory.
#include <string>

#include "transcript.h"

const std::string header = ".version 8.0\n.target sm_80\n.address_size 64\n";
const std::string twice = R"(
.visible .func (.param .b32 result) twice(.param .b32 value) {
    .reg .b32 %r;
    ld.param.b32 %r, [value];
    add.s32 %r, %r, %r;
    st.param.b32 [result], %r;
    ret;
})";
const std::string twice_declared = ".extern .func (.param .b32 result) twice(.param .b32 value);";
const std::string store = R"(
.visible .global .u32 bias = 1;
.visible .entry store(.param .u32 value, .param .u64 out) {
    .reg .b32 %r<2>;
    .reg .b64 %out;
    .param .b32 argument;
    .param .b32 result;
    ld.param.u32 %r0, [value];
    st.param.b32 [argument], %r0;
    call (result), twice, (argument);
    ld.param.b32 %r0, [result];
    ld.global.u32 %r1, [bias];
    add.s32 %r0, %r0, %r1;
    ld.param.u64 %out, [out];
    st.u32 [%out], %r0;
    ret;
})";
const std::string whole = header + twice + store;

CUcontext primary;

int word_at(CUdeviceptr address) {
    int value;
    MUST(cuMemcpyDtoH(&value, address, 4));
    return value;
}

// What `store` makes of a value.
int run(CUfunction function, int value) {
    CUdeviceptr out;
    void *arguments[] = {&value, &out};
    MUST(cuMemAlloc(&out, 4));
    MUST(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    return word_at(out);
}

void initialisation() {
    int count, active;
    unsigned flags;
    CUdeviceptr memory;
    CUcontext current;
    SHOW(cuDeviceGetCount(&count));
    SHOW(cuCtxGetCurrent(&current));
    SHOW(cuInit(1));
    SHOW(cuInit(0));
    SHOW(cuMemAlloc(&memory, 4));
    SHOW(cuCtxSynchronize());
    SHOW(cuCtxPopCurrent(&current));
    SHOW(cuDeviceGet(&count, 99));
    SHOW(cuDevicePrimaryCtxRelease(0));
    MUST(cuDevicePrimaryCtxRetain(&primary, 0));
    MUST(cuCtxSetCurrent(primary));
    SHOW(cuDevicePrimaryCtxRelease(0));
    MUST(cuDevicePrimaryCtxGetState(0, &flags, &active));
    SHOW(active);
    SHOW(cuMemAlloc(&memory, 4));
    MUST(cuDevicePrimaryCtxRetain(&current, 0));
    SHOW(current == primary);
    SHOW(cuMemAlloc(&memory, 0));
    SHOW(cuMemAlloc(&memory, 4));
    SHOW(cuMemFree(0));
    SHOW(cuDevicePrimaryCtxReset(0));
    MUST(cuDevicePrimaryCtxGetState(0, &flags, &active));
    SHOW(active);
    SHOW(cuMemAlloc(&memory, 4));
    MUST(cuDevicePrimaryCtxRetain(&current, 0));
}

void contexts() {
    CUcontext own, current;
    CUdeviceptr memory;
    CUevent event;
    CUstream stream;
    MUST(cuStreamCreate(&stream, 0));
    MUST(cuCtxCreate(&own, nullptr, 0, 0));
    MUST(cuMemAlloc(&memory, 4));
    MUST(cuEventCreate(&event, 0));
    SHOW(cuEventRecord(event, stream));
    SHOW(cuStreamWaitEvent(stream, event, 0));
    SHOW(cuCtxRecordEvent(own, event));
    SHOW(cuCtxWaitEvent(own, event));
    SHOW(cuCtxEnablePeerAccess(primary, 0));
    SHOW(cuCtxDestroy(own));
    MUST(cuCtxGetCurrent(&current));
    SHOW(current == primary);
    SHOW(cuMemFree(memory));
    SHOW(cuCtxDestroy(primary));
    SHOW(cuCtxSetCurrent(nullptr));
    SHOW(cuStreamSynchronize(stream));
    SHOW(cuStreamSynchronize(nullptr));
    MUST(cuCtxSetCurrent(primary));
}

void modules() {
    CUmodule module;
    CUfunction function;
    CUdeviceptr bias, out;
    size_t size;
    char log[1000] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log};
    SHOW(cuModuleLoad(&module, "/no/such/file"));
    SHOW(cuModuleLoadData(&module, nullptr));
    SHOW(cuModuleLoadData(&module, "nonsense"));
    SHOW(cuModuleLoadData(&module, ""));
    SHOW(cuModuleLoadData(&module, (header + twice_declared + store).c_str()));
    SHOW(cuModuleLoadDataEx(&module, (header + ".entry k() { mov.b32 ]; }").c_str(), 2, options,
        values));
    SHOW(strlen(log) > 0 && (size_t)values[1] < sizeof log);
    MUST(cuModuleLoadData(&module, whole.c_str()));
    SHOW(cuModuleGetFunction(&function, module, "twice"));
    SHOW(cuModuleGetGlobal(&bias, &size, module, "other"));
    MUST(cuModuleGetFunction(&function, module, "store"));
    MUST(cuModuleGetGlobal(&bias, &size, module, "bias"));
    SHOW(run(function, 10));
    MUST(cuMemsetD32(bias, 100, 1));
    SHOW(run(function, 10));

    MUST(cuMemAlloc(&out, 4));
    struct { int value; CUdeviceptr out; } packed = {4, out};
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
        CU_LAUNCH_PARAM_END};
    void *arguments[] = {&packed.value, &out};
    size = sizeof packed;
    SHOW(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
    SHOW(word_at(out));
    SHOW(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, extra));
    SHOW(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr));
    SHOW(cuLaunchKernel(function, 0, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    SHOW(cuLaunchKernel(function, 1, 1, 1, 1025, 1, 1, 0, 0, arguments, nullptr));
    SHOW(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    size = 24;
    SHOW(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
    SHOW(cuModuleUnload(module));
}

void libraries() {
    CUlibrary library;
    CUkernel kernel;
    CUfunction function;
    CUcontext other;
    CUdeviceptr bias;
    MUST(cuLibraryLoadData(&library, whole.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    SHOW(cuLibraryGetKernel(&kernel, library, "other"));
    SHOW(cuLibraryGetManaged(&bias, nullptr, library, "bias"));
    MUST(cuLibraryGetKernel(&kernel, library, "store"));
    MUST(cuLibraryGetGlobal(&bias, nullptr, library, "bias"));
    MUST(cuMemsetD32(bias, 50, 1));
    MUST(cuKernelGetFunction(&function, kernel));
    SHOW(run(function, 1));
    SHOW(run((CUfunction)kernel, 2));
    // Each context has its own variables.
    MUST(cuCtxCreate(&other, nullptr, 0, 0));
    SHOW(run((CUfunction)kernel, 2));
    MUST(cuCtxDestroy(other));
    SHOW(cuLibraryUnload(library));
}

// Links two texts, and runs the result.
int link(std::string first, std::string second) {
    CUlinkState state;
    CUmodule module;
    CUfunction function;
    void *image;
    size_t size;
    MUST(cuLinkCreate(0, nullptr, nullptr, &state));
    for (auto text : {header + first, header + second})
        if (int code = cuLinkAddData(state, CU_JIT_INPUT_PTX, &text[0], text.size() + 1, "", 0,
            nullptr, nullptr))
            return -code;
    if (int code = cuLinkComplete(state, &image, &size)) return -code;
    std::string kept((char *)image, size);
    MUST(cuLinkDestroy(state));
    MUST(cuModuleLoadData(&module, kept.data()));
    MUST(cuModuleGetFunction(&function, module, "store"));
    return run(function, 21);
}

void linking() {
    SHOW(link(twice_declared + store, twice));
    SHOW(link(twice_declared + store, ""));
    SHOW(link(twice_declared + store, "nonsense"));
}

void describe(const char *what, CUdeviceptr address) {
    printf("%s:", what);
    for (int number : {1, 2, 3, 4, 6, 8, 9, 10, 11, 12, 13, 16}) {
        auto attribute = (CUpointer_attribute)number;
        uint64_t alone = 0, together = 0;
        void *place = &together;
        int code = cuPointerGetAttribute(&alone, attribute, address);
        MUST(cuPointerGetAttributes(1, &attribute, &place, address));
        auto name = [&](uint64_t value) {
            return value == address ? "self" : value == address - 4 ? "start" :
                value == (uint64_t)primary ? "context" : std::to_string(value);
        };
        printf(" %d=%s/%s", number, code ? "error" : name(alone).c_str(), name(together).c_str());
    }
    puts("");
}

void pointers() {
    CUdeviceptr device, managed, start;
    void *pinned;
    size_t size;
    int local;
    MUST(cuMemAlloc(&device, 100));
    MUST(cuMemAllocManaged(&managed, 100, CU_MEM_ATTACH_GLOBAL));
    MUST(cuMemAllocHost(&pinned, 100));
    describe("device", device + 4);
    describe("managed", managed + 4);
    describe("pinned", (CUdeviceptr)pinned + 4);
    describe("pageable", (CUdeviceptr)&local);
    SHOW(cuMemGetAddressRange(&start, &size, device + 99));
    SHOW(size);
    SHOW(cuMemGetAddressRange(&start, &size, 16));
    SHOW(cuMemsetD32(device + 2, 0, 1));
    SHOW(cuMemsetD2D16(device, 8, 0x1234, 2, 4));
    SHOW(word_at(device + 24));
    CUDA_MEMCPY2D row = {};
    row.srcMemoryType = row.dstMemoryType = CU_MEMORYTYPE_DEVICE;
    row.srcDevice = device, row.dstDevice = device + 32, row.WidthInBytes = 32, row.Height = 1;
    SHOW(cuMemcpy2D(&row));
    SHOW(cuMemcpyHtoD((CUdeviceptr)&local, &size, 4));
    SHOW(cuMemcpyDtoD(device, (CUdeviceptr)pinned, 4));
}

void stream_values() {
    CUstream waiter, writer;
    CUdeviceptr words;
    MUST(cuStreamCreate(&waiter, CU_STREAM_NON_BLOCKING));
    MUST(cuStreamCreate(&writer, CU_STREAM_NON_BLOCKING));
    MUST(cuMemAlloc(&words, 16));
    MUST(cuMemsetD8(words, 0, 16));
    MUST(cuCtxSynchronize());
    SHOW(cuStreamWaitValue32(waiter, words, 5, CU_STREAM_WAIT_VALUE_GEQ));
    SHOW(cuStreamWriteValue64(waiter, words + 8, 77, 0));
    SHOW(cuStreamQuery(waiter));
    SHOW(cuStreamWriteValue32(writer, words, 6, 0));
    SHOW(cuStreamSynchronize(waiter));
    SHOW(word_at(words + 8));
}

void virtual_memory() {
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED,
        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR};
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory, imported;
    CUdeviceptr base;
    size_t grain;
    int descriptor;
    unsigned long long flags;
    MUST(cuMemGetAllocationGranularity(&grain, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    SHOW(grain);
    SHOW(cuMemCreate(&memory, 100, &properties, 0));
    SHOW(cuMemCreate(&memory, grain, &properties, 0));
    SHOW(cuMemAddressReserve(&base, 100, 0, 0, 0));
    SHOW(cuMemAddressReserve(&base, 3 * grain, 0, 0, 0));
    SHOW(cuMemExportToShareableHandle(&descriptor, memory, properties.requestedHandleTypes, 0));
    SHOW(cuMemImportFromShareableHandle(&imported, (void *)(intptr_t)descriptor,
        properties.requestedHandleTypes));
    SHOW(cuMemMap(base, grain, 0, memory, 0));
    SHOW(cuMemMap(base, grain, 0, memory, 0));
    SHOW(cuMemMap(base + grain, grain, 0, imported, 0));
    SHOW(cuMemRelease(memory));
    SHOW(cuMemsetD8(base, 0, 4));
    SHOW(cuMemSetAccess(base, 3 * grain, &access, 1));
    SHOW(cuMemSetAccess(base, 2 * grain, &access, 1));
    SHOW(cuMemGetAccess(&flags, &access.location, base + grain));
    SHOW(flags);
    // The two halves are the same memory.
    SHOW(cuMemsetD32(base + grain - 4, 9, 2));
    SHOW(word_at(base));
    SHOW(cuMemFree(base));
    SHOW(cuMemAddressFree(base, 3 * grain));
    SHOW(cuMemUnmap(base, 2 * grain));
    SHOW(cuMemAddressFree(base, 3 * grain));
}

void entry_points() {
    auto find = [](const char *name, int version, int flags = 0) {
        void *function = nullptr;
        CUdriverProcAddressQueryResult status = CU_GET_PROC_ADDRESS_SUCCESS;
        int code = cuGetProcAddress(name, &function, version, flags, &status);
        printf("%s at %d: %d, status %d, found %d\n", name, version, code, status, function !=
            nullptr);
        return function;
    };
    SHOW(find("cuCtxCreate", 12000) != find("cuCtxCreate", 13000));
    SHOW(find("cuMemcpyHtoD", 13000) == find("cuMemcpyHtoD", 3020));
    SHOW(find("cuMemcpyHtoD", 13000) != find("cuMemcpyHtoD", 13000,
        CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM));
    find("cuMemAllocAsync", 10000);
    find("cuNonsense", 13000);
    find("cuMemAlloc_v2", 13000);
    find("cuInit", 99000);
    for (int code : {0, 1, 2, 9, 201, 700}) {
        const char *name, *text;
        int status = cuGetErrorName((CUresult)code, &name) + cuGetErrorString((CUresult)code,
            &text);
        printf("%d: %s, %s\n", code, status ? "unknown" : name, status ? "unknown" : text);
    }
}

int main() {
    SECTION(initialisation);
    SECTION(contexts);
    SECTION(modules);
    SECTION(libraries);
    SECTION(linking);
    SECTION(pointers);
    SECTION(stream_values);
    SECTION(virtual_memory);
    SECTION(entry_points);
}

// Allocating, freeing and copying with the runtime API, rightly and wrongly.
#include "transcript.h"

__device__ int table[4] = {1, 2, 3, 4};
__constant__ int factor = 7;
__managed__ int counter = 40;

__global__ void scale(int *values) { values[threadIdx.x] = table[threadIdx.x] * factor; }
__global__ void count() { atomicAdd(&counter, 1); }

void allocation() {
    char *p, *pinned, local;
    size_t pitch;
    SHOW(cudaMalloc(&p, 0));
    SHOW(p == nullptr);
    SHOW(cudaMalloc(nullptr, 4));
    SHOW(cudaMalloc(&p, 1ull << 50));
    SHOW(cudaMalloc(&p, SIZE_MAX));
    SHOW(cudaPeekAtLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaMallocManaged(&p, 0));
    SHOW(cudaMallocManaged(&p, 4, 0));
    SHOW(cudaMallocHost(&p, 0));
    SHOW(cudaHostAlloc(&p, 4, 64));
    SHOW(cudaMallocPitch(&p, &pitch, 100, 3));
    SHOW(pitch);
    SHOW((uintptr_t)p % 512);
    MUST(cudaMallocHost(&pinned, 64));
    SHOW(cudaFree(nullptr));
    SHOW(cudaFree(p + 1));
    SHOW(cudaFree(&local));
    SHOW(cudaFree(pinned));
    SHOW(cudaFreeHost(p));
    SHOW(cudaFreeHost(&local));
    SHOW(cudaFreeHost(pinned));
    SHOW(cudaFree(p));
    SHOW(cudaFree(p));
}

void copies() {
    char host[2048] = {1, 2, 3}, other[2048] = {}, *a = zeros<char>(1000), *b = zeros<char>(1000);
    SHOW(cudaMemcpy(a, host, 1000, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(a, host, 1001, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(host, a + 999, 2, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(nullptr, host, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(a, nullptr, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(a, host, 4, (cudaMemcpyKind)9));
    SHOW(cudaMemcpy(other, host, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(other, host, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(other, host, 4, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(other, a, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(a, host, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(a, host, 4, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(other, a, 4, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(b, a, 4, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(b, a, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(other, a, 4, cudaMemcpyHostToHost));
    SHOW(cudaMemcpy(other, host, 4, cudaMemcpyDefault));
    SHOW(cudaMemset(a, 0, 1001));
    SHOW(cudaMemset(host, 0, 4));
    SHOW(cudaMemset(nullptr, 0, 0));
    SHOW(cudaMemcpy2D(a, 8, host, 16, 10, 2, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(a, 8, host, 16, 10, 1, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy2D(a, 100, host, 16, 10, 11, cudaMemcpyHostToDevice));
    SHOW(cudaMemset2D(a, 8, 0, 10, 2));
    SHOW(cudaMemset2D(b, 100, 0x105, 3, 10));
    SHOW(cudaMemcpy2D(other, 4, b + 1, 100, 4, 10, cudaMemcpyDeviceToHost));
    SHOW(other[36] + other[37] + other[38] + other[39]);
}

void large_copies() {
    const size_t size = 9 << 20;
    std::vector<unsigned> in(size / 4), out(size / 4);
    for (size_t i = 0; i < in.size(); i++) in[i] = i * 2654435761u;
    char *a = zeros<char>(size), *b = zeros<char>(size);
    MUST(cudaMemcpy(a, in.data(), size, cudaMemcpyHostToDevice));
    MUST(cudaMemcpy2D(b, 3072, a, 3072, 3072, size / 3072, cudaMemcpyDeviceToDevice));
    MUST(cudaMemset(b + 4, 0, size / 2));
    MUST(cudaMemcpy(out.data(), b, size, cudaMemcpyDeviceToHost));
    memset(&in[1], 0, size / 2);
    SHOW(in == out);
}

void symbols() {
    int values[4] = {5, 6, 7, 8}, *address, *result = zeros<int>(4);
    size_t size;
    SHOW(cudaMemcpyToSymbol(table, values, 8, 8));
    SHOW(cudaMemcpyToSymbol(table, values, 8, 12));
    SHOW(cudaMemcpyToSymbol(table, values, 8, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpyFromSymbol(values, table, 8, 0, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpyToSymbol(values, values, 4));
    SHOW(cudaMemcpyToSymbol(table, values, 0, 100));
    SHOW(cudaMemcpy(table, values, 4, cudaMemcpyHostToDevice));
    SHOW(cudaGetSymbolSize(&size, table));
    SHOW(size);
    SHOW(cudaGetSymbolAddress((void **)&address, table));
    SHOW(cudaFree(address));
    scale<<<1, 4>>>(result);
    SHOW(fetch(result + 1) + fetch(result + 3));
    counter++;
    count<<<2, 3>>>();
    MUST(cudaDeviceSynchronize());
    SHOW(counter);
    SHOW(cudaMemcpyToSymbol(counter, values, 4));
    MUST(cudaDeviceSynchronize());
    SHOW(counter);
}

void describe(const char *what, void *pointer) {
    cudaPointerAttributes it;
    int code = cudaPointerGetAttributes(&it, pointer);
    printf("%s: %d, type %d, device %d, device pointer %d, host pointer %d\n", what, code, it.type,
           it.device, it.devicePointer == pointer, it.hostPointer == pointer);
}

void registered_memory() {
    int *own = (int *)aligned_alloc(4096, 8192), *alias, *pinned, *managed, *device = zeros<int>(4);
    unsigned flags;
    SHOW(cudaHostGetDevicePointer(&alias, own, 0));
    SHOW(cudaHostUnregister(own));
    SHOW(cudaHostRegister(own, 0, 0));
    SHOW(cudaHostRegister((void *)4096, 4096, 0));
    SHOW(cudaHostRegister(own, 8192, cudaHostRegisterMapped));
    SHOW(cudaHostRegister(own + 4, 16, 0));
    SHOW(cudaHostGetDevicePointer(&alias, own + 1, 0));
    scale<<<1, 4>>>(alias);
    MUST(cudaDeviceSynchronize());
    SHOW(own[2]);
    MUST(cudaHostAlloc(&pinned, 16, cudaHostAllocPortable));
    MUST(cudaMallocManaged(&managed, 16));
    SHOW(cudaHostGetFlags(&flags, pinned));
    SHOW(flags);
    SHOW(cudaHostRegister(pinned, 16, 0));
    SHOW(cudaHostGetDevicePointer(&alias, device, 0));
    describe("device", device + 1);
    describe("pinned", pinned + 1);
    describe("managed", managed + 1);
    describe("registered", own + 1);
    SHOW(cudaFreeHost(own));
    SHOW(cudaHostUnregister(own + 1));
    SHOW(cudaHostUnregister(own));
    describe("pageable", own);
    describe("null", nullptr);
}

void advice() {
    const size_t page = 1 << 16;
    char *managed;
    auto read = [&](cudaMemRangeAttribute attribute, size_t size) {
        int value;
        MUST(cudaMemRangeGetAttribute(&value, 4, attribute, managed, size));
        return value;
    };
    MUST(cudaMallocManaged(&managed, 2 * page));
    cudaMemLocation device = {cudaMemLocationTypeDevice, 0}, host = {cudaMemLocationTypeHost, 0};
    SHOW(cudaMemAdvise(managed, page, cudaMemAdviseSetReadMostly, device));
    SHOW(read(cudaMemRangeAttributeReadMostly, page));
    SHOW(read(cudaMemRangeAttributeReadMostly, 2 * page));
    SHOW(read(cudaMemRangeAttributePreferredLocation, page));
    SHOW(cudaMemAdvise(managed, page, cudaMemAdviseSetPreferredLocation, host));
    SHOW(read(cudaMemRangeAttributePreferredLocation, page));
    SHOW(cudaMemPrefetchAsync(managed, 2 * page, device, 0));
    SHOW(read(cudaMemRangeAttributeLastPrefetchLocation, page));
    SHOW(cudaMemPrefetchAsync(zeros<int>(), 4, device, 0));
    SHOW(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachGlobal));
}

void pools() {
    cudaStream_t stream;
    cudaMemPool_t pool;
    int *first, *second;
    auto read = [&](cudaMemPoolAttr attribute) {
        uint64_t value;
        MUST(cudaMemPoolGetAttribute(pool, attribute, &value));
        return value;
    };
    MUST(cudaStreamCreate(&stream));
    MUST(cudaDeviceGetDefaultMemPool(&pool, 0));
    SHOW(cudaMemPoolDestroy(pool));
    SHOW(cudaMallocAsync(&first, 4 << 20, stream));
    SHOW(read(cudaMemPoolAttrUsedMemCurrent));
    scale<<<1, 4, 0, stream>>>(first);
    SHOW(cudaFreeAsync(first, stream));
    SHOW(cudaMallocAsync(&second, 4 << 20, stream));
    SHOW(first == second);
    SHOW(cudaFreeAsync(second, stream));
    SHOW(cudaStreamSynchronize(stream));
    SHOW(read(cudaMemPoolAttrUsedMemHigh));
    SHOW(read(cudaMemPoolAttrReservedMemCurrent));
    uint64_t all = UINT64_MAX;
    SHOW(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &all));
    SHOW(cudaMallocAsync(&first, 100, stream));
    SHOW(cudaFree(first));
    SHOW(cudaStreamSynchronize(stream));
    SHOW(read(cudaMemPoolAttrReservedMemCurrent) > 0);
    SHOW(cudaMemPoolTrimTo(pool, 0));
    SHOW(read(cudaMemPoolAttrReservedMemCurrent));
    SHOW(cudaMallocAsync(&first, 1ull << 50, stream));
    SHOW(cudaFreeAsync(zeros<int>(), stream));
    SHOW(cudaFreeAsync(&all, stream));
    SHOW(cudaMallocAsync(&first, 0, stream));

    cudaMemPoolProps properties = {cudaMemAllocationTypePinned};
    properties.location = {cudaMemLocationTypeDevice, 0};
    SHOW(cudaMemPoolCreate(&pool, &properties));
    SHOW(cudaMallocFromPoolAsync(&first, 16, pool, stream));
    SHOW(cudaMemPoolDestroy(pool));
    scale<<<1, 4, 0, stream>>>(first);
    SHOW(fetch(first));
    SHOW(cudaFreeAsync(first, stream));
}

void reset() {
    int *before = zeros<int>(), first;
    cudaStream_t stream;
    SHOW(cudaDeviceReset());
    SHOW(cudaFree(before));
    SHOW(cudaMemcpyFromSymbol(&first, table, 4, 8));
    SHOW(first);
    SHOW(cudaStreamCreate(&stream));
}

int main() {
    SECTION(allocation);
    SECTION(copies);
    SECTION(large_copies);
    SECTION(symbols);
    SECTION(registered_memory);
    SECTION(advice);
    SECTION(pools);
    SECTION(reset);
}

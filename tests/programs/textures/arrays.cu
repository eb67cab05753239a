// Making and describing arrays, and copies and fills in up to three dimensions.
#include <numeric>

#include "../api/transcript.h"
#include "digest.h"

const auto FLOAT = cudaCreateChannelDesc<float>();
const auto H2D = cudaMemcpyHostToDevice, D2H = cudaMemcpyDeviceToHost, D2D = cudaMemcpyDeviceToDevice;
const unsigned LAYERED = cudaArrayLayered, CUBE = cudaArrayCubemap, GATHER = cudaArrayTextureGather;
cudaArray_t last;
uint8_t host[4096];

int make(cudaExtent extent, unsigned flags = 0, cudaChannelFormatDesc format = FLOAT) {
    return cudaMalloc3DArray(&last, &format, extent, flags);
}

int make_of(int kind, int x, int y = 0, int z = 0, int w = 0) {
    return make({8, 8}, 0, {x, y, z, w, cudaChannelFormatKind(kind)});
}

void describe(cudaArray_t array) {
    cudaChannelFormatDesc f;
    cudaExtent extent;
    unsigned flags;
    CUDA_ARRAY3D_DESCRIPTOR driver;
    MUST(cudaArrayGetInfo(&f, &extent, &flags, array));
    MUST(cuArray3DGetDescriptor(&driver, (CUarray)array));
    printf("%zu x %zu x %zu, flags %u, kind %d of %d %d %d %d, format %#x of %u\n", extent.width,
           extent.height, extent.depth, flags, f.f, f.x, f.y, f.z, f.w, driver.Format, driver.NumChannels);
}

void shapes() {
    SHOW(make({0}));
    SHOW(make({4, 0, 4}));
    SHOW(make({4, 4}, LAYERED));
    SHOW(make({4, 5, 6}, CUBE));
    SHOW(make({4, 4, 12}, CUBE));
    SHOW(make({4, 4, 7}, CUBE | LAYERED));
    SHOW(make({4, 4, 4}, GATHER));
    SHOW(make({4, 4}, 0x1000));
    SHOW(make({131072}));
    SHOW(make({131073}));
    SHOW(make({4, 65537}));
    SHOW(make({4, 4, 16385}));
    SHOW(make({4, 4, 2049}, LAYERED));
    SHOW(make({16384, 16384, 16384}));
    SHOW(make({4, 0, 3}, LAYERED, cudaCreateChannelDescHalf2()));
    describe(last);
    SHOW(cudaFreeArray(last));
    SHOW(cudaFreeArray(nullptr));
    SHOW(cuArrayDestroy(nullptr));
}

void formats() {
    SHOW(make_of(cudaChannelFormatKindFloat, 8));
    SHOW(make_of(cudaChannelFormatKindUnsigned, 8, 8, 8));
    SHOW(make_of(cudaChannelFormatKindUnsigned, 8, 16));
    SHOW(make_of(cudaChannelFormatKindUnsignedNormalized8X1, 16));
    SHOW(make_of(cudaChannelFormatKindUnsignedNormalized8X2, 8, 8));
    describe(last);
    SHOW(make_of(cudaChannelFormatKindUnsignedBlockCompressed6H, 16, 16, 16));
    describe(last);
    SHOW(make_of(cudaChannelFormatKindUnsignedNormalized1010102, 10, 10, 10, 2));
    describe(last);
}

void mipmaps() {
    const struct { cudaExtent extent; unsigned levels, flags; } shapes[] = {
        {{16, 4}, 0}, {{17, 4}, 99}, {{4, 4, 64}, 99, LAYERED}, {{4, 4, 64}, 99}, {{20}, 3},
    };
    for (auto [extent, levels, flags] : shapes) {
        cudaMipmappedArray_t mipmap;
        MUST(cudaMallocMipmappedArray(&mipmap, &FLOAT, extent, levels, flags));
        unsigned count = 0;
        for (cudaArray_t level; cudaGetMipmappedArrayLevel(&level, mipmap, count) == 0; count++) last = level;
        printf("%u levels, down to ", count);
        describe(last);
        MUST(cudaFreeMipmappedArray(mipmap));
    }
}

// A copy of an array of 8 x 4 x `depth` floats, from the host.
cudaMemcpy3DParms upload(cudaArray_t array, size_t depth) {
    return {nullptr, {}, {host, 32, 8, 4}, array, {}, {}, {8, 4, depth}, cudaMemcpyDefault};
}

cudaArray_t counting(size_t depth = 0) {
    MUST(make({8, 4, depth}));
    cudaMemcpy3DParms copy = upload(last, depth ? depth : 1);
    MUST(cudaMemcpy3D(&copy));
    return last;
}

unsigned contents(cudaArray_t array, size_t depth = 1) {
    uint8_t bytes[512];
    cudaMemcpy3DParms copy = {array, {}, {}, nullptr, {}, {bytes, 32, 8, 4}, {8, 4, depth}, D2H};
    MUST(cudaMemcpy3D(&copy));
    return digest(bytes, 128 * depth);
}

void flat_copies() {
    cudaArray_t a = counting(), b = counting();
    char *device = zeros<char>(4096);
    uint8_t back[256] = {};
    SHOW(cudaMemcpy2DToArray(a, 4, 0, host, 32, 32, 4, H2D));
    SHOW(cudaMemcpy2DToArray(a, 0, 1, host, 32, 32, 4, H2D));
    SHOW(cudaMemcpy2DToArray(a, 0, 0, host, 16, 32, 4, H2D));
    SHOW(cudaMemcpy2DToArray(a, 0, 0, host, 16, 32, 1, H2D));
    SHOW(cudaMemcpy2DToArray(a, 0, 0, host, 32, 32, 4, D2H));
    SHOW(cudaMemcpy2DToArray(a, 0, 0, host, 32, 32, 4, D2D));
    SHOW(cudaMemcpy2DToArray(nullptr, 0, 0, host, 32, 32, 4, H2D));
    SHOW(cudaMemcpyToArray(a, 8, 1, host, 96, H2D));
    // A GPU copies what fits before it refuses the rest.
    MUST(cudaMemcpyToArray(a, 8, 1, host, 88, H2D));
    SHOW(cuMemcpyHtoA((CUarray)a, 0, host, 64));
    MUST(cudaMemcpy2DToArray(a, 8, 1, host + 200, 20, 12, 2, H2D));
    MUST(cudaMemcpyToArray(b, 8, 1, host + 100, 60, H2D));
    MUST(cuMemcpyHtoA((CUarray)b, 4, host + 7, 8));
    SHOW(contents(a));
    SHOW(contents(b));
    MUST(cudaMemcpy2DArrayToArray(b, 16, 2, a, 8, 1, 12, 2, D2D));
    MUST(cudaMemcpyArrayToArray(a, 0, 3, b, 12, 0, 28, D2D));
    MUST(cuMemcpyAtoA((CUarray)a, 4, (CUarray)b, 0, 16));
    MUST(cudaMemcpy2DFromArrayAsync(device, 64, a, 4, 0, 28, 4, D2D));
    MUST(cudaMemcpy(back, device, sizeof back, D2H));
    SHOW(unsigned(digest(back, sizeof back)));
    CUDA_MEMCPY2D copy = {4, 1, CU_MEMORYTYPE_ARRAY, nullptr, 0, (CUarray)b, 0, 3, 2, CU_MEMORYTYPE_HOST, back, 0, nullptr, 40, 24, 3};
    MUST(cuMemcpy2D(&copy));
    MUST(cudaMemcpyFromArray(back + 200, b, 20, 1, 50, D2H));
    SHOW(unsigned(digest(back, sizeof back)));
}

// Runs the copy of a whole volume, with some changes.
#define CHANGED(...) [&] { auto p = upload(volume, 3); __VA_ARGS__; return cudaMemcpy3D(&p); }()

void boxes() {
    cudaArray_t volume = counting(3), other = counting(3);
    char *device = zeros<char>(4096);
    SHOW(CHANGED(p.extent.depth = 4));
    SHOW(CHANGED(p.extent.depth = 0));
    SHOW(CHANGED(p.dstPos.x = 1));
    SHOW(CHANGED(p.srcPos.y = 1));
    SHOW(CHANGED(p.srcPtr.pitch = 16));
    SHOW(CHANGED(p.srcPtr.ysize = 2));
    SHOW(CHANGED(p.srcArray = other));
    SHOW(CHANGED(p.kind = D2H));
    SHOW(CHANGED(p.kind = cudaMemcpyKind(9)));
    SHOW(CHANGED(p.dstArray = nullptr; p.dstPtr = {device, 4, 8, 4}));
    SHOW(CHANGED(p.srcPos = {4, 1, 2}; p.dstPos = {2, 1, 1}; p.extent = {5, 2, 2}));
    SHOW(contents(volume, 3));
    SHOW(CHANGED(p.srcPtr = {}; p.srcArray = other; p.srcPos = {3, 2, 0}; p.extent = {4, 2, 3}));
    SHOW(contents(volume, 3));

    cudaMemcpy3DBatchOp op = {{cudaMemcpyOperandTypePointer}, {cudaMemcpyOperandTypeArray}, {3, 2, 2}, cudaMemcpySrcAccessOrderStream};
    op.src.op.ptr = {host + 64, 5, 0};
    op.dst.op.array = {volume, {1, 2, 1}};
    SHOW(cudaMemcpy3DBatchAsync(1, &op, 0, cudaStreamPerThread));
    MUST(cudaDeviceSynchronize());
    SHOW(contents(volume, 3));
}

void fills() {
    cudaPitchedPtr box;
    MUST(cudaMalloc3D(&box, {100, 3, 2}));
    printf("pitch %zu, %zu x %zu\n", box.pitch, box.xsize, box.ysize);
    SHOW(cudaMemset3D(box, 1, {box.pitch + 1, 3, 2}));
    SHOW(cudaMemset3D(box, 1, {8, 4, 1}));
    SHOW(cudaMemset3D(box, 1, {8, 3, 0}));
    MUST(cudaMemset3D(box, 1, {box.pitch, 3, 2}));
    MUST(cudaMemset3DAsync(box, 2, {7, 2, 2}));
    MUST(cudaMemcpy(host, box.ptr, box.pitch * 6, D2H));
    SHOW(unsigned(digest(host, box.pitch * 6)));
}

int main() {
    std::iota(host, host + sizeof host, 0);
    APART(shapes);
    APART(formats);
    APART(mipmaps);
    APART(flat_copies);
    APART(boxes);
    APART(fills);
}

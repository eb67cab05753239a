// Making, describing, querying and destroying texture objects.
#include "../api/transcript.h"

const auto FLOAT = cudaCreateChannelDesc<float>(), BYTE = cudaCreateChannelDesc<uint8_t>();
cudaTextureObject_t texture;

cudaResourceDesc array_of(cudaChannelFormatDesc format, cudaExtent extent = {4, 4}, unsigned flags = 0) {
    cudaResourceDesc resource = {cudaResourceTypeArray};
    MUST(cudaMalloc3DArray(&resource.res.array.array, &format, extent, flags));
    return resource;
}

cudaResourceDesc linear(void *address, size_t size) {
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {address, FLOAT, size};
    return resource;
}

cudaResourceDesc pitched(void *address, size_t width, size_t height, size_t pitch) {
    cudaResourceDesc resource = {cudaResourceTypePitch2D};
    resource.res.pitch2D = {address, FLOAT, width, height, pitch};
    return resource;
}

int create(cudaResourceDesc resource, cudaTextureDesc sampler = {}, const cudaResourceViewDesc *view = nullptr) {
    return cudaCreateTextureObject(&texture, &resource, &sampler, view);
}

// A sampler with one setting changed.
#define WITH(setting) [] { cudaTextureDesc sampler = {}; sampler.setting; return sampler; }()

void show_words(const void *words, size_t size) {
    for (size_t i = 0; i < size / 4; i++) printf("%x ", ((const unsigned *)words)[i]);
    printf("\n");
}

void resources() {
    // A GPU takes host memory that happens to be aligned.
    alignas(512) char stack[128];
    char *device = zeros<char>(4096), *host = stack + 64;
    SHOW(create(linear(device + 512, 64)));
    SHOW(create(linear(device + 256, 64)));
    SHOW(create(linear(device, 0)));
    SHOW(create(linear(nullptr, 64)));
    SHOW(create(linear(host, 64)));
    SHOW(create(pitched(device, 8, 4, 48)));
    SHOW(create(pitched(device + 32, 8, 4, 32)));
    SHOW(create(pitched(device, 8, 70000, 32)));
    SHOW(create({cudaResourceTypeArray}));
    SHOW(create({cudaResourceType(9)}));
    SHOW(create(pitched(device, 8, 4, 64)));
    cudaResourceDesc resource;
    CUDA_RESOURCE_DESC driver;
    MUST(cudaGetTextureObjectResourceDesc(&resource, texture));
    MUST(cuTexObjectGetResourceDesc(&driver, texture));
    SHOW(resource.resType == cudaResourceTypePitch2D && resource.res.pitch2D.devPtr == device);
    show_words(&resource.res.pitch2D.desc, sizeof FLOAT);
    show_words(&resource.res.pitch2D.width, 3 * sizeof(size_t));
    show_words(&driver.res.pitch2D.format, 4 * sizeof(size_t));
    cudaSurfaceObject_t surface;
    SHOW(cudaCreateSurfaceObject(&surface, &resource));
    SHOW(cudaDestroyTextureObject(texture));
    SHOW(cudaDestroyTextureObject(0));
    SHOW(cudaGetTextureObjectResourceDesc(&resource, 9999));
}

void samplers() {
    SHOW(create(array_of(BYTE), WITH(filterMode = cudaFilterModeLinear)));
    SHOW(create(array_of(BYTE), WITH(mipmapFilterMode = cudaFilterModeLinear)));
    SHOW(create(array_of(FLOAT), WITH(readMode = cudaReadModeNormalizedFloat)));
    SHOW(create(array_of(FLOAT), WITH(addressMode[0] = cudaTextureAddressMode(7))));
    SHOW(create(array_of(FLOAT), WITH(filterMode = cudaTextureFilterMode(7))));
    SHOW(create(array_of(FLOAT), WITH(seamlessCubemap = 1)));
    SHOW(create(array_of(FLOAT), WITH(maxAnisotropy = 40)));
    SHOW(create(array_of(FLOAT), WITH(maxMipmapLevelClamp = 99)));
    for (auto format : {FLOAT, BYTE}) {
        cudaTextureDesc sampler = {{cudaAddressModeWrap, cudaAddressModeMirror, cudaAddressModeBorder}};
        sampler.borderColor[1] = 2, sampler.mipmapLevelBias = 0.5f, sampler.normalizedCoords = 1;
        MUST(create(array_of(format), sampler));
        CUDA_TEXTURE_DESC driver;
        MUST(cudaGetTextureObjectTextureDesc(&sampler, texture));
        MUST(cuTexObjectGetTextureDesc(&driver, texture));
        // NVIDIA's driver does not give the border back.
        sampler.borderColor[1] = 0;
        show_words(&sampler, sizeof sampler);
        show_words(&driver, offsetof(CUDA_TEXTURE_DESC, borderColor));
    }
}

__global__ void read_layer(cudaTextureObject_t texture, int layer, uchar4 *out) {
    *out = tex2DLayered<uchar4>(texture, 1, 0, layer);
}

void views() {
    cudaResourceDesc resource = array_of(cudaCreateChannelDesc<unsigned>(), {2, 1, 4}, cudaArrayLayered);
    unsigned texels[] = {0, 0x01020304, 0, 0x11121314, 0, 0x21222324, 0, 0x31323334};
    cudaMemcpy3DParms copy = {nullptr, {}, {texels, 8, 2, 1}, resource.res.array.array, {}, {}, {2, 1, 4}, cudaMemcpyDefault};
    MUST(cudaMemcpy3D(&copy));
    cudaResourceViewDesc too_wide = {cudaResViewFormatFloat4, 2, 1, 4}, resized = {cudaResViewFormatFloat1, 3, 1, 4};
    cudaResourceViewDesc bytes = {cudaResViewFormatUnsignedChar4, 2, 1, 4, 0, 0, 1, 2};
    SHOW(create(resource, {}, &too_wide));
    SHOW(create(resource, {}, &resized));
    SHOW(create(resource, {}, &bytes));
    unsigned *out = zeros<unsigned>(3);
    for (int layer = 0; layer < 3; layer++) read_layer<<<1, 1>>>(texture, layer, (uchar4 *)out + layer);
    for (int layer = 0; layer < 3; layer++) printf("layer %d: %x\n", layer, fetch(out + layer));
    MUST(cudaGetTextureObjectResourceViewDesc(&bytes, texture));
    show_words(&bytes.width, offsetof(cudaResourceViewDesc, lastLayer) + 4 - 8);
}

#define QUERY(property, level) asm volatile(property ".b32 %0, [%1]" level ";" : "=r"(*out++) : "l"(handle))

__global__ void query_texture(cudaTextureObject_t handle, unsigned *out) {
    QUERY("txq.width", "");
    QUERY("txq.height", "");
    QUERY("txq.depth", "");
    QUERY("txq.level.width", ", 1");
    QUERY("txq.level.height", ", 2");
    QUERY("txq.level.depth", ", 1");
}

void queries() {
    const struct { cudaExtent extent; unsigned flags; } shapes[] = {
        {{20}}, {{20, 12}}, {{20, 12, 6}}, {{20, 0, 3}, cudaArrayLayered}, {{20, 12, 3}, cudaArrayLayered},
        {{8, 8, 6}, cudaArrayCubemap}, {{8, 8, 12}, cudaArrayCubemap | cudaArrayLayered},
    };
    struct Answers { unsigned words[8]; } *out = zeros<Answers>();
    for (auto [extent, flags] : shapes) {
        cudaResourceDesc resource = {cudaResourceTypeMipmappedArray};
        MUST(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &FLOAT, extent, 3, flags));
        MUST(create(resource));
        query_texture<<<1, 1>>>(texture, out->words);
        MUST(cudaGetLastError());
        Answers answers = fetch(out);
        show_words(&answers, sizeof answers);
    }
}

// Each thread reads another texture, through a handle that was kept in 32 bits.
__global__ void read_each(const unsigned *handles, float *out) {
    atomicAdd(out, tex1Dfetch<float>(handles[threadIdx.x], 0));
}

void many_in_one_warp() {
    const int COUNT = 40;
    unsigned *handles = zeros<unsigned>(COUNT);
    float *values = zeros<float>(COUNT * 128), *sum = zeros<float>();
    std::vector<cudaTextureObject_t> textures;
    for (int i = 0; i < COUNT; i++) {
        float value = i * i;
        MUST(cudaMemcpy(values + i * 128, &value, 4, cudaMemcpyDefault));
        MUST(create(linear(values + i * 128, 4)));
        MUST(cudaMemcpy(handles + i, &texture, 4, cudaMemcpyDefault));
        textures.push_back(texture);
    }
    read_each<<<1, COUNT>>>(handles, sum);
    SHOW(fetch(sum));
    for (auto each : textures) MUST(cudaDestroyTextureObject(each));
}

void null_handle() {
    read_each<<<1, 1>>>(zeros<unsigned>(), zeros<float>());
    SHOW(cudaDeviceSynchronize());
}

int main() {
    APART(resources);
    APART(samplers);
    APART(views);
    APART(queries);
    APART(many_in_one_warp);
    APART(null_handle);
}

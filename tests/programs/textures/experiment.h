// Fills a texture with random texels, looks it up at random places, and prints a digest of that.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "../api/transcript.h"
#include "digest.h"
#include "lookups.h"

enum Storage { InArray, InMipmap, InLinear, InPitched };
// Floats of similar sizes, of any size, or mostly zeros, subnormals, infinities and NaNs.
enum Texels { Similar, Wide, Special };
// Within the texture, around it too, or on the brink between texels and between weights.
enum Places { Inside, Around, Brinks };

struct Experiment {
    static constexpr int LOOKUPS = 256;

    Form form = Tex2;
    Storage storage = InArray;
    cudaExtent extent = {13, 6, 0};
    unsigned flags = 0, levels = 1;
    cudaChannelFormatDesc format = {32, 32, 32, 32, cudaChannelFormatKindFloat};
    cudaTextureDesc sampler = {};
    Texels texels = Similar;
    Places places = Around;

    // Adds the results to a digest. The inputs depend on that.
    uint64_t run(uint64_t hash) const {
        Random random{hash};
        cudaResourceDesc resource = make_resource(random);
        cudaTextureObject_t texture;
        cudaCreateTextureObject(&texture, &resource, &sampler, nullptr);
        if (cudaError_t error = cudaGetLastError()) return digest(&error, sizeof error, hash);

        static Probe *probes = zeros<Probe>(LOOKUPS);
        static float4 *results = zeros<float4>(LOOKUPS);
        std::vector<Probe> inputs(LOOKUPS);
        for (Probe &input : inputs) input = make_probe(random);
        MUST(cudaMemcpy(probes, inputs.data(), LOOKUPS * sizeof(Probe), cudaMemcpyDefault));
        look_up<<<2, LOOKUPS / 2>>>(texture, form, probes, results);
        MUST(cudaGetLastError());
        float4 outputs[LOOKUPS];
        MUST(cudaMemcpy(outputs, results, sizeof outputs, cudaMemcpyDefault));
        MUST(cudaDestroyTextureObject(texture));
        return digest(outputs, sizeof outputs, hash);
    }

  private:
    bool is_cube() const { return flags & cudaArrayCubemap; }
    bool is_compressed() const {
        return format.f >= cudaChannelFormatKindUnsignedBlockCompressed1 &&
               format.f <= cudaChannelFormatKindUnsignedBlockCompressed7SRGB;
    }

    // The bytes of a texel, or of a compressed block.
    size_t element_size() const {
        if (!is_compressed()) return (format.x + format.y + format.z + format.w) / 8;
        return format.f <= cudaChannelFormatKindUnsignedBlockCompressed1SRGB || format.y == 0 ? 8 : 16;
    }

    uint32_t make_float(Random &random, int bits) const {
        int digits = bits == 32 ? 23 : 10, one = bits == 32 ? 127 : 15;
        uint32_t fraction = random.bits() >> (32 - digits), sign = random.bits() >> 31 << (bits - 1);
        if (texels == Similar) return (one - random.between(0, 3)) << digits | fraction;
        if (texels == Wide) return sign | (one + random.between(-8, 8)) << digits | fraction;
        int exponent = random.among({0, 0, 0, 1, 2, one, one, 2 * one, 2 * one + 1});
        return sign | exponent << digits | (random.one_in(2) ? 0 : fraction);
    }

    std::vector<uint8_t> make_texels(Random &random, size_t size) const {
        std::vector<uint8_t> bytes(size);
        bool is_float = format.f == cudaChannelFormatKindFloat;
        for (size_t at = 0, step = is_float ? format.x / 8 : 1; at < size; at += step) {
            uint32_t bits = is_float ? make_float(random, format.x) : random.bits();
            memcpy(&bytes[at], &bits, step);
        }
        return bytes;
    }

    void fill(Random &random, cudaArray_t array) const {
        cudaMemcpy3DParms copy = {};
        MUST(cudaArrayGetInfo(nullptr, &copy.extent, nullptr, array));
        copy.extent.height = std::max<size_t>(copy.extent.height, 1);
        copy.extent.depth = std::max<size_t>(copy.extent.depth, 1);
        size_t span = is_compressed() ? 4 : 1;
        size_t pitch = copy.extent.width / span * element_size(), rows = copy.extent.height / span;
        auto bytes = make_texels(random, pitch * rows * copy.extent.depth);
        copy.srcPtr = {bytes.data(), pitch, pitch, rows};
        copy.dstArray = array;
        copy.kind = cudaMemcpyHostToDevice;
        MUST(is_compressed() ? cudaMemcpy2DToArray(array, 0, 0, bytes.data(), pitch, pitch, rows, copy.kind)
                             : cudaMemcpy3D(&copy));
    }

    cudaResourceDesc make_resource(Random &random) const {
        cudaResourceDesc resource = {cudaResourceType(storage)};
        if (storage == InArray) {
            MUST(cudaMalloc3DArray(&resource.res.array.array, &format, extent, flags));
            fill(random, resource.res.array.array);
        } else if (storage == InMipmap) {
            MUST(cudaMallocMipmappedArray(&resource.res.mipmap.mipmap, &format, extent, levels, flags));
            for (unsigned level = 0; level < levels; level++) {
                cudaArray_t array;
                MUST(cudaGetMipmappedArrayLevel(&array, resource.res.mipmap.mipmap, level));
                fill(random, array);
            }
        } else {
            size_t row = extent.width * element_size(), pitch = (row + 63) / 32 * 32;
            auto bytes = make_texels(random, pitch * std::max<size_t>(extent.height, 1));
            void *memory = zeros<char>(bytes.size());
            MUST(cudaMemcpy(memory, bytes.data(), bytes.size(), cudaMemcpyDefault));
            if (storage == InLinear) resource.res.linear = {memory, format, row};
            else resource.res.pitch2D = {memory, format, extent.width, extent.height, pitch};
        }
        return resource;
    }

    float make_coordinate(Random &random, double size) const {
        // A direction's largest part is a power of two, as a GPU's reciprocal is approximate.
        if (is_cube()) return random.one_in(4) ? random.between(-2, 2) / 2.0 : random.real(-1, 1);
        double unit = sampler.normalizedCoords ? 1 / size : 1;
        if (places == Inside) return random.real(0, size) * unit;
        double far = random.real(-1.5 * size, 2.5 * size);
        if (places == Around) return (random.one_in(2) ? far : random.real(-1, size + 1)) * unit;
        if (random.one_in(16)) return random.among({NAN, INFINITY, -INFINITY, -0.f, -1e-40f, -1e-9f, 3e9f});
        double brink = std::floor(far) + (random.one_in(2) ? 0 : (random.between(0, 255) + 0.5) / 256);
        return (brink + random.between(-4, 4) * size / (1 << 23)) * unit;
    }

    Probe make_probe(Random &random) const {
        Probe probe = {};
        size_t sizes[] = {extent.width, extent.height, extent.depth};
        for (int axis = 0; axis < 3; axis++) {
            probe.at[axis] = make_coordinate(random, std::max<size_t>(sizes[axis], 1));
            probe.offset[axis] = random.between(-8, 7);
        }
        int axis = random.between(0, 2);
        if (is_cube()) probe.at[axis] = random.among({-1.f, 1.f});
        probe.layer = random.between(-1, extent.depth / (is_cube() ? 6 : 1));
        probe.lod = random.real(-1.5, levels + 0.5);
        // Along one axis, the length of a gradient needs no rounding.
        probe.dx[0] = random.real(-1, 1);
        probe.dx[0] /= 1 << random.between(0, 7);
        return probe;
    }
};

// Experiments under one heading, whose digest is printed at the end of its scope.
class Series {
    std::string name;
    uint64_t hash;

  public:
    template <class... Args> Series(const char *format, Args... args) {
        char text[100];
        snprintf(text, sizeof text, format, args...);
        name = text;
        hash = digest(name.data(), name.size());
    }
    ~Series() { printf("%s: %016llx\n", name.c_str(), (unsigned long long)hash); }

    void run(const Experiment &experiment) { hash = experiment.run(hash); }
};

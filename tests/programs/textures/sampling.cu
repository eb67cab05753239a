// Lookups in every geometry, address mode, format and filter, bit for bit.
#include "experiment.h"

#define NAME_OF(name, opcode, operands) #name,
const char *const FORM_NAMES[] = {FORMS(NAME_OF) "Half2"};
const cudaTextureFilterMode FILTERS[] = {cudaFilterModePoint, cudaFilterModeLinear};
const float BORDER[] = {0.3f, -0.7f, 1.7f, 0.123456f};

struct Shape {
    Form form;
    cudaExtent extent;
    unsigned flags = 0;
    Storage storage = InArray;

    Experiment experiment() const {
        Experiment it;
        it.form = form, it.extent = extent, it.flags = flags, it.storage = storage;
        memcpy(it.sampler.borderColor, BORDER, sizeof BORDER);
        return it;
    }
};

const unsigned LAYERED = cudaArrayLayered, CUBE = cudaArrayCubemap;

// Runs an experiment with each address mode on each axis, each filter and each kind of coordinate.
void in_every_mode(Series &series, Experiment it) {
    for (int mode = 0; mode < 4; mode++)
        for (int normalized : {0, 1})
            for (auto filter : FILTERS) {
                for (int axis = 0; axis < 3; axis++)
                    it.sampler.addressMode[axis] = cudaTextureAddressMode((mode + axis) % 4);
                it.sampler.normalizedCoords = normalized;
                it.sampler.filterMode = filter;
                series.run(it);
            }
}

void addressing() {
    const Shape shapes[] = {
        {Tex1, {1}}, {Tex1, {7}}, {Tex1, {1000}}, {Tex1, {20011}}, {Tex1, {131071}},
        {Tex2, {13, 6}}, {Tex2, {13, 6}, 0, InPitched}, {Base2, {16, 16}}, {Tex3, {5, 6, 7}},
        {TexA1, {5, 0, 3}, LAYERED}, {TexA2, {5, 6, 3}, LAYERED},
        {GatherR, {13, 6}}, {GatherG, {13, 6}}, {GatherB, {7, 5, 4}, LAYERED}, {Compare2, {13, 6}},
    };
    for (const Shape &shape : shapes) {
        Series series("%s of width %zu in storage %d", FORM_NAMES[shape.form], shape.extent.width, shape.storage);
        Experiment it = shape.experiment();
        it.places = Brinks;
        in_every_mode(series, it);
    }
}

void indices_and_offsets() {
    const Shape shapes[] = {
        {Fetch1, {21}, 0, InLinear}, {Fetch2, {7, 5}}, {Fetch3, {7, 5, 4}},
        {FetchA1, {7, 0, 4}, LAYERED}, {FetchA2, {7, 5, 4}, LAYERED}, {FetchOffset2, {17, 15}},
        {Offset1, {21, 0, 2}, LAYERED}, {Offset2, {17, 15}}, {Offset3, {11, 9, 10}}, {GatherA, {13, 6}},
    };
    for (const Shape &shape : shapes) {
        Series series("%s", FORM_NAMES[shape.form]);
        in_every_mode(series, shape.experiment());
    }
}

void wrong_geometry() {
    const Shape shapes[] = {
        {Tex1, {5}}, {Tex1, {5}, 0, InLinear}, {Tex1, {5, 4}}, {Tex1, {5, 4, 3}},
        {Tex1, {5, 0, 3}, LAYERED}, {Tex1, {5, 4, 3}, LAYERED},
    };
    for (Form form : {Tex1, Tex2, Tex3, TexA1, TexA2, Fetch1, Fetch2}) {
        Series series("%s of every shape", FORM_NAMES[form]);
        for (const Shape &shape : shapes) {
            Experiment it = shape.experiment();
            it.form = form;
            series.run(it);
        }
    }
}

// Runs an experiment in each number of dimensions, in both read modes, and as sRGB.
void in_every_reading(Series &series, cudaChannelFormatDesc format, std::vector<Shape> shapes) {
    for (const Shape &shape : shapes)
        for (auto filter : FILTERS)
            for (int reading = 0; reading < 3; reading++) {
                Experiment it = shape.experiment();
                it.format = format;
                it.sampler.addressMode[0] = cudaAddressModeBorder;
                it.sampler.filterMode = filter;
                if (format.f == cudaChannelFormatKindFloat) {
                    it.texels = Texels(reading);
                } else {
                    it.sampler.readMode = cudaTextureReadMode(reading > 0);
                    it.sampler.sRGB = reading == 2;
                }
                series.run(it);
            }
}

cudaChannelFormatDesc make_format(int kind, int bits, int channels) {
    auto channel = [&](int index) { return index < channels ? bits : 0; };
    return cudaCreateChannelDesc(bits, channel(1), channel(2), channel(3), cudaChannelFormatKind(kind));
}

void formats() {
    std::vector<Shape> shapes = {{Tex1, {64}}, {Tex2, {8, 8}}, {Tex3, {4, 4, 4}}, {GatherR, {8, 8}}, {Half2, {8, 8}}};
    for (int kind : {cudaChannelFormatKindSigned, cudaChannelFormatKindUnsigned, cudaChannelFormatKindFloat})
        for (int bits : {8, 16, 32})
            for (int channels : {1, 2, 4}) {
                if (kind == cudaChannelFormatKindFloat && bits == 8) continue;
                Series series("kind %d with %d channels of %d bits", kind, channels, bits);
                in_every_reading(series, make_format(kind, bits, channels), shapes);
            }
    for (int index = 0; index < 12; index++) {
        int kind = cudaChannelFormatKindUnsignedNormalized8X1 + index;
        Series series("normalized kind %d", kind);
        in_every_reading(series, make_format(kind, index / 3 % 2 ? 16 : 8, 1 << index % 3), {shapes[1]});
    }
}

void compression() {
    const int channels[] = {4, 4, 4, 4, 4, 4, 1, 1, 2, 2, 3, 3, 4, 4};
    for (int index = 0; index < 14; index++) {
        int kind = cudaChannelFormatKindUnsignedBlockCompressed1 + index;
        bool is_half = channels[index] == 3;
        Series series("compressed kind %d", kind);
        for (auto filter : FILTERS) {
            Experiment it = Shape{Tex2, {64, 64}}.experiment();
            it.format = make_format(kind, is_half ? 16 : 8, channels[index]);
            it.places = Inside;
            it.sampler.filterMode = filter;
            it.sampler.readMode = cudaTextureReadMode(!is_half);
            it.sampler.sRGB = channels[index] == 4 && index % 2;
            series.run(it);
        }
    }
}

void levels() {
    const Shape shapes[] = {
        {Level1, {37}}, {Level2, {37, 11}}, {Level3, {9, 11, 5}}, {LevelA1, {9, 0, 3}, LAYERED},
        {LevelA2, {9, 11, 3}, LAYERED}, {LevelCube, {8, 8, 6}, CUBE}, {LevelACube, {8, 8, 12}, CUBE | LAYERED},
        {Grad1, {64}}, {Grad2, {64, 32}}, {Grad3, {16, 8, 8}}, {GradA1, {16, 0, 2}, LAYERED},
        {GradA2, {16, 8, 2}, LAYERED}, {Tex2, {16, 16}}, {Offset2, {32, 20}}, {FetchLevel2, {16, 16}},
    };
    for (const Shape &shape : shapes) {
        Series series("%s with levels", FORM_NAMES[shape.form]);
        for (auto filter : FILTERS)
            for (bool limited : {false, true}) {
                Experiment it = shape.experiment();
                it.storage = InMipmap, it.levels = 4;
                it.sampler.mipmapFilterMode = filter;
                it.sampler.mipmapLevelBias = limited ? -0.33f : 0;
                it.sampler.minMipmapLevelClamp = limited ? 0.3f : 0;
                it.sampler.maxMipmapLevelClamp = limited ? 2.6f : 9;
                in_every_mode(series, it);
            }
    }
}

void cubes() {
    const Shape shapes[] = {
        {TexCube, {6, 6, 6}, CUBE}, {TexACube, {4, 4, 18}, CUBE | LAYERED},
        {GatherCube, {6, 6, 6}, CUBE}, {GatherACube, {4, 4, 18}, CUBE | LAYERED},
    };
    for (const Shape &shape : shapes)
        for (int seamless : {0, 1}) {
            Series series("%s, seamless %d", FORM_NAMES[shape.form], seamless);
            Experiment it = shape.experiment();
            it.sampler.seamlessCubemap = seamless;
            in_every_mode(series, it);
        }
}

int main() {
    SECTION(addressing);
    SECTION(indices_and_offsets);
    SECTION(wrong_geometry);
    SECTION(formats);
    SECTION(compression);
    SECTION(levels);
    SECTION(cubes);
}

// Loads, stores and reductions on surfaces, within their bounds and beyond.
#include <algorithm>
#include <numeric>

#include "../api/transcript.h"

// The registers that an instruction may read and write.
struct Registers {
    uint4 words = {0xf1f2f3f4, 0xe1e2e3e4, 0xd1d2d3d4, 0xc1c2c3c4};
    unsigned long long wide = 0x8122334455667788;
    unsigned short narrow = 0xabcd;
};

#define AT1 " [%6, {%7}]"
#define AT2 " [%6, {%7,%8}]"
#define AT3 " [%6, {%7,%8,%9,%9}]"
#define IN1 " [%6, {%9,%7}]"
#define IN2 " [%6, {%9,%7,%8,%8}]"
#define FORMS(X, mode)                                           \
    X(Load1, "suld.b.1d.b32." mode " {%0}," AT1)                 \
    X(Store1, "sust.b.1d.b32." mode AT1 ", {%0}")                \
    X(Load2, "suld.b.2d.b32." mode " {%0}," AT2)                 \
    X(Store2, "sust.b.2d.b32." mode AT2 ", {%0}")                \
    X(Load3, "suld.b.3d.b32." mode " {%0}," AT3)                 \
    X(Store3, "sust.b.3d.b32." mode AT3 ", {%0}")                \
    X(LoadA1, "suld.b.a1d.b32." mode " {%0}," IN1)               \
    X(StoreA1, "sust.b.a1d.b32." mode IN1 ", {%0}")              \
    X(LoadA2, "suld.b.a2d.b32." mode " {%0}," IN2)               \
    X(StoreA2, "sust.b.a2d.b32." mode IN2 ", {%0}")              \
    X(LoadByte, "suld.b.2d.b8." mode " {%4}," AT2)               \
    X(LoadWide, "suld.b.2d.b64." mode " {%5}," AT2)              \
    X(LoadFour, "suld.b.2d.v4.b32." mode " {%0,%1,%2,%3}," AT2)  \
    X(StoreShort, "sust.b.2d.b16." mode AT2 ", {%4}")            \
    X(StoreTwo, "sust.b.2d.v2.b32." mode AT2 ", {%0,%1}")        \
    X(FormatOne, "sust.p.2d.b32." mode AT2 ", {%0}")             \
    X(FormatFour, "sust.p.2d.v4.b32." mode AT2 ", {%0,%1,%2,%3}")
#define REDUCTIONS(X, mode)                                \
    X(Add, "sured.b.add.2d.u32." mode AT2 ", %0")          \
    X(MinSigned, "sured.b.min.2d.s32." mode AT2 ", %0")    \
    X(MaxUnsigned, "sured.b.max.2d.u32." mode AT2 ", %0")  \
    X(And, "sured.b.and.2d.b32." mode AT2 ", %0")          \
    X(Or, "sured.b.or.2d.b32." mode AT2 ", %0")            \
    X(AddWide, "sured.b.add.2d.u64." mode AT2 ", %5")      \
    X(MinFormatted, "sured.p.min.2d.b32." mode AT2 ", %0")

#define NAME(name, instruction) name,
#define NAME_OF(name, instruction) #name,
enum Form { FORMS(NAME, "") REDUCTIONS(NAME, "") };
const char *const FORM_NAMES[] = {FORMS(NAME_OF, "") REDUCTIONS(NAME_OF, "")};
enum Mode { Clamp, Zero, Trap };

#define CASE(name, instruction)                                                             \
    case name:                                                                              \
        asm volatile(instruction ";"                                                        \
                     : "+r"(r->words.x), "+r"(r->words.y), "+r"(r->words.z), "+r"(r->words.w), \
                       "+h"(r->narrow), "+l"(r->wide)                                       \
                     : "l"(surface), "r"(at.x), "r"(at.y), "r"(at.z));                      \
        break;
#define RUN(mode) switch (form) { FORMS(CASE, mode) REDUCTIONS(CASE, mode) }

__global__ void access_surface(cudaSurfaceObject_t surface, Form form, Mode mode, int3 at, Registers *r) {
    if (mode == Clamp) RUN("clamp")
    if (mode == Zero) RUN("zero")
    if (mode == Trap) RUN("trap")
}

struct Surface {
    cudaExtent extent;
    unsigned flags = 0;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned>();
};

// Prints the runs of bytes that differ.
void print_changes(const void *before, const void *after, size_t size) {
    auto was = (const uint8_t *)before, is = (const uint8_t *)after;
    for (size_t i = 0; i < size; i++) {
        if (was[i] == is[i]) continue;
        if (i == 0 || was[i - 1] == is[i - 1]) printf(" %zu=", i);
        printf("%02x", is[i]);
    }
}

// Runs one instruction on a surface whose bytes count up from 1, and prints what it changed.
void attempt(const Surface &it, Form form, Mode mode, int3 at, Registers registers = {}) {
    size_t pitch = it.extent.width * (it.format.x + it.format.y + it.format.z + it.format.w) / 8;
    size_t height = std::max<size_t>(it.extent.height, 1), depth = std::max<size_t>(it.extent.depth, 1);
    std::vector<uint8_t> before(pitch * height * depth), after(before.size());
    std::iota(before.begin(), before.end(), 1);

    cudaResourceDesc resource = {cudaResourceTypeArray};
    cudaArray_t &array = resource.res.array.array;
    MUST(cudaMalloc3DArray(&array, &it.format, it.extent, it.flags | cudaArraySurfaceLoadStore));
    cudaExtent box = {it.extent.width, height, depth};
    cudaMemcpy3DParms in = {nullptr, {}, {before.data(), pitch, pitch, height}, array, {}, {}, box, cudaMemcpyDefault};
    cudaMemcpy3DParms out = {array, {}, {}, nullptr, {}, {after.data(), pitch, pitch, height}, box, cudaMemcpyDefault};
    MUST(cudaMemcpy3D(&in));
    cudaSurfaceObject_t surface;
    MUST(cudaCreateSurfaceObject(&surface, &resource));

    static Registers *device = zeros<Registers>();
    MUST(cudaMemcpy(device, &registers, sizeof registers, cudaMemcpyDefault));
    access_surface<<<1, 1>>>(surface, form, mode, at, device);
    MUST(cudaGetLastError());
    printf(" |");
    if (int error = cudaDeviceSynchronize()) return (void)printf(" error %d", error);
    Registers changed = fetch(device);
    MUST(cudaMemcpy3D(&out));
    print_changes(&registers, &changed, offsetof(Registers, narrow) + sizeof registers.narrow);
    print_changes(before.data(), after.data(), before.size());
    MUST(cudaDestroySurfaceObject(surface));
    MUST(cudaFreeArray(array));
}

// Prints a line with the outcome of each attempt that `body` makes.
template <class Body> void line(Form form, Mode mode, Body body) {
    printf("%s in mode %d", FORM_NAMES[form], mode);
    body();
    printf("\n");
}

const Surface SHAPES[] = {
    {{5}}, {{5, 3}}, {{5, 3, 2}}, {{5, 0, 2}, cudaArrayLayered}, {{5, 3, 2}, cudaArrayLayered},
    {{2, 2, 6}, cudaArrayCubemap}, {{2, 2, 12}, cudaArrayCubemap | cudaArrayLayered},
};

void bounds() {
    const int3 places[] = {{4, 1, 1}, {-4, 1, 1}, {20, 1, 1}, {8, -1, 0}, {8, 3, 0}, {8, 1, -1}, {8, 1, 2}};
    for (Mode mode : {Clamp, Zero})
        for (int form = Load1; form <= StoreA2; form++)
            line(Form(form), mode, [&] {
                for (int3 at : places) attempt(SHAPES[form / 2], Form(form), mode, at);
            });
}

void every_shape() {
    for (Form form : {Load1, Load2, Load3, LoadA1, LoadA2})
        line(form, Zero, [&] {
            for (const Surface &shape : SHAPES) attempt(shape, form, Zero, {4, 1, 1});
        });
}

void sizes() {
    const Surface surfaces[] = {
        SHAPES[1], {{19, 3}, 0, cudaCreateChannelDesc<uint8_t>()}, {{2, 3}, 0, cudaCreateChannelDesc<uint4>()},
    };
    for (Mode mode : {Clamp, Zero})
        for (Form form : {Load2, LoadByte, LoadWide, LoadFour, StoreShort, StoreTwo})
            for (const Surface &surface : surfaces)
                line(form, mode, [&] {
                    for (int x : {0, 16, 32, -16}) attempt(surface, form, mode, {x, 1, 0});
                });
}

void formats() {
    const cudaChannelFormatDesc formats[] = {
        cudaCreateChannelDesc<char4>(), cudaCreateChannelDesc<uchar4>(), cudaCreateChannelDesc<short4>(),
        cudaCreateChannelDesc<ushort2>(), cudaCreateChannelDesc<int>(), cudaCreateChannelDesc<float4>(),
        cudaCreateChannelDescHalf4(), cudaCreateChannelDesc<cudaChannelFormatKindUnsignedNormalized8X4>(),
        cudaCreateChannelDesc<cudaChannelFormatKindSignedNormalized16X4>(),
        cudaCreateChannelDesc<cudaChannelFormatKindUnsignedNormalized1010102>(),
    };
    for (auto format : formats)
        line(FormatFour, Zero, [&] {
            Surface surface = {{2, 1}, 0, format};
            attempt(surface, FormatFour, Zero, {1, 0, 0}, {{0x3f2abfff, 0xc7900000, 300, 0xfffffffb}});
            attempt(surface, FormatFour, Zero, {1, 0, 0}, {{0x3f000000, 0xbe99999a, 0x7f800000, 0x3f400000}});
            attempt(surface, FormatOne, Clamp, {2, 0, 0}, {{0x3e000000}});
        });
}

void reductions() {
    for (int form = Add; form <= MinFormatted; form++)
        for (Mode mode : {Clamp, Zero})
            line(Form(form), mode, [&] {
                auto wide = cudaCreateChannelDesc<uint2>(), narrow = cudaCreateChannelDesc<unsigned>();
                for (auto format : {form == AddWide ? wide : narrow, form == AddWide ? wide : cudaCreateChannelDesc<int>()})
                    for (int x : {8, 128}) attempt({{12, 2}, 0, format}, Form(form), mode, {x, 0, 0});
            });
}

template <Form FORM, Mode MODE, int X, int Y> void fault() {
    line(FORM, MODE, [] { attempt(SHAPES[1], FORM, MODE, {X, Y, 0}); });
}

int main() {
    APART(bounds);
    APART(every_shape);
    APART(sizes);
    APART(formats);
    APART(reductions);
    APART((fault<Load2, Trap, 16, 2>));
    APART((fault<Load2, Trap, 20, 1>));
    APART((fault<Store2, Trap, 4, 3>));
    APART((fault<Load2, Trap, 6, 1>));
    APART((fault<Load2, Zero, 6, 1>));
    APART((fault<Store2, Clamp, 6, 1>));
}

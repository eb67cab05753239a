// A kernel that runs any form of `tex` and `tld4`.
#pragma once

// The operands of one lookup.
struct Probe {
    float at[3];
    int layer;
    float lod, dx[3], dy[3];
    int offset[3];
};

#define AT1 "{%5}]"
#define AT2 "{%5,%6}]"
#define AT3 "{%5,%6,%7,%7}]"
#define IN1 "{%8,%5}]"
#define IN2 "{%8,%5,%6,%6}]"
#define IN3 "{%8,%5,%6,%7}]"
#define LOD ", %9"
#define GRAD1 ", {%10}, {%13}"
#define GRAD2 ", {%10,%11}, {%13,%14}"
#define GRAD3 ", {%10,%11,%12,%12}, {%13,%14,%15,%15}"
#define FORMS(X)                                                    \
    X(Tex1, "tex.1d.v4.f32.f32", AT1)                               \
    X(Tex2, "tex.2d.v4.f32.f32", AT2)                               \
    X(Tex3, "tex.3d.v4.f32.f32", AT3)                               \
    X(TexA1, "tex.a1d.v4.f32.f32", IN1)                             \
    X(TexA2, "tex.a2d.v4.f32.f32", IN2)                             \
    X(TexCube, "tex.cube.v4.f32.f32", AT3)                          \
    X(TexACube, "tex.acube.v4.f32.f32", IN3)                        \
    X(Level1, "tex.level.1d.v4.f32.f32", AT1 LOD)                   \
    X(Level2, "tex.level.2d.v4.f32.f32", AT2 LOD)                   \
    X(Level3, "tex.level.3d.v4.f32.f32", AT3 LOD)                   \
    X(LevelA1, "tex.level.a1d.v4.f32.f32", IN1 LOD)                 \
    X(LevelA2, "tex.level.a2d.v4.f32.f32", IN2 LOD)                 \
    X(LevelCube, "tex.level.cube.v4.f32.f32", AT3 LOD)              \
    X(LevelACube, "tex.level.acube.v4.f32.f32", IN3 LOD)            \
    X(Grad1, "tex.grad.1d.v4.f32.f32", AT1 GRAD1)                   \
    X(Grad2, "tex.grad.2d.v4.f32.f32", AT2 GRAD2)                   \
    X(Grad3, "tex.grad.3d.v4.f32.f32", AT3 GRAD3)                   \
    X(GradA1, "tex.grad.a1d.v4.f32.f32", IN1 GRAD1)                 \
    X(GradA2, "tex.grad.a2d.v4.f32.f32", IN2 GRAD2)                 \
    X(GradCube, "tex.grad.cube.v4.f32.f32", AT3 GRAD3)              \
    X(GradACube, "tex.grad.acube.v4.f32.f32", IN3 GRAD3)            \
    X(Fetch1, "tex.1d.v4.f32.s32", "{%19}]")                        \
    X(Fetch2, "tex.2d.v4.f32.s32", "{%19,%20}]")                    \
    X(Fetch3, "tex.3d.v4.f32.s32", "{%19,%20,%21,%21}]")            \
    X(FetchA1, "tex.a1d.v4.f32.s32", "{%8,%19}]")                   \
    X(FetchA2, "tex.a2d.v4.f32.s32", "{%8,%19,%20,%20}]")           \
    X(FetchLevel2, "tex.level.2d.v4.f32.s32", "{%19,%20}], %22")    \
    X(FetchOffset2, "tex.2d.v4.f32.s32", "{%19,%20}], {%16,%17}")   \
    X(Offset1, "tex.1d.v4.f32.f32", AT1 ", {%16}")                  \
    X(Offset2, "tex.level.2d.v4.f32.f32", AT2 LOD ", {%16,%17}")    \
    X(Offset3, "tex.3d.v4.f32.f32", AT3 ", {%16,%17,%18,%18}")      \
    X(GatherR, "tld4.r.2d.v4.f32.f32", AT2)                         \
    X(GatherG, "tld4.g.2d.v4.f32.f32", AT2)                         \
    X(GatherB, "tld4.b.a2d.v4.f32.f32", IN2)                        \
    X(GatherA, "tld4.a.2d.v4.f32.f32", AT2 ", {%16,%17}")           \
    X(GatherCube, "tld4.r.cube.v4.f32.f32", AT3)                    \
    X(GatherACube, "tld4.g.acube.v4.f32.f32", IN3)                  \
    X(Base2, "tex.base.2d.v4.f32.f32", AT2)                         \
    X(Compare2, "tex.2d.v4.f32.f32", AT2 LOD)

#define NAME(name, opcode, operands) name,
enum Form { FORMS(NAME) Half2 };

__global__ void look_up(cudaTextureObject_t texture, Form form, const Probe *probes, float4 *results) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    Probe p = probes[i];
    float4 r = {};
#define CASE(name, opcode, operands)                                                              \
    case name:                                                                                    \
        asm(opcode " {%0,%1,%2,%3}, [%4, " operands ";"                                           \
            : "=f"(r.x), "=f"(r.y), "=f"(r.z), "=f"(r.w)                                          \
            : "l"(texture), "f"(p.at[0]), "f"(p.at[1]), "f"(p.at[2]), "r"(p.layer), "f"(p.lod),   \
              "f"(p.dx[0]), "f"(p.dx[1]), "f"(p.dx[2]), "f"(p.dy[0]), "f"(p.dy[1]), "f"(p.dy[2]), \
              "r"(p.offset[0]), "r"(p.offset[1]), "r"(p.offset[2]), "r"(int(p.at[0])),            \
              "r"(int(p.at[1])), "r"(int(p.at[2])), "r"(int(p.lod)));                             \
        break;
    switch (form) {
        FORMS(CASE)
    case Half2:
        unsigned low, high;
        asm("tex.2d.v2.f16x2.f32 {%0,%1}, [%2, {%3,%4}];"
            : "=r"(low), "=r"(high)
            : "l"(texture), "f"(p.at[0]), "f"(p.at[1]));
        r = {__uint_as_float(low), __uint_as_float(high), 0, 0};
    }
    results[i] = r;
}

// cuRAND's device API. Integers and uniform numbers must have a GPU's bits. So must the other
// distributions, which use approximate instructions, where those are exact.
#include <curand_kernel.h>

#include "../api/transcript.h"
#include "../textures/digest.h"

constexpr int THREADS = 96, DRAWS = 16;

struct Draws {
    struct { unsigned bits; float single; double wide; } exact[THREADS][DRAWS];
    struct { float single[2]; double wide[2]; } normal[THREADS][DRAWS];
    unsigned poisson;
};

template <class State> __device__ void seed(State *state, int thread) {
    curand_init(1234, thread * 1000003ull, thread % 7, state);
}

template <> __device__ void seed(curandStateSobol32 *state, int thread) {
    curandDirectionVectors32_t directions;
    for (int i = 0; i < 32; i++) directions[i] = 0x80000000u >> i | (thread * 0x9e3779b9u) << 1 << (31 - i);
    curand_init(directions, thread, state);
}

template <class State> __global__ void draw(Draws *draws) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    State state;
    seed(&state, thread);
    for (auto &exact : draws->exact[thread]) exact = {curand(&state), curand_uniform(&state), curand_uniform_double(&state)};
    for (auto &normal : draws->normal[thread])
        normal = {{curand_normal(&state), curand_log_normal(&state, 0.3f, 0.5f)},
                  {curand_normal_double(&state), curand_log_normal_double(&state, 0.3, 0.5)}};
    atomicAdd(&draws->poisson, curand_poisson(&state, 3.5));
}

template <class State> void show(const char *name) {
    Draws *device = zeros<Draws>();
    draw<State><<<2, THREADS / 2>>>(device);
    MUST(cudaGetLastError());
    Draws draws = fetch(device);
    printf("%s: %016llx, normal and log-normal %016llx, Poisson %u\n", name,
           (unsigned long long)digest(draws.exact, sizeof draws.exact),
           (unsigned long long)digest(draws.normal, sizeof draws.normal), draws.poisson);
}

int main() {
    show<curandStateXORWOW>("XORWOW");
    show<curandStateMRG32k3a>("MRG32k3a");
    show<curandStatePhilox4_32_10>("Philox");
    show<curandStateSobol32>("Sobol");
}

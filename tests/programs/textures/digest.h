// Random inputs that are the same everywhere, and short names for long outputs.
#pragma once

#include <cstddef>
#include <cstdint>

inline uint64_t digest(const void *bytes, size_t size, uint64_t hash = 0xcbf29ce484222325) {
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return hash;
}

struct Random {
    uint64_t state;

    uint32_t bits() { return (state = state * 6364136223846793005 + 1442695040888963407) >> 32; }
    int between(int low, int high) { return low + bits() % (high - low + 1); }
    double real(double low, double high) { return low + bits() / 4294967296.0 * (high - low); }
    bool one_in(int count) { return bits() % count == 0; }
    template <class T, int N> T among(const T (&choices)[N]) { return choices[bits() % N]; }
};

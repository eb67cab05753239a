// Thrust and CUB against the standard library. The input spans many tiles, so the blocks of a scan
// or a sort wait for those before them.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cub/device/device_histogram.cuh>
#include <numeric>

#include "transcript.h"

using Host = std::vector<unsigned>;
using Device = thrust::device_vector<unsigned>;

struct IsOdd {
    __host__ __device__ bool operator()(unsigned value) const { return value % 2; }
};

struct ByLastDigit {
    __host__ __device__ bool operator()(unsigned a, unsigned b) const { return a % 10 < b % 10; }
};

bool differ(const Device &device, const Host &host) {
    Host copy(host.size());
    thrust::copy_n(device.begin(), copy.size(), copy.begin());
    return copy != host;
}

void histogram(const Host &host, const Device &device) {
    Host expected(100);
    for (unsigned value : host) expected[value / 10000]++;
    Device counts(expected.size());
    size_t bytes = 0;
    auto count = [&](void *scratch) {
        return cub::DeviceHistogram::HistogramEven(scratch, bytes, device.data().get(),
            counts.data().get(),
                                                   101, 0u, 1000000u, (int)host.size());
    };
    MUST(count(nullptr));
    MUST(count(zeros<char>(bytes)));
    MUST(differ(counts, expected));
}

int main() {
    Host host(200003), expected(host.size());
    for (size_t i = 0; i < host.size(); i++) host[i] = unsigned(i * 2654435761u) % 1000000;
    Device device(host.begin(), host.end()), result(host.size());

    MUST(thrust::reduce(device.begin(), device.end()) != std::accumulate(host.begin(), host.end(),
        0u));

    thrust::inclusive_scan(device.begin(), device.end(), result.begin());
    std::partial_sum(host.begin(), host.end(), expected.begin());
    MUST(differ(result, expected));

    auto end = thrust::copy_if(device.begin(), device.end(), result.begin(), IsOdd());
    expected.erase(std::copy_if(host.begin(), host.end(), expected.begin(), IsOdd()),
        expected.end());
    MUST(end - result.begin() != expected.size() || differ(result, expected));

    histogram(host, device);

    // With a comparison of its own it is a merge sort, and otherwise a radix sort.
    result = device;
    thrust::stable_sort(result.begin(), result.end(), ByLastDigit());
    expected = host;
    std::stable_sort(expected.begin(), expected.end(), ByLastDigit());
    MUST(differ(result, expected));

    thrust::sort(device.begin(), device.end());
    std::sort(host.begin(), host.end());
    MUST(differ(device, host));
}

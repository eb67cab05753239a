// Planted bugs that need sm_90a.
#include "twins.h"

#include <cooperative_groups.h>

__device__ unsigned offset_of(void *shared) { return __cvta_generic_to_shared(shared); }

template <bool bug> __global__ void bulk(const int *in, int *out) {
    __shared__ alignas(16) int tile[64];
    __shared__ unsigned long long barrier;
    unsigned at = offset_of(&barrier);
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(at));
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;" ::"r"(at));
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                     "[%0], [%1], 256, [%2];" ::"r"(offset_of(tile)), "l"(in), "r"(at)); //! no_bulk_wait
    }
    __syncthreads();
    if (!bug)
        asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0;"
                     "@!p bra again; }" ::"r"(at) : "memory");
    out[threadIdx.x] = tile[threadIdx.x]; //! no_bulk_wait
}
CASE(no_bulk_wait) { TWIN(bulk)<<<1, 64>>>(zeros(64), blank(64)); }

template <bool bug> __global__ void multiply(float *out, int rounds) {
    __shared__ alignas(128) int factors[1024];
    for (int i = threadIdx.x; i < 1024; i += 128)
        factors[i] = 0;
    __syncthreads();
    unsigned long long layout = offset_of(factors) >> 4 | 8ull << 16 | 16ull << 32;
    float d[4] = {};
    for (int round = 0; round < rounds; round++) {
        asm volatile("wgmma.fence.sync.aligned;");
        asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, "
                     "1, 1, 1, 0, 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(layout));
        asm volatile("wgmma.commit_group.sync.aligned;");
        asm volatile("wgmma.wait_group.sync.aligned 1;");
    }
    if (!bug)
        asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[3])::"memory");
    out[threadIdx.x] = d[0] + d[3]; //! early_accumulator
}
CASE(early_accumulator) { TWIN(multiply)<<<1, 128>>>(blank<float>(128), 5); }

template <bool bug> __global__ void __cluster_dims__(2, 1, 1) neighbours(int *out) {
    __shared__ int tile[64];
    auto cluster = cooperative_groups::this_cluster();
    int *other = cluster.map_shared_rank(tile, cluster.block_rank() ^ 1);
    tile[threadIdx.x] = 0;
    cluster.sync();
    tile[threadIdx.x] = blockIdx.x + 1; //! no_cluster_sync
    bug ? __syncthreads() : cluster.sync();
    out[64 * blockIdx.x + threadIdx.x] = other[63 - threadIdx.x]; //! no_cluster_sync
    cluster.sync();
}
CASE(no_cluster_sync) { TWIN(neighbours)<<<6, 64>>>(blank(6 * 64)); }

template <bool bug> __global__ void __cluster_dims__(2, 1, 1) one_sided(int *out) {
    __shared__ int value;
    auto cluster = cooperative_groups::this_cluster();
    cluster.sync();
    if (!bug || cluster.block_rank() == 0)
        *cluster.map_shared_rank(&value, cluster.block_rank() ^ 1) = 1;
    cluster.sync();
    out[blockIdx.x] = value + 1; //! unset_by_peer
}
CASE(unset_by_peer) { TWIN(one_sided)<<<4, 1>>>(blank(4)); }

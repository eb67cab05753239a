// Replaces each group of 64 numbers with its running sums.

// With no OpenCL runtime to supply these, they come from clang's own NVPTX built-ins.
#ifdef STANDALONE
#define get_local_id(dimension) __nvvm_read_ptx_sreg_tid_x()
#define get_group_id(dimension) __nvvm_read_ptx_sreg_ctaid_x()
#define barrier(flags) __syncthreads()
#endif

__kernel void prefix_sum(__global int *data) {
    __local int sums[64];
    int i = get_local_id(0);
    data += 64 * get_group_id(0);

    sums[i] = data[i];
    for (int distance = 1; distance < 64; distance *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int earlier = i >= distance ? sums[i - distance] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[i] += earlier;
    }
    data[i] = sums[i];
}

// Kernels that go wrong, each in a process of its own, and what the process can do afterwards.
#include <cassert>
#include <csetjmp>
#include <csignal>

#include "transcript.h"

__global__ void poke(int *address) { *address = 1; }
__global__ void trapping() { __trap(); }
__global__ void asserting(int value) { assert(value == 0); }
__global__ void farewell() { printf("from the kernel\n"); }
__global__ void last_words(int *address) { printf("last words\n"), *address = 1; }

__device__ __noinline__ int descend(int depth) {
    volatile int frame[64];
    frame[depth % 64] = depth;
    return depth == 0 ? 0 : descend(depth - 1) + frame[depth % 64] % 2;
}
__global__ void recursing(int depth, int *out) { *out = descend(depth); }

void wild_pointer() {
    int *good = zeros<int>(), value;
    cudaStream_t stream;
    cudaEvent_t event;
    MUST(cudaStreamCreate(&stream));
    MUST(cudaEventCreate(&event));
    LAUNCH(poke<<<1, 1>>>((int *)16));
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaPeekAtLastError());
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaMemcpy(&value, good, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaMalloc(&good, 4));
    SHOW(cudaStreamQuery(stream));
    SHOW(cudaEventRecord(event));
    LAUNCH(poke<<<1, 1>>>(good));
    SHOW(cudaGetDevice(&value));
    SHOW(cudaGetDeviceCount(&value));
    SHOW(cudaSetDevice(0));
    SHOW(cudaEventDestroy(event));
    SHOW(cudaStreamDestroy(stream));
    SHOW(cudaDeviceReset());
}

void freed_pointer() {
    int *gone = zeros<int>(4 << 20);
    poke<<<1, 1>>>(gone);
    MUST(cudaFree(gone));
    poke<<<64, 64>>>(gone);
    SHOW(cudaDeviceSynchronize());
}

void later_work() {
    int *flag;
    MUST(cudaMallocHost(&flag, 4));
    *flag = 0;
    poke<<<1, 1>>>(flag);
    MUST(cudaDeviceSynchronize());
    *flag = 0;
    poke<<<1, 1>>>((int *)0xdeadbeefdeadbee0);
    poke<<<1, 1>>>(flag);
    cudaLaunchHostFunc(0, [](void *) { puts("the host function ran"); }, nullptr);
    SHOW(cudaDeviceSynchronize());
    SHOW(*flag);
}

void printing_before_a_fault() {
    last_words<<<1, 1>>>(nullptr);
    SHOW(cudaDeviceSynchronize());
}

void trap() {
    trapping<<<1, 1>>>();
    SHOW(cudaDeviceSynchronize());
}

void assertion() {
    asserting<<<1, 1>>>(1);
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaFree(nullptr));
}

void stack_overflow() {
    int *out = zeros<int>();
    MUST(cudaDeviceSetLimit(cudaLimitStackSize, 16 << 10));
    recursing<<<1, 1>>>(20, out);
    SHOW(fetch(out));
    recursing<<<1, 1>>>(1 << 24, out);
    SHOW(cudaDeviceSynchronize());
}

sigjmp_buf recovery;
struct sigaction replaced;

void recover(int) { siglongjmp(recovery, 1); }

void pass_on(int signal, siginfo_t *info, void *context) {
    puts("passed on");
    if (replaced.sa_flags & SA_SIGINFO) replaced.sa_sigaction(signal, info, context);
    else replaced.sa_handler(signal);
}

void fault_on_the_host() {
    if (sigsetjmp(recovery, 1) == 0) *(volatile int *)16 = 1;
    else puts("the program's handler ran");
}

void own_handlers() {
    signal(SIGSEGV, recover);
    int *good = zeros<int>();
    fault_on_the_host();
    struct sigaction chaining = {};
    chaining.sa_sigaction = pass_on;
    chaining.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &chaining, &replaced);
    poke<<<1, 1>>>(good);
    SHOW(fetch(good));
    fault_on_the_host();
    poke<<<1, 1>>>(nullptr);
    SHOW(cudaDeviceSynchronize());
    fault_on_the_host();
}

void no_handler() {
    zeros<int>();
    *(volatile int *)16 = 1;
}

void after_fork() {
    zeros<int>();
    join(spawn([] {
        int *memory;
        SHOW(cudaMalloc(&memory, 4));
        fflush(stdout);
        _exit(0);
    }));
}

void exit_handlers() {
    static int *memory = zeros<int>();
    atexit([] { SHOW(cudaFree(memory)); });
}

void reset_without_waiting() {
    farewell<<<1, 1>>>();
    SHOW(cudaDeviceReset());
}

int main() {
    APART(wild_pointer);
    APART(freed_pointer);
    APART(later_work);
    APART(printing_before_a_fault);
    APART(trap);
    APART(assertion);
    APART(stack_overflow);
    APART(own_handlers);
    APART(no_handler);
    APART(after_fork);
    APART(exit_handlers);
    APART(reset_without_waiting);
}

// Does one thing over and over, and prints what the process gained by it.
//
//     load CASE TURNS [LIBRARY]
//
// The count starts after a quarter as many turns again, in which pools and queues reach their size.
#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>

#include <fstream>
#include <map>
#include <string>
#include <thread>

#include "../api/transcript.h"

const char *library;
unsigned *counter;

__global__ void count(unsigned *counter) { atomicAdd(counter, 1); }

// Each case adds one to the counter.

void launches(int) { count<<<1, 1>>>(counter); }

// No two have the same text.
void modules(int turn) {
    std::string ptx = ".version 8.0\n.target sm_75\n.address_size 64\n"
                      ".global .u32 step[1000] = {1, " + std::to_string(turn) + "};\n"
                      ".entry count(.param .u64 counter) {\n"
                      "  .reg .b64 %counter; .reg .b32 %step;\n"
                      "  ld.param.u64 %counter, [counter]; ld.global.u32 %step, [step];\n"
                      "  red.add.u32 [%counter], %step;\n"
                      "}\n";
    CUmodule module;
    CUfunction function;
    void *arguments[] = {&counter};
    MUST(cuModuleLoadData(&module, ptx.c_str()));
    MUST(cuModuleGetFunction(&function, module, "count"));
    MUST(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    MUST(cuModuleUnload(module));
}

void libraries(int) {
    void *handle = dlopen(library, RTLD_NOW);
    MUST(((int (*)())dlsym(handle, "run"))() != 106);
    MUST(dlclose(handle));
    launches(0);
}

void streams_and_events(int) {
    cudaStream_t stream;
    cudaEvent_t event;
    MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    MUST(cudaEventCreate(&event));
    count<<<1, 1, 0, stream>>>(counter);
    MUST(cudaLaunchHostFunc(stream, [](void *) {}, nullptr));
    MUST(cudaEventRecord(event, stream));
    MUST(cudaStreamDestroy(stream));
    MUST(cudaEventSynchronize(event));
    MUST(cudaEventDestroy(event));
}

void allocations(int turn) {
    size_t size = 1 << turn % 22;
    void *device, *host, *pooled;
    MUST(cudaMalloc(&device, size));
    MUST(cudaMallocHost(&host, size));
    MUST(cudaMallocAsync(&pooled, size, 0));
    MUST(cudaMemcpyAsync(pooled, device, 1, cudaMemcpyDefault));
    launches(0);
    MUST(cudaFreeAsync(pooled, 0));
    MUST(cudaFree(device));
    MUST(cudaFreeHost(host));
}

void graphs(int) {
    cudaStream_t stream = cudaStreamPerThread;
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaGraphNode_t nodes[3];
    size_t size = 3;
    void *scratch;
    MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    MUST(cudaMallocAsync(&scratch, 4096, stream));
    count<<<1, 1, 0, stream>>>(counter);
    MUST(cudaFreeAsync(scratch, stream));
    MUST(cudaStreamEndCapture(stream, &graph));
    MUST(cudaGraphGetNodes(graph, nodes, &size));
    MUST(cudaGraphInstantiate(&instance, graph));
    MUST(cudaGraphDestroy(graph));
    MUST(cudaGraphLaunch(instance, stream));
    MUST(cudaGraphExecDestroy(instance));
    MUST(cudaStreamSynchronize(stream));
}

void contexts(int) {
    CUcontext context;
    MUST(cuCtxCreate(&context, nullptr, 0, 0));
    count<<<1, 1, 0, cudaStreamPerThread>>>(counter);
    zeros<int>();
    MUST(cuCtxDestroy(context));
}

void threads(int) {
    std::thread([] {
        count<<<1, 1, 0, cudaStreamPerThread>>>(counter);
        MUST(cudaStreamSynchronize(cudaStreamPerThread));
    }).join();
}

struct Holdings {
    long heap, resident, mappings = 0, descriptors = 0;

    Holdings() {
        MUST(cudaDeviceSynchronize());
        struct mallinfo2 allocated = mallinfo2();
        heap = allocated.uordblks + allocated.hblkhd;
        std::ifstream("/proc/self/statm") >> resident >> resident;
        resident *= getpagesize();
        std::ifstream maps("/proc/self/maps");
        for (std::string line; getline(maps, line);) mappings++;
        DIR *open = opendir("/proc/self/fd");
        while (readdir(open)) descriptors++;
        closedir(open);
    }
};

int main(int, char **arguments) {
#define CASE(function) {#function, function}
    std::map<std::string, void (*)(int)> cases = {
        CASE(launches),    CASE(modules), CASE(libraries), CASE(streams_and_events),
        CASE(allocations), CASE(graphs),  CASE(contexts),  CASE(threads),
    };
    auto once = cases.at(arguments[1]);
    int turns = atoi(arguments[2]), warm_up = turns / 4, turn = 0;
    library = arguments[3];
    counter = zeros<unsigned>();

    while (turn < warm_up) once(turn++);
    Holdings before;
    while (turn < warm_up + turns) once(turn++);
    Holdings after;

    MUST(fetch(counter) != turn);
    printf("%ld %ld %ld %ld\n", after.heap - before.heap, after.resident - before.resident,
           after.mappings - before.mappings, after.descriptors - before.descriptors);
}

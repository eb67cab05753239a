// What the graph tests share. Each prints what happens, to be compared with its .expected file.
// Those files are recordings of an H100 or H200 (driver 580, CUDA 13.0), less the lines of the probes that
// docs/graphs.md lists as differences.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <vector>

inline const char *name_of(cudaError_t status) { return cudaGetLastError(), cudaGetErrorName(status); }

inline const char *name_of(CUresult status) {
    const char *name = "?";
    return cuGetErrorName(status, &name), name;
}

#define SHOW(...) printf("%s: %s\n", #__VA_ARGS__, name_of(__VA_ARGS__))
#define VALUE(...) printf("%s = %lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))
// Silent unless it fails.
#define DO(...) do { if (auto status_ = __VA_ARGS__) printf("failed %s: %s\n", #__VA_ARGS__, name_of(status_)); } while (0)
#define SCENE(function) (printf("== %s\n", #function), fflush(stdout), function(), cudaGetLastError(), fflush(stdout))

// Appends a digit, so that a number shows what ran and in which order.
__global__ void append(int *number, int digit) { *number = 10 * *number + digit; }
__global__ void add(int *number, int amount) { atomicAdd(number, amount); }

inline int *new_number(int count = 1) {
    int *number;
    DO(cudaMalloc(&number, count * sizeof(int)));
    DO(cudaMemset(number, 0, count * sizeof(int)));
    DO(cudaDeviceSynchronize());
    return number;
}

// Its value once all work is done. It is zero again afterwards.
inline int take(int *number) {
    int value = -1;
    DO(cudaDeviceSynchronize());
    DO(cudaMemcpy(&value, number, sizeof value, cudaMemcpyDefault));
    DO(cudaMemset(number, 0, sizeof value));
    DO(cudaDeviceSynchronize());
    return value;
}

inline cudaStream_t new_stream(unsigned flags = 0) {
    cudaStream_t stream;
    DO(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

inline cudaEvent_t new_event() {
    cudaEvent_t event;
    DO(cudaEventCreate(&event));
    return event;
}

inline cudaGraph_t new_graph() {
    cudaGraph_t graph;
    DO(cudaGraphCreate(&graph, 0));
    return graph;
}

inline cudaStream_t capturing(cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal, unsigned flags = 0) {
    cudaStream_t stream = new_stream(flags);
    DO(cudaStreamBeginCapture(stream, mode));
    return stream;
}

inline cudaGraph_t finish(cudaStream_t stream) {
    cudaGraph_t graph = nullptr;
    DO(cudaStreamEndCapture(stream, &graph));
    return graph;
}

inline cudaGraphExec_t instantiate(cudaGraph_t graph, unsigned long long flags = 0) {
    cudaGraphExec_t exec = nullptr;
    DO(cudaGraphInstantiate(&exec, graph, flags));
    return exec;
}

inline int run(cudaGraphExec_t exec, int *number) {
    DO(cudaGraphLaunch(exec, 0));
    return take(number);
}

// Runs a graph once, and leaves it with no instance.
inline int run(cudaGraph_t graph, int *number) {
    cudaGraphExec_t exec = instantiate(graph);
    int value = run(exec, number);
    DO(cudaGraphExecDestroy(exec));
    return value;
}

using Nodes = std::vector<cudaGraphNode_t>;

inline Nodes nodes_of(cudaGraph_t graph) {
    size_t count = 0;
    DO(cudaGraphGetNodes(graph, nullptr, &count));
    Nodes nodes(count);
    if (count) DO(cudaGraphGetNodes(graph, nodes.data(), &count));
    return nodes;
}

// Its place in its graph, or -1.
inline int index_of(cudaGraph_t graph, cudaGraphNode_t node) {
    Nodes nodes = nodes_of(graph);
    for (size_t i = 0; i < nodes.size(); i++)
        if (nodes[i] == node) return i;
    return -1;
}

// Prints each node's type, and the nodes that it depends on.
inline void describe(cudaGraph_t graph) {
    printf("graph:");
    for (cudaGraphNode_t node : graph ? nodes_of(graph) : Nodes()) {
        cudaGraphNodeType type;
        cudaGraphNode_t before[8];
        cudaGraphEdgeData data[8];
        size_t count = 8;
        DO(cudaGraphNodeGetType(node, &type));
        DO(cudaGraphNodeGetDependencies(node, before, data, &count));
        printf(" %d(", type);
        for (size_t i = 0; i < count; i++) printf(i ? " %d" : "%d", index_of(graph, before[i]));
        printf(")");
    }
    printf("\n");
}

// The parameters of a node that calls `append`.
struct Append : cudaKernelNodeParams {
    int *number, digit;
    void *arguments[2] = {&number, &digit};
    Append(int *number, int digit) : cudaKernelNodeParams{(void *)append, 1, 1, 0, arguments}, number(number), digit(digit) {}
};

inline cudaGraphNode_t add_append(cudaGraph_t graph, int *number, int digit, Nodes after = {}) {
    cudaGraphNode_t node = nullptr;
    Append params(number, digit);
    DO(cudaGraphAddKernelNode(&node, graph, after.data(), after.size(), &params));
    return node;
}

inline cudaGraphNode_t add_empty(cudaGraph_t graph, Nodes after = {}) {
    cudaGraphNode_t node = nullptr;
    DO(cudaGraphAddEmptyNode(&node, graph, after.data(), after.size()));
    return node;
}

// A chain of nodes that append these digits.
inline cudaGraph_t chain(int *number, std::vector<int> digits) {
    cudaGraph_t graph = new_graph();
    Nodes last;
    for (int digit : digits) last = {add_append(graph, number, digit, last)};
    return graph;
}

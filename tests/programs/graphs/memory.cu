// Memory that graphs allocate and free.
#include "show.h"

int *number;
cudaGraphNode_t node;
cudaGraphExec_t exec;
const size_t SIZE = 64 << 20;

int *add_allocation(cudaGraph_t graph, Nodes after = {}) {
    cudaMemAllocNodeParams params = {};
    params.poolProps.allocType = cudaMemAllocationTypePinned;
    params.poolProps.location.type = cudaMemLocationTypeDevice;
    params.bytesize = SIZE;
    DO(cudaGraphAddMemAllocNode(&node, graph, after.data(), after.size(), &params));
    return (int *)params.dptr;
}

void footprint() {
    printf("used, most used, reserved and most reserved:");
    for (int which = 0; which < 4; which++) {
        size_t bytes = 0;
        DO(cudaDeviceGetGraphMemAttribute(0, (cudaGraphMemAttributeType)which, &bytes));
        printf(" %zu", bytes / SIZE);
    }
    printf("\n");
}

cudaGraph_t scratch_graph(int **memory) {
    cudaStream_t stream = capturing();
    DO(cudaMallocAsync(memory, SIZE, stream));
    DO(cudaMemsetAsync(*memory, 0, 4, stream));
    append<<<1, 1, 0, stream>>>(*memory, 7);
    DO(cudaMemcpyAsync(number, *memory, 4, cudaMemcpyDeviceToDevice, stream));
    DO(cudaFreeAsync(*memory, stream));
    return finish(stream);
}

void within_one_graph() {
    int *memory, *freed;
    cudaGraph_t graph = scratch_graph(&memory), clone;
    describe(graph);
    Nodes nodes = nodes_of(graph);
    cudaMemAllocNodeParams params;
    DO(cudaGraphMemAllocNodeGetParams(nodes[0], &params));
    DO(cudaGraphMemFreeNodeGetParams(nodes[4], &freed));
    VALUE(params.dptr == memory && freed == memory && params.bytesize == SIZE);
    VALUE(10 * params.poolProps.allocType + params.poolProps.location.type);
    cudaGraphExec_t first = instantiate(graph);
    footprint();
    VALUE(run(first, number) + run(first, number));
    footprint();
    SHOW(cudaFree(memory));
    SHOW(cudaGraphInstantiate(&exec, graph));
    SHOW(cudaGraphClone(&clone, graph));
    SHOW(cudaGraphAddChildGraphNode(&node, new_graph(), nullptr, 0, graph));
    SHOW(cudaGraphDestroyNode(nodes[2]));
    SHOW(cudaGraphRemoveDependencies(graph, &nodes[0], &nodes[1], nullptr, 1));
    SHOW(cudaGraphAddMemFreeNode(&node, graph, &nodes[4], 1, memory));
    SHOW(cudaGraphAddMemFreeNode(&node, new_graph(), nullptr, 0, memory));
    SHOW(cudaGraphAddMemFreeNode(&node, new_graph(), nullptr, 0, number));
    cudaGraphExecUpdateResultInfo info;
    SHOW(cudaGraphExecUpdate(first, scratch_graph(&memory), &info));
    VALUE(run(first, number));
    DO(cudaGraphExecDestroy(first));
    VALUE(run(graph, number));
    DO(cudaDeviceGraphMemTrim(0));
    size_t zero = 0, one = 1;
    SHOW(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrUsedMemHigh, &one));
    SHOW(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &zero));
    SHOW(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrUsedMemHigh, &zero));
    SHOW(cudaDeviceSetGraphMemAttribute(0, cudaGraphMemAttrReservedMemHigh, &zero));
    footprint();
}

void addresses_are_reused() {
    cudaGraph_t graph = new_graph();
    int *first = add_allocation(graph);
    cudaGraphNode_t allocation = node, freeing;
    SHOW(cudaGraphAddMemFreeNode(&freeing, graph, &allocation, 1, first));
    VALUE(add_allocation(graph) == first);
    VALUE(add_allocation(graph, {add_empty(graph, {freeing})}) == first);
    VALUE(add_allocation(graph, {freeing}) == first);
    first = add_allocation(graph = new_graph());
    SHOW(cudaGraphAddMemFreeNode(&freeing, graph, nullptr, 0, first));
}

void beyond_its_graph() {
    cudaGraph_t graph = new_graph(), freer = new_graph();
    int *memory = add_allocation(graph);
    cudaGraphNode_t allocation = node;
    cudaMemsetParams fill = {memory, 0, 5, 4, 1, 1};
    DO(cudaGraphAddMemsetNode(&node, graph, &allocation, 1, &fill));
    exec = instantiate(graph);
    SHOW(cudaFree(memory));
    VALUE(run(exec, memory));
    SHOW(cudaGraphLaunch(exec, 0));
    DO(cudaDeviceGraphMemTrim(0));
    footprint();
    SHOW(cudaFreeAsync(memory, 0));
    VALUE(run(exec, memory));
    SHOW(cudaFree(memory));
    SHOW(cudaGraphAddMemFreeNode(&node, freer, nullptr, 0, memory));
    SHOW(cudaGraphAddMemFreeNode(&node, graph, &allocation, 1, memory));
    cudaGraphExec_t freeing = instantiate(freer);
    VALUE(run(exec, memory));
    SHOW(cudaGraphLaunch(freeing, 0));
    SHOW(cudaGraphLaunch(freeing, 0));
    DO(cudaGraphExecDestroy(exec));

    exec = instantiate(graph, cudaGraphInstantiateFlagAutoFreeOnLaunch);
    VALUE(run(exec, memory) + run(exec, memory));
    DO(cudaGraphLaunch(exec, 0));
    DO(cudaGraphExecDestroy(exec));
    DO(cudaGraphDestroy(graph));
    VALUE(take(memory));
    SHOW(cudaFree(memory));

    DO(cudaMallocAsync(&memory, 4, 0));
    cudaStream_t stream = capturing();
    SHOW(cudaFreeAsync(memory, stream));
    SHOW(cudaStreamEndCapture(stream, &graph));
}

void in_a_child() {
    int *memory;
    cudaGraphNodeParams params = {cudaGraphNodeTypeGraph};
    params.graph = {scratch_graph(&memory), cudaGraphChildGraphOwnershipMove};
    cudaGraph_t graph = new_graph();
    SHOW(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &params));
    VALUE(run(graph, number));
}

int main() {
    number = new_number();
    SCENE(within_one_graph);
    SCENE(addresses_are_reused);
    SCENE(beyond_its_graph);
    SCENE(in_a_child);
}

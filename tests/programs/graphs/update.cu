// Changing an instance: one node at a time, and from another graph.
#include "show.h"

int *number;
cudaGraphNode_t node;

void update(const char *what, cudaGraphExec_t exec, cudaGraph_t graph) {
    cudaGraphExecUpdateResultInfo info = {};
    printf("%s: %s", what, name_of(cudaGraphExecUpdate(exec, graph, &info)));
    printf(", result %d at %d from %d", info.result, index_of(graph, info.errorNode), index_of(graph, info.errorFromNode));
    printf(", gives %d\n", run(exec, number));
}

cudaGraph_t fill(cudaMemsetParams params) {
    cudaGraph_t graph = new_graph();
    DO(cudaGraphAddMemsetNode(&node, graph, nullptr, 0, &params));
    return graph;
}

cudaGraph_t copy(void *from, size_t size) {
    cudaGraph_t graph = new_graph();
    DO(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, number, from, size, cudaMemcpyDefault));
    return graph;
}

cudaGraph_t parent_of(cudaGraph_t child) {
    cudaGraph_t graph = new_graph();
    DO(cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, child));
    return graph;
}

void whole_graphs() {
    cudaGraph_t original = chain(number, {1, 2, 3}), graph;
    cudaGraphExec_t exec = instantiate(original);
    update("arguments", exec, graph = chain(number, {4, 5, 6}));
    Append params(number, 7);
    SHOW(cudaGraphExecKernelNodeSetParams(exec, nodes_of(graph)[0], &params));
    SHOW(cudaGraphExecKernelNodeSetParams(exec, nodes_of(original)[1], &params));
    VALUE(run(exec, number));
    params.func = (void *)add, params.gridDim = 2;
    DO(cudaGraphKernelNodeSetParams(nodes_of(graph)[2], &params));
    update("function", exec, graph);
    update("fewer nodes", exec, chain(number, {1, 2}));
    graph = chain(number, {1, 2});
    add_empty(graph, {nodes_of(graph)[1]});
    update("another type", exec, graph);
    graph = chain(number, {1, 2});
    add_append(graph, number, 3, {nodes_of(graph)[0]});
    update("another edge", exec, graph);
    graph = chain(number, {1, 2});
    add_append(graph, number, 3, nodes_of(graph));
    update("more edges", exec, graph);
    graph = new_graph();
    cudaGraphNode_t c = add_append(graph, number, 9), b = add_append(graph, number, 8), a = add_append(graph, number, 7);
    cudaGraphNode_t from[] = {a, b}, to[] = {b, c};
    DO(cudaGraphAddDependencies(graph, from, to, nullptr, 2));
    update("made backwards", exec, graph);
    cudaLaunchAttributeValue value = {};
    value.cooperative = 1;
    DO(cudaGraphKernelNodeSetAttribute(nodes_of(graph = chain(number, {1, 2, 3}))[1], cudaLaunchAttributeCooperative, &value));
    update("cooperative", exec, graph);

    exec = instantiate(parent_of(chain(number, {1, 2})));
    update("child", exec, parent_of(chain(number, {3, 4})));
    update("smaller child", exec, parent_of(chain(number, {3})));
}

void transfers() {
    int *source = new_number(4), *pinned, pageable = 3;
    DO(cudaMallocHost(&pinned, 4));
    DO(cudaMemset(source, 1, 16));
    *pinned = 2;
    cudaGraphExec_t exec = instantiate(copy(source, 4));
    cudaGraphNode_t first = node;
    update("size", exec, copy(source + 1, 2));
    update("to pinned", exec, copy(pinned, 4));
    SHOW(cudaGraphExecMemcpyNodeSetParams1D(exec, first, number, source, 1, cudaMemcpyDefault));
    SHOW(cudaGraphExecMemcpyNodeSetParams1D(exec, first, number, source, 0, cudaMemcpyDefault));
    SHOW(cudaGraphExecMemcpyNodeSetParams1D(exec, first, number, pinned, 4, cudaMemcpyDefault));
    VALUE(run(exec, number));
    update("to pageable", instantiate(copy(pinned, 4)), copy(&pageable, 4));

    exec = instantiate(fill({number, 0, 1, 1, 4, 1}));
    first = node;
    update("value and width", exec, fill({number, 0, 2, 1, 1, 1}));
    update("element", exec, fill({number, 0, 3, 4, 1, 1}));
    update("rows", exec, fill({number, 2, 4, 1, 1, 2}));
    cudaMemsetParams params = {number, 0, 5, 2, 1, 1};
    SHOW(cudaGraphExecMemsetNodeSetParams(exec, first, &params));
    VALUE(run(exec, number));
    exec = instantiate(fill({number, 2, 4, 1, 1, 2}));
    update("value of rows", exec, fill({number, 2, 5, 1, 1, 2}));
    update("width of rows", exec, fill({number, 2, 6, 1, 2, 2}));
}

void count(void *calls) { ++*(int *)calls; }

void single_nodes() {
    int calls[2] = {};
    cudaGraph_t graph = parent_of(chain(number, {1})), embedded;
    cudaGraphNode_t child = node, kernel = add_append(graph, number, 2, {child}), host, record;
    cudaHostNodeParams function = {count, &calls[0]};
    DO(cudaGraphAddHostNode(&host, graph, &kernel, 1, &function));
    DO(cudaGraphAddEventRecordNode(&record, graph, &host, 1, new_event()));
    DO(cudaGraphChildGraphNodeGetGraph(child, &embedded));
    cudaGraphExec_t exec = instantiate(graph, cudaGraphInstantiateFlagUseNodePriority);
    unsigned long long flags;
    DO(cudaGraphExecGetFlags(exec, &flags));
    VALUE(flags);

    // A launch that has been made keeps its parameters.
    DO(cudaGraphLaunch(exec, 0));
    Append params(number, 3);
    function.userData = &calls[1];
    SHOW(cudaGraphExecKernelNodeSetParams(exec, kernel, &params));
    SHOW(cudaGraphExecHostNodeSetParams(exec, host, &function));
    SHOW(cudaGraphExecChildGraphNodeSetParams(exec, child, chain(number, {4})));
    SHOW(cudaGraphExecEventRecordNodeSetEvent(exec, record, new_event()));
    VALUE(run(exec, number));
    VALUE(10 * calls[0] + calls[1]);
    VALUE(run(graph, number));
    SHOW(cudaGraphExecKernelNodeSetParams(exec, nodes_of(embedded)[0], &params));
    SHOW(cudaGraphExecChildGraphNodeSetParams(exec, child, chain(number, {4, 5})));
    SHOW(cudaGraphExecKernelNodeSetParams(exec, host, &params));
    SHOW(cudaGraphExecKernelNodeSetParams(exec, add_append(graph, number, 1), &params));
    cudaGraphNodeParams any = {cudaGraphNodeTypeKernel};
    any.kernel.func = (void *)append, any.kernel.gridDim = any.kernel.blockDim = {1, 1, 1};
    any.kernel.kernelParams = params.arguments, params.digit = 8;
    SHOW(cudaGraphExecNodeSetParams(exec, kernel, &any));
    SHOW(cudaGraphNodeSetParams(kernel, &any));
    SHOW(cudaGraphNodeSetParams(host, &any));
    VALUE(run(exec, number));
    any.reserved2 = 1;
    SHOW(cudaGraphNodeSetParams(kernel, &any));
}

void enabling() {
    cudaGraph_t graph = chain(number, {1, 2, 3});
    cudaGraphNode_t middle = nodes_of(graph)[1], empty = add_empty(graph);
    cudaGraphExec_t exec = instantiate(graph);
    unsigned enabled;
    SHOW(cudaGraphNodeSetEnabled(exec, middle, 0));
    SHOW(cudaGraphNodeSetEnabled(exec, empty, 0));
    SHOW(cudaGraphNodeGetEnabled(exec, empty, &enabled));
    Append params(number, 5);
    DO(cudaGraphExecKernelNodeSetParams(exec, middle, &params));
    VALUE(run(exec, number));
    update("while disabled", exec, graph);
    DO(cudaGraphNodeGetEnabled(exec, middle, &enabled));
    VALUE(enabled);
    DO(cudaGraphNodeSetEnabled(exec, middle, 1));
    VALUE(run(exec, number));
}

void uploading() {
    cudaGraphExec_t exec;
    cudaGraph_t graph = chain(number, {1});
    cudaGraphInstantiateParams params = {cudaGraphInstantiateFlagUpload, new_stream()};
    SHOW(cudaGraphInstantiateWithParams(&exec, graph, &params));
    VALUE(params.result_out);
    DO(cudaGraphExecGetFlags(exec, &params.flags));
    VALUE(params.flags);
    SHOW(cudaGraphUpload(exec, 0));
    VALUE(take(number));
    SHOW(cudaGraphInstantiate(&exec, graph, cudaGraphInstantiateFlagUpload));
    SHOW(cudaGraphInstantiate(&exec, graph, cudaGraphInstantiateFlagDeviceLaunch | cudaGraphInstantiateFlagAutoFreeOnLaunch));
}

int main() {
    number = new_number();
    SCENE(whole_graphs);
    SCENE(transfers);
    SCENE(single_nodes);
    SCENE(enabling);
    SCENE(uploading);
}

// Conditional nodes, and graphs that kernels launch.
#include "show.h"

int *number;
cudaGraphNode_t node;
cudaGraphExec_t exec;
using Handle = cudaGraphConditionalHandle;

__global__ void set(Handle handle, unsigned value) { cudaGraphSetConditional(handle, value); }
__global__ void while_below(Handle handle, int *number, int limit) { cudaGraphSetConditional(handle, *number < limit); }

Handle new_handle(cudaGraph_t graph, unsigned value = 0, unsigned flags = cudaGraphCondAssignDefault) {
    Handle handle = 0;
    DO(cudaGraphConditionalHandleCreate(&handle, graph, value, flags));
    return handle;
}

cudaGraph_t *bodies;

cudaError_t add_conditional(cudaGraph_t graph, Handle handle, int type, unsigned size) {
    cudaGraphNodeParams params = {cudaGraphNodeTypeConditional};
    params.conditional = {handle, (cudaGraphConditionalNodeType)type, size};
    Nodes after = nodes_of(graph);
    cudaError_t status = cudaGraphAddNode(&node, graph, after.data(), nullptr, after.size(), &params);
    bodies = params.conditional.phGraph_out;
    return status;
}

// Captures work after all that a graph has.
template <class Work> void extend(cudaGraph_t graph, Work work) {
    cudaStream_t stream = new_stream();
    Nodes after = nodes_of(graph);
    DO(cudaStreamBeginCaptureToGraph(stream, graph, after.data(), nullptr, after.size(), cudaStreamCaptureModeGlobal));
    work(stream);
    finish(stream);
}

cudaGraph_t branch(int type, unsigned size, unsigned value, int first_digit = 1) {
    cudaGraph_t graph = new_graph();
    Handle handle = new_handle(graph);
    extend(graph, [&](cudaStream_t stream) { set<<<1, 1, 0, stream>>>(handle, value); });
    DO(add_conditional(graph, handle, type, size));
    for (unsigned i = 0; i < size; i++) add_append(bodies[i], number, first_digit + i);
    add_append(graph, number, 9, {node});
    return graph;
}

void branches() {
    for (unsigned value : {0, 1, 2, 3}) {
        printf("%u: if %d, ", value, run(branch(cudaGraphCondTypeIf, 1, value), number));
        printf("if-else %d, ", run(branch(cudaGraphCondTypeIf, 2, value), number));
        printf("switch %d\n", run(branch(cudaGraphCondTypeSwitch, 3, value), number));
    }
}

void loops() {
    cudaGraph_t graph = new_graph();
    Handle outer = new_handle(graph, 1);
    DO(add_conditional(graph, outer, cudaGraphCondTypeWhile, 1));
    cudaGraph_t body = bodies[0];
    Handle inner = new_handle(body);
    extend(body, [&](cudaStream_t stream) { while_below<<<1, 1, 0, stream>>>(inner, number, 10); });
    DO(add_conditional(body, inner, cudaGraphCondTypeIf, 2));
    add_append(bodies[0], number, 1), add_append(bodies[1], number, 2);
    extend(body, [&](cudaStream_t stream) { while_below<<<1, 1, 0, stream>>>(outer, number, 10000); });
    exec = instantiate(graph);
    VALUE(run(exec, number));
    VALUE(run(exec, number));

    Handle handle = new_handle(graph = new_graph(), 1);
    DO(add_conditional(graph, handle, cudaGraphCondTypeWhile, 1));
    extend(bodies[0], [&](cudaStream_t stream) {
        add<<<1, 1, 0, stream>>>(number, 1);
        while_below<<<1, 1, 0, stream>>>(handle, number, 20000);
    });
    VALUE(run(graph, number));
}

void refusals() {
    cudaGraph_t graph = new_graph(), clone;
    Handle handle;
    SHOW(cudaGraphConditionalHandleCreate(&handle, graph, 0, 2));
    handle = new_handle(graph);
    cudaGraphInstantiateParams params = {};
    SHOW(cudaGraphInstantiateWithParams(&exec, graph, &params));
    VALUE(params.result_out);
    SHOW(add_conditional(graph, handle, cudaGraphCondTypeIf, 0));
    SHOW(add_conditional(graph, handle, cudaGraphCondTypeIf, 3));
    SHOW(add_conditional(graph, handle, cudaGraphCondTypeWhile, 2));
    SHOW(add_conditional(graph, handle, 3, 1));
    SHOW(add_conditional(graph, handle, cudaGraphCondTypeIf, 1));
    cudaGraph_t body = bodies[0];
    SHOW(add_conditional(graph, handle, cudaGraphCondTypeIf, 1));
    SHOW(cudaGraphClone(&clone, graph));
    SHOW(cudaGraphAddChildGraphNode(&node, new_graph(), nullptr, 0, graph));
    SHOW(cudaGraphInstantiate(&exec, graph));
    cudaGraphExec_t second;
    SHOW(cudaGraphInstantiate(&second, graph));
    DO(cudaGraphExecDestroy(exec));
    SHOW(cudaGraphInstantiate(&second, body));
    SHOW(cudaGraphAddEventRecordNode(&node, body, nullptr, 0, new_event()));
    SHOW(cudaGraphInstantiateWithParams(&exec, graph, &params));
    VALUE(params.result_out);
    SHOW(add_conditional(new_graph(), new_handle(new_graph()), cudaGraphCondTypeIf, 1));
    SHOW(cudaGraphDestroy(body));
}

void updates() {
    exec = instantiate(branch(cudaGraphCondTypeIf, 2, 1));
    Append params(number, 3);
    SHOW(cudaGraphExecKernelNodeSetParams(exec, nodes_of(bodies[0])[0], &params));
    VALUE(run(exec, number));
    cudaGraphExecUpdateResultInfo info;
    SHOW(cudaGraphExecUpdate(exec, branch(cudaGraphCondTypeIf, 2, 0, 5), &info));
    VALUE(run(exec, number));
    SHOW(cudaGraphExecUpdate(exec, branch(cudaGraphCondTypeSwitch, 2, 0), &info));
    VALUE(info.result);
}

__global__ void launch(cudaGraphExec_t now, cudaGraphExec_t last) {
    cudaGraphLaunch(last, cudaStreamGraphTailLaunch);
    cudaGraphLaunch(now, cudaStreamGraphFireAndForget);
}

__global__ void relaunch(int *number) {
    if (++*number < 100) cudaGraphLaunch(cudaGetCurrentGraphExec(), cudaStreamGraphTailLaunch);
}

cudaGraphExec_t for_device(cudaGraph_t graph) {
    cudaGraphExec_t exec = instantiate(graph, cudaGraphInstantiateFlagDeviceLaunch);
    DO(cudaGraphUpload(exec, 0));
    DO(cudaDeviceSynchronize());
    return exec;
}

void from_kernels() {
    cudaGraphExec_t now = for_device(chain(number, {2, 3})), last = for_device(chain(number, {4}));
    cudaGraph_t graph = chain(number, {1});
    extend(graph, [&](cudaStream_t stream) { launch<<<1, 1, 0, stream>>>(now, last); });
    VALUE(run(for_device(graph), number));
    extend(graph = new_graph(), [&](cudaStream_t stream) { relaunch<<<1, 1, 0, stream>>>(number); });
    VALUE(run(for_device(graph), number));
    SHOW(cudaGraphInstantiate(&exec, new_graph(), cudaGraphInstantiateFlagDeviceLaunch));
    DO(cudaGraphAddEventRecordNode(&node, graph = chain(number, {1}), nullptr, 0, new_event()));
    SHOW(cudaGraphInstantiate(&exec, graph, cudaGraphInstantiateFlagDeviceLaunch));
}

int main() {
    number = new_number();
    SCENE(branches);
    SCENE(loops);
    SCENE(updates);
    SCENE(from_kernels);
    SCENE(refusals);
}

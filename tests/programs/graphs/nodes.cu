// Graphs built node by node: edges, parameters, children, clones and user objects.
#include "show.h"
#include <atomic>
#include <cstring>
#include <thread>
#include <unistd.h>

int *number;
cudaGraphNode_t node;
cudaGraphExec_t exec;
__device__ int symbol[2];

void edges() {
    cudaGraph_t graph = new_graph();
    VALUE(run(graph, number));
    cudaGraphNode_t c = add_append(graph, number, 3), b = add_append(graph, number, 2), a = add_append(graph, number, 1);
    cudaGraphNode_t from[4] = {a, b}, to[4] = {b, c}, foreign = add_empty(new_graph()), twice[] = {a, a};
    SHOW(cudaGraphAddDependencies(graph, from, to, nullptr, 2));
    VALUE(run(graph, number));
    SHOW(cudaGraphAddDependencies(graph, from, to, nullptr, 1));
    SHOW(cudaGraphAddDependencies(graph, &a, &a, nullptr, 1));
    SHOW(cudaGraphAddDependencies(graph, &a, &foreign, nullptr, 1));
    SHOW(cudaGraphAddDependencies(graph, nullptr, nullptr, nullptr, 0));
    SHOW(cudaGraphAddEmptyNode(&node, graph, twice, 2));
    SHOW(cudaGraphAddEmptyNode(&node, graph, &foreign, 1));
    SHOW(cudaGraphAddEmptyNode(&node, graph, nullptr, 1));
    SHOW(cudaGraphRemoveDependencies(graph, &a, &c, nullptr, 1));
    SHOW(cudaGraphAddDependencies(graph, &c, &a, nullptr, 1));
    cudaGraphInstantiateParams params = {};
    SHOW(cudaGraphInstantiateWithParams(&exec, graph, &params));
    VALUE(params.result_out);
    SHOW(cudaGraphRemoveDependencies(graph, &c, &a, nullptr, 1));
    size_t count = 4;
    from[3] = a;
    SHOW(cudaGraphGetEdges(graph, from, to, nullptr, &count));
    for (size_t i = 0; i < count; i++) printf("%d -> %d\n", index_of(graph, from[i]), index_of(graph, to[i]));
    VALUE(from[3] == nullptr);
    SHOW(cudaGraphGetNodes(graph, from, &(count = 2)));
    VALUE(count);
    SHOW(cudaGraphGetNodes(graph, from, &(count = 0)));
    VALUE(count);
    SHOW(cudaGraphGetRootNodes(graph, from, &(count = 4)));
    VALUE(count == 1 && from[0] == a);
    SHOW(cudaGraphNodeGetDependentNodes(a, to, nullptr, &(count = 4)));
    VALUE(count == 1 && to[0] == b);
    SHOW(cudaGraphDestroyNode(c));
    describe(graph);
    VALUE(run(graph, number));

    cudaGraphEdgeData data = {cudaGraphKernelNodePortProgrammatic, 0, cudaGraphDependencyTypeProgrammatic}, read = {};
    cudaGraphNode_t d = add_append(graph, number, 4), empty = add_empty(graph);
    SHOW(cudaGraphAddDependencies(graph, &b, &empty, &data, 1));
    SHOW(cudaGraphAddDependencies(graph, &b, &d, &data, 1));
    SHOW(cudaGraphNodeGetDependencies(d, from, nullptr, &(count = 1)));
    SHOW(cudaGraphNodeGetDependencies(d, nullptr, nullptr, &count));
    SHOW(cudaGraphNodeGetDependencies(d, from, &read, &count));
    VALUE(10 * read.from_port + read.type);
    SHOW(cudaGraphRemoveDependencies(graph, &b, &d, nullptr, 1));
    SHOW(cudaGraphRemoveDependencies(graph, &b, &d, &data, 1));
    SHOW(cudaGraphCreate(&graph, 1));
    SHOW(cudaGraphInstantiate(&exec, graph, 64));
    SHOW(cudaGraphInstantiate(&exec, nullptr));
    SHOW(cudaGraphLaunch(nullptr, 0));
}

void kernels() {
    cudaGraph_t graph = chain(number, {1});
    cudaGraphNode_t kernel = nodes_of(graph)[0], empty = add_empty(graph);
    cudaKernelNodeParams params;
    DO(cudaGraphKernelNodeGetParams(kernel, &params));
    VALUE(params.func == (void *)append && params.gridDim.x == 1 && params.extra == nullptr);
    VALUE(*(int *)params.kernelParams[1]);
    params.func = (void *)add, params.blockDim = dim3(2, 3);
    SHOW(cudaGraphKernelNodeSetParams(kernel, &params));
    VALUE(run(graph, number));
    SHOW(cudaGraphKernelNodeGetParams(empty, &params));
    Append bad(number, 1);
    SHOW(cudaGraphKernelNodeSetParams(empty, &bad));
    bad.blockDim = 2000;
    SHOW(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &bad));
    bad.blockDim = 1, bad.gridDim = 0;
    SHOW(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &bad));
    bad.gridDim = 1, bad.func = nullptr;
    SHOW(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &bad));

    cudaLaunchAttributeValue value = {};
    value.priority = -1;
    SHOW(cudaGraphKernelNodeSetAttribute(kernel, cudaLaunchAttributePriority, &value));
    SHOW(cudaGraphKernelNodeSetAttribute(empty, cudaLaunchAttributePriority, &value));
    value.cooperative = 1;
    SHOW(cudaGraphKernelNodeSetAttribute(kernel, cudaLaunchAttributeCooperative, &value));
    SHOW(cudaGraphKernelNodeCopyAttributes(node = add_append(graph, number, 2), kernel));
    for (cudaGraphNode_t each : {kernel, node})
        for (auto id : {cudaLaunchAttributePriority, cudaLaunchAttributeCooperative}) {
            DO(cudaGraphKernelNodeGetAttribute(each, id, &value));
            VALUE(value.priority);
        }
    SHOW(cudaGraphKernelNodeGetAttribute(kernel, cudaLaunchAttributeSynchronizationPolicy, &value));
}

void show_copy(cudaGraphNode_t copy) {
    cudaMemcpy3DParms p;
    DO(cudaGraphMemcpyNodeGetParams(copy, &p));
    printf("kind %d, extent %zu %zu %zu, pitches %zu %zu, heights %zu %zu, x %zu %zu\n", p.kind, p.extent.width, p.extent.height,
           p.extent.depth, p.srcPtr.pitch, p.dstPtr.pitch, p.srcPtr.ysize, p.dstPtr.ysize, p.srcPos.x, p.dstPos.x);
}

void copies() {
    cudaGraph_t graph = new_graph();
    int in[] = {7, 8}, *box = new_number(16), out[4] = {};
    cudaGraphNode_t first, second;
    SHOW(cudaGraphAddMemcpyNodeToSymbol(&first, graph, nullptr, 0, symbol, in, 8, 0, cudaMemcpyHostToDevice));
    SHOW(cudaGraphAddMemcpyNodeFromSymbol(&second, graph, &first, 1, number, symbol, 4, 4, cudaMemcpyDefault));
    SHOW(cudaGraphAddMemcpyNodeToSymbol(&node, graph, nullptr, 0, symbol, in, 8, 4, cudaMemcpyHostToDevice));
    SHOW(cudaGraphAddMemcpyNode1D(&node, new_graph(), nullptr, 0, number, in, 0, cudaMemcpyDefault));
    VALUE(run(graph, number));
    SHOW(cudaGraphMemcpyNodeSetParams1D(second, number, in, 4, cudaMemcpyHostToDevice));
    VALUE(run(graph, number));

    graph = new_graph();
    cudaMemsetParams fill = {box, 16, 0x10002, 2, 2, 2}, read;
    SHOW(cudaGraphAddMemsetNode(&node, new_graph(), nullptr, 0, &fill));
    fill.value = 2;
    SHOW(cudaGraphAddMemsetNode(&first, graph, nullptr, 0, &fill));
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = {box, 16, 16, 4}, copy.dstPtr = {out, 8, 8, 2}, copy.extent = {6, 2, 1};
    copy.srcPos.x = 2, copy.kind = cudaMemcpyDeviceToHost;
    SHOW(cudaGraphAddMemcpyNode(&second, graph, &first, 1, &copy));
    run(graph, number);
    printf("%x %x %x %x\n", out[0], out[1], out[2], out[3]);
    show_copy(second);
    DO(cudaGraphMemsetNodeGetParams(first, &read));
    VALUE(!memcmp(&read, &fill, sizeof fill));
    SHOW(cudaGraphMemsetNodeSetParams(second, &fill));
    fill.elementSize = 3;
    SHOW(cudaGraphMemsetNodeSetParams(first, &fill));
    fill.elementSize = 1, fill.width = 0;
    SHOW(cudaGraphMemsetNodeSetParams(first, &fill));

    cudaArray_t array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
    DO(cudaMallocArray(&array, &format, 4, 4));
    cudaStream_t stream = capturing();
    DO(cudaMemcpyAsync(number, box, 4, cudaMemcpyDefault, stream));
    DO(cudaMemcpyAsync(number, in, 4, cudaMemcpyHostToDevice, stream));
    DO(cudaMemcpy2DAsync(out, 8, box, 16, 4, 2, cudaMemcpyDeviceToHost, stream));
    DO(cudaMemcpy2DToArrayAsync(array, 4, 1, box, 16, 8, 2, cudaMemcpyDeviceToDevice, stream));
    DO(cudaMemsetAsync(box, 1, 64, stream));
    Nodes captured = nodes_of(finish(stream));
    DO(cudaGraphMemsetNodeGetParams(captured[4], &read));
    printf("%zu %x %u %zu %zu\n", read.pitch, read.value, read.elementSize, read.width, read.height);
}

void children_and_clones() {
    cudaGraph_t inner = chain(number, {2, 3}), outer = chain(number, {1}), embedded, clone;
    cudaGraphNode_t first = nodes_of(outer)[0], child;
    SHOW(cudaGraphAddChildGraphNode(&child, outer, &first, 1, inner));
    add_append(outer, number, 4, {child});
    add_append(inner, number, 9);
    VALUE(run(outer, number));
    DO(cudaGraphChildGraphNodeGetGraph(child, &embedded));
    VALUE(embedded == inner);
    SHOW(cudaGraphClone(&clone, outer));
    add_append(embedded, number, 5, {nodes_of(embedded)[1]});
    VALUE(run(outer, number));
    VALUE(run(clone, number));
    SHOW(cudaGraphNodeFindInClone(&node, child, clone));
    VALUE(index_of(clone, node));
    SHOW(cudaGraphNodeFindInClone(&node, child, inner));
    SHOW(cudaGraphNodeFindInClone(&node, add_empty(outer), clone));
}

void count(void *calls) { ++*(std::atomic<int> *)calls; }

void hosts_and_events() {
    std::atomic<int> calls(0);
    cudaGraph_t graph = chain(number, {1}), waiter = new_graph();
    cudaHostNodeParams host = {count, &calls}, read;
    cudaEvent_t event = new_event(), found;
    cudaGraphNode_t last = nodes_of(graph)[0], record, wait;
    SHOW(cudaGraphAddHostNode(&node, graph, &last, 1, &host));
    DO(cudaGraphHostNodeGetParams(node, &read));
    VALUE(read.fn == count && read.userData == &calls);
    SHOW(cudaGraphAddEventRecordNode(&record, graph, &node, 1, new_event()));
    SHOW(cudaGraphEventRecordNodeSetEvent(record, event));
    SHOW(cudaGraphAddEventWaitNode(&wait, waiter, nullptr, 0, event));
    SHOW(cudaGraphEventWaitNodeGetEvent(wait, &found));
    VALUE(found == event);
    SHOW(cudaGraphEventWaitNodeGetEvent(record, &found));
    add_append(waiter, number, 2, {wait});
    DO(cudaGraphLaunch(instantiate(graph), new_stream()));
    DO(cudaGraphLaunch(instantiate(waiter), new_stream()));
    VALUE(take(number));
    VALUE(calls);
    host.fn = nullptr;
    SHOW(cudaGraphHostNodeSetParams(node, &host));

    // Launches of one instance take turns, whatever their streams.
    exec = instantiate(chain(number, {1, 2}));
    for (int i = 0; i < 4; i++) DO(cudaGraphLaunch(exec, new_stream(cudaStreamNonBlocking)));
    DO(cudaGraphExecDestroy(exec));
    VALUE(take(number));
}

// Each thread captures, and launches far more nodes than may be waiting at once.
void under_load() {
    std::vector<std::thread> threads;
    for (int i = 0; i < 3; i++)
        threads.emplace_back([] {
            cudaStream_t stream = capturing(cudaStreamCaptureModeThreadLocal, cudaStreamNonBlocking);
            for (int k = 0; k < 3000; k++) add<<<1, 1, 0, stream>>>(number, 1);
            cudaGraph_t graph = finish(stream);
            cudaGraphExec_t exec = instantiate(graph);
            DO(cudaGraphDestroy(graph));
            for (int k = 0; k < 25; k++) DO(cudaGraphLaunch(exec, stream));
            DO(cudaGraphExecDestroy(exec));
        });
    for (auto &thread : threads) thread.join();
    VALUE(take(number));
}

// A destructor runs some time after the last reference goes.
int settled(std::atomic<int> &calls, int expected) {
    for (int i = 0; i < (expected ? 5000 : 20) && !calls; i++) usleep(1000);
    return calls;
}

void user_objects() {
    static std::atomic<int> calls(0);
    cudaUserObject_t object;
    cudaGraph_t graph = chain(number, {1}), clone;
    SHOW(cudaUserObjectCreate(&object, &calls, count, 1, 0));
    SHOW(cudaUserObjectCreate(&object, &calls, count, 0, cudaUserObjectNoDestructorSync));
    SHOW(cudaUserObjectCreate(&object, &calls, count, 2, cudaUserObjectNoDestructorSync));
    SHOW(cudaUserObjectRetain(object, 0));
    SHOW(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
    SHOW(cudaGraphRetainUserObject(graph, object, 2));
    SHOW(cudaGraphReleaseUserObject(graph, object, 1));
    SHOW(cudaUserObjectRelease(object));
    DO(cudaGraphClone(&clone, graph));
    exec = instantiate(clone);
    DO(cudaGraphDestroy(graph));
    DO(cudaGraphDestroy(clone));
    VALUE(settled(calls, 0));
    DO(cudaGraphLaunch(exec, 0));
    DO(cudaGraphExecDestroy(exec));
    VALUE(take(number));
    VALUE(settled(calls, 1));
}

void drawing() {
    char path[] = "/tmp/graph-XXXXXX", text[1 << 14] = "";
    FILE *file = fdopen(mkstemp(path), "r");
    SHOW(cudaGraphDebugDotPrint(chain(number, {1, 2}), path, cudaGraphDebugDotFlagsVerbose));
    VALUE(fread(text, 1, sizeof text - 1, file) > 0);
    VALUE(strstr(text, "digraph") && strstr(text, "append") && strstr(text, "->"));
    unlink(path);
    SHOW(cudaGraphDebugDotPrint(new_graph(), "/no/such/folder/graph.dot", 0));
}

int main() {
    number = new_number();
    SCENE(edges);
    SCENE(kernels);
    SCENE(copies);
    SCENE(hosts_and_events);
    SCENE(under_load);
    SCENE(user_objects);
    SCENE(drawing);
    SCENE(children_and_clones);
}

// Graphs through the driver API, and through the signatures that CUDA 12 had.
#include "show.h"

int *number;
CUcontext context;
CUgraphNode node;

// A function of the driver as a program of this version knows it.
template <class... Arguments> CUresult call(const char *name, int version, Arguments... arguments) {
    void *function = nullptr;
    DO(cuGetProcAddress(name, &function, version, 0, nullptr));
    return ((CUresult(*)(Arguments...))function)(arguments...);
}

void kernels() {
    struct { int *number, digit; } packed = {number, 1};
    size_t size = 12;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    CUDA_KERNEL_NODE_PARAMS params = {nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, extra}, read = {};
    DO(cudaGetFuncBySymbol(&params.func, (void *)append));
    CUgraph graph = new_graph();
    CUgraphNode first, second;
    SHOW(call("cuGraphAddKernelNode", 10000, &first, graph, nullptr, 0L, &params));
    DO(cuGraphKernelNodeGetParams(first, &read));
    VALUE(read.func == params.func);
    VALUE(read.ctx == context);
    packed.digit = 2, params.func = nullptr;
    DO(cudaGetKernel(&params.kern, append));
    SHOW(cuGraphAddKernelNode(&second, graph, nullptr, 0, &params));
    SHOW(call("cuGraphAddDependencies", 10000, graph, &first, &second, 1L));
    size_t count = 0;
    SHOW(call("cuGraphGetEdges", 10000, graph, nullptr, nullptr, &count));
    VALUE(count);
    CUgraphExec exec;
    SHOW(call("cuGraphInstantiate", 11000, &exec, graph, nullptr, nullptr, 0L));
    VALUE(run(exec, number));
    packed.digit = 3;
    SHOW(cuGraphExecKernelNodeSetParams(exec, first, &params));
    VALUE(run(exec, number));
    CUgraphExecUpdateResult result;
    SHOW(call("cuGraphExecUpdate", 10020, exec, chain(number, {1}), &node, &result));
    params.kern = nullptr;
    SHOW(cuGraphAddKernelNode(&node, graph, nullptr, 0, &params));
}

void transfers() {
    int out = 0;
    CUgraph graph = new_graph();
    CUDA_MEMSET_NODE_PARAMS fill = {(CUdeviceptr)number, 0, 6, 4, 1, 1};
    SHOW(cuGraphAddMemsetNode(&node, graph, nullptr, 0, &fill, context));
    CUgraphNodeParams params = {CU_GRAPH_NODE_TYPE_MEMCPY};
    CUDA_MEMCPY3D &copy = params.memcpy.copyParams, read;
    params.memcpy.copyCtx = context;
    copy.srcMemoryType = CU_MEMORYTYPE_DEVICE, copy.srcDevice = (CUdeviceptr)number;
    copy.dstMemoryType = CU_MEMORYTYPE_HOST, copy.dstHost = &out;
    copy.WidthInBytes = 4, copy.Height = copy.Depth = 1;
    CUgraphNode copier;
    SHOW(call("cuGraphAddNode", 12020, &copier, graph, &node, 1L, &params));
    DO(cuGraphMemcpyNodeGetParams(copier, &read));
    VALUE(10 * read.srcMemoryType + read.dstMemoryType);
    VALUE(read.dstHost == &out && read.WidthInBytes == 4);

    CUstreamBatchMemOpParams operations[2] = {};
    operations[0].waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, (CUdeviceptr)number, {6}, CU_STREAM_WAIT_VALUE_EQ};
    operations[1].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, (CUdeviceptr)number, {7}};
    CUDA_BATCH_MEM_OP_NODE_PARAMS batch = {context, 2, operations}, kept;
    SHOW(cuGraphAddBatchMemOpNode(&node, graph, &copier, 1, &batch));
    CUgraphExec exec = instantiate(graph);
    VALUE(run(exec, number));
    VALUE(out);
    operations[1].writeValue.value = 8;
    SHOW(cuGraphExecBatchMemOpNodeSetParams(exec, node, &batch));
    VALUE(run(exec, number));
    DO(cuGraphBatchMemOpNodeGetParams(node, &kept));
    VALUE(10 * kept.count + kept.paramArray[1].writeValue.value);
}

void capture() {
    CUstream stream = new_stream();
    CUstreamCaptureStatus status;
    CUgraph graph;
    const CUgraphNode *last;
    size_t count = 9;
    SHOW(call("cuStreamGetCaptureInfo", 11030, stream, &status, nullptr, &graph, &last, &count));
    VALUE(status);
    SHOW(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    DO(cuMemsetD32Async((CUdeviceptr)number, 4, 1, stream));
    SHOW(call("cuStreamGetCaptureInfo", 11030, stream, &status, nullptr, &graph, &last, &count));
    VALUE(10 * status + count);
    node = add_append(graph, number, 2, {last[0]});
    SHOW(call("cuStreamUpdateCaptureDependencies", 11030, stream, &node, 1L, 1));
    VALUE(run(finish(stream), number));
}

int main() {
    number = new_number();
    DO(cuCtxGetCurrent(&context));
    SCENE(kernels);
    SCENE(transfers);
    SCENE(capture);
}

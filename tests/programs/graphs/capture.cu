// Stream capture: what it records, and what spoils it.
#include "show.h"
#include <atomic>
#include <thread>

int *number;
cudaGraph_t graph;

int status(cudaStream_t stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    DO(cudaStreamIsCapturing(stream, &status));
    return status;
}

void count(void *calls) { ++*(int *)calls; }

void fork_and_join() {
    int calls = 0, pageable = 4, result = 0;
    cudaStream_t side = new_stream(), stream = capturing();
    cudaEvent_t forked = new_event(), joined = new_event();
    DO(cudaMemcpyAsync(number, &pageable, 4, cudaMemcpyHostToDevice, stream));
    DO(cudaEventRecord(forked, stream));
    DO(cudaStreamWaitEvent(side, forked));
    VALUE(status(side));
    add<<<2, 3, 0, side>>>(number, 10);
    add<<<1, 1, 0, stream>>>(number, 100);
    DO(cudaEventRecord(joined, side));
    DO(cudaStreamWaitEvent(stream, joined));
    DO(cudaLaunchHostFunc(stream, count, &calls));
    DO(cudaMemcpyAsync(&result, number, 4, cudaMemcpyDeviceToHost, stream));
    DO(cudaMemsetAsync(number, 0, 4, stream));
    DO(cudaMemsetAsync(number, 0, 0, stream));
    DO(cudaMemcpyAsync(number, number, 0, cudaMemcpyDefault, stream));
    describe(graph = finish(stream));
    VALUE(status(side) + calls + result);
    pageable = 5;
    VALUE(run(graph, number) + run(graph, number));
    VALUE(calls);
    VALUE(result);
    SHOW(cudaEventQuery(forked));
    SHOW(cudaEventSynchronize(forked));
    SHOW(cudaStreamWaitEvent(side, forked));
    VALUE(status(side));
    SHOW(cudaEventRecord(forked, side));
    SHOW(cudaEventSynchronize(forked));
}

void beginning_and_ending() {
    cudaStream_t stream = new_stream();
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamBeginCapture(stream, (cudaStreamCaptureMode)3));
    SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    VALUE(status(stream));
    SHOW(cudaStreamEndCapture(stream, nullptr));
    VALUE(status(stream));
    SHOW(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeRelaxed));
    std::thread([] { VALUE(status(cudaStreamPerThread)); }).join();
    describe(finish(cudaStreamPerThread));
    stream = capturing();
    SHOW(cudaStreamDestroy(stream));
    VALUE(status(0));
}

// Makes a call in the middle of a capture, and shows what became of that.
#define DURING(...) do { \
    cudaStream_t stream = capturing(); \
    append<<<1, 1, 0, stream>>>(number, 1); \
    DO(cudaEventRecord(inside, stream)); \
    printf("%s: %s", #__VA_ARGS__, name_of(__VA_ARGS__)); \
    printf(", then %s\n", name_of(cudaStreamEndCapture(stream, &graph))); \
} while (0)

void ignore(cudaStream_t, cudaError_t, void *) {}

void what_spoils_it() {
    cudaStream_t other = new_stream(), free_running = new_stream(cudaStreamNonBlocking);
    cudaEvent_t inside = new_event(), outside = new_event(), unrecorded = new_event();
    cudaGraphExec_t exec = instantiate(chain(number, {1}));
    cudaStreamCaptureStatus state;
    void *memory = new_number(), *pinned;
    int host;
    float time;
    DO(cudaMallocHost(&pinned, 4));
    DO(cudaEventRecord(outside, other));
    DO(cudaDeviceSynchronize());
    DURING(cudaStreamSynchronize(stream));
    DURING(cudaStreamQuery(stream));
    DURING(cudaStreamAddCallback(stream, ignore, nullptr, 0));
    DURING(cudaStreamSynchronize(other));
    DURING(cudaStreamQuery(free_running));
    DURING(cudaDeviceSynchronize());
    DURING(cudaEventQuery(inside));
    DURING(cudaEventSynchronize(inside));
    DURING(cudaEventElapsedTime(&time, outside, inside));
    DURING(cudaEventQuery(outside));
    DURING(cudaEventSynchronize(outside));
    DURING(cudaEventElapsedTime(&time, outside, outside));
    static std::atomic<bool> go(false);
    DO(cudaLaunchHostFunc(other, [](void *) { while (!go) std::this_thread::yield(); }, nullptr));
    DO(cudaEventRecord(outside, other));
    DURING(cudaStreamWaitEvent(stream, outside));
    go = true;
    DO(cudaDeviceSynchronize());
    DURING(cudaStreamWaitEvent(stream, outside));
    DURING(cudaStreamWaitEvent(stream, unrecorded));
    DURING(cudaStreamWaitEvent(other, outside, cudaEventWaitExternal));
    DURING(cudaEventRecordWithFlags(outside, other, cudaEventRecordExternal));
    DURING(cudaStreamWaitEvent(0, inside));
    DURING(cudaStreamIsCapturing(0, &state));
    DURING(cudaMemsetAsync(number, 0, 4, 0));
    DURING(cudaMemsetAsync(number, 0, 4, other));
    DURING(cudaMemcpy(&host, number, 4, cudaMemcpyDeviceToHost));
    DURING(cudaMemcpyAsync(&host, number, 4, cudaMemcpyDeviceToHost, free_running));
    DURING(cudaStreamSynchronize(0));
    DURING(cudaEventRecord(outside, 0));
    DURING((append<<<0, 1, 0, stream>>>(number, 1), cudaGetLastError()));
    DURING(cudaFree(memory));
    DURING(cudaFree(nullptr));
    DURING(cudaFreeHost(pinned));
    DURING(cudaMalloc(&memory, 4));
    DURING(cudaMallocHost(&pinned, 4));
    DURING(cudaMallocManaged(&memory, 4));
    DURING(cudaHostRegister(&host, 4, 0));
    DURING(cudaMallocAsync(&memory, 4, other));
    DURING(cudaGraphLaunch(exec, stream));
    DURING(cudaGraphUpload(exec, stream));
    DURING(cudaGraphInstantiate(&exec, new_graph()));
}

void once_spoiled() {
    cudaStream_t side = new_stream(), stream = capturing();
    cudaEvent_t event = new_event();
    DO(cudaEventRecord(event, stream));
    SHOW(cudaStreamQuery(stream));
    VALUE(status(stream));
    SHOW(cudaMemsetAsync(number, 0, 4, stream));
    SHOW(cudaStreamWaitEvent(side, event));
    VALUE(status(side));
    SHOW(cudaEventRecord(event, stream));
    SHOW(cudaStreamSynchronize(stream));
    SHOW(cudaStreamEndCapture(stream, &graph));
    VALUE(graph != nullptr);
    VALUE(status(stream) + status(side));
    SHOW(cudaMemsetAsync(number, 0, 4, stream));
}

void several_streams() {
    cudaStream_t side = new_stream(), stream = capturing();
    cudaEvent_t event = new_event();
    DO(cudaEventRecord(event, stream));
    DO(cudaStreamWaitEvent(side, event));
    SHOW(cudaStreamEndCapture(stream, &graph));
    for (cudaStream_t ender : {stream, side}) {
        DO(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        DO(cudaEventRecord(event, stream));
        DO(cudaStreamWaitEvent(side, event));
        append<<<1, 1, 0, side>>>(number, 1);
        SHOW(cudaStreamEndCapture(ender, &graph));
        VALUE(10 * status(stream) + status(side));
    }
    SHOW(cudaStreamEndCapture(stream, &graph));
    cudaStream_t first = capturing(), second = capturing();
    DO(cudaEventRecord(event, first));
    SHOW(cudaStreamWaitEvent(second, event));
    SHOW(cudaStreamEndCapture(first, &graph));
    SHOW(cudaStreamEndCapture(second, &graph));

    // A wait for earlier work of the stream's own.
    stream = capturing();
    append<<<1, 1, 0, stream>>>(number, 1);
    DO(cudaEventRecord(event, stream));
    append<<<1, 1, 0, stream>>>(number, 2);
    DO(cudaStreamWaitEvent(stream, event));
    DO(cudaStreamWaitEvent(stream, event));
    append<<<1, 1, 0, stream>>>(number, 3);
    describe(finish(stream));
}

void modes() {
    void *memory;
    for (int mode = 0; mode < 3; mode++)
        for (int thread_mode = 0; thread_mode < 3; thread_mode++)
            for (bool elsewhere : {false, true}) {
                cudaStream_t stream = capturing((cudaStreamCaptureMode)mode, cudaStreamNonBlocking);
                auto allocate = [&] {
                    auto exchanged = (cudaStreamCaptureMode)thread_mode;
                    DO(cudaThreadExchangeStreamCaptureMode(&exchanged));
                    printf("%d %d %d: %s", mode, thread_mode, elsewhere, name_of(cudaMalloc(&memory, 4)));
                    DO(cudaThreadExchangeStreamCaptureMode(&exchanged));
                };
                elsewhere ? std::thread(allocate).join() : allocate();
                printf(", then %s\n", name_of(cudaStreamEndCapture(stream, &graph)));
            }
    for (auto mode : {cudaStreamCaptureModeRelaxed, cudaStreamCaptureModeThreadLocal}) {
        cudaStream_t stream = capturing(mode, cudaStreamNonBlocking);
        SHOW(cudaMemsetAsync(number, 0, 4, 0));
        SHOW(cudaMemcpy(&memory, number, 4, cudaMemcpyDeviceToHost));
        VALUE(status(0));
        std::thread([&] { SHOW(cudaStreamEndCapture(stream, &graph)); }).join();
        VALUE(status(stream));
        SHOW(cudaStreamEndCapture(stream, &graph));
    }
    cudaStream_t stream = capturing(cudaStreamCaptureModeRelaxed, cudaStreamNonBlocking);
    SHOW(cudaFree(number));
    SHOW(cudaMalloc(&number, 4));
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaStreamEndCapture(stream, &graph));
    number = new_number();
}

void dependencies() {
    cudaStream_t stream = capturing();
    cudaStreamCaptureStatus state;
    unsigned long long id, same_id;
    const cudaGraphNode_t *last;
    size_t count;
    append<<<1, 1, 0, stream>>>(number, 1);
    DO(cudaStreamGetCaptureInfo(stream, &state, &id, &graph, &last, nullptr, &count));
    VALUE(count);
    cudaGraphNode_t second = add_append(graph, number, 2, {last[0]}), loose = add_empty(graph);
    cudaGraphExec_t exec;
    cudaGraph_t clone;
    SHOW(cudaStreamUpdateCaptureDependencies(stream, &second, nullptr, 1, cudaStreamSetCaptureDependencies));
    SHOW(cudaStreamUpdateCaptureDependencies(stream, &loose, nullptr, 1, cudaStreamAddCaptureDependencies));
    DO(cudaStreamGetCaptureInfo(stream, &state, &same_id, nullptr, &last, nullptr, &count));
    VALUE(count);
    VALUE(id == same_id);
    append<<<1, 1, 0, stream>>>(number, 3);
    SHOW(cudaGraphDestroy(graph));
    SHOW(cudaGraphDestroyNode(loose));
    SHOW(cudaGraphClone(&clone, graph));
    SHOW(cudaGraphInstantiate(&exec, graph));
    VALUE(finish(stream) == graph);
    describe(graph);
    SHOW(cudaStreamUpdateCaptureDependencies(stream, &second, nullptr, 1, 0));

    stream = capturing();
    append<<<1, 1, 0, stream>>>(number, 1);
    DO(cudaStreamUpdateCaptureDependencies(stream, nullptr, nullptr, 0, cudaStreamSetCaptureDependencies));
    append<<<1, 1, 0, stream>>>(number, 1);
    SHOW(cudaStreamEndCapture(stream, &graph));

    stream = capturing();
    DO(cudaStreamGetCaptureInfo(stream, &state, nullptr, &graph));
    add_empty(graph);
    SHOW(cudaStreamEndCapture(stream, &graph));
}

void into_a_graph() {
    cudaStream_t stream = new_stream();
    graph = chain(number, {1, 2});
    cudaGraphNode_t last = nodes_of(graph)[1];
    add_empty(graph);
    SHOW(cudaStreamBeginCaptureToGraph(stream, graph, &last, nullptr, 1, cudaStreamCaptureModeGlobal));
    append<<<1, 1, 0, stream>>>(number, 3);
    VALUE(finish(stream) == graph);
    describe(graph);
    VALUE(run(graph, number));
    SHOW(cudaStreamBeginCaptureToGraph(stream, new_graph(), &last, nullptr, 1, cudaStreamCaptureModeGlobal));
    VALUE(status(stream));
    if (status(stream)) finish(stream);
}

void external_events() {
    cudaStream_t stream = capturing();
    cudaEvent_t start = new_event(), stop = new_event();
    DO(cudaEventRecordWithFlags(start, stream, cudaEventRecordExternal));
    append<<<1, 1, 0, stream>>>(number, 1);
    DO(cudaEventRecordWithFlags(stop, stream, cudaEventRecordExternal));
    DO(cudaStreamWaitEvent(stream, new_event(), cudaEventWaitExternal));
    DO(cuStreamWriteValue32(stream, (CUdeviceptr)number, 7, 0));
    graph = finish(stream);
    float time = -1;
    SHOW(cudaEventQuery(stop));
    SHOW(cudaEventElapsedTime(&time, start, stop));
    VALUE(run(graph, number));
    SHOW(cudaEventElapsedTime(&time, start, stop));
    VALUE(time >= 0);
}

// What a captured copy reads back describes the same copy.
void copy_read_back() {
    int in[] = {1, 2, 3, 4}, *box = new_number(2);
    cudaStream_t stream = capturing();
    DO(cudaMemcpy2DAsync(box, 4, in, 8, 4, 2, cudaMemcpyHostToDevice, stream));
    cudaMemcpy3DParms copy;
    SHOW(cudaGraphMemcpyNodeGetParams(nodes_of(finish(stream))[0], &copy));
    cudaGraph_t graph = new_graph();
    cudaGraphNode_t node;
    SHOW(cudaGraphAddMemcpyNode(&node, graph, nullptr, 0, &copy));
    VALUE(run(graph, box + 1));
}

int main() {
    number = new_number();
    SCENE(fork_and_join);
    SCENE(what_spoils_it);
    SCENE(once_spoiled);
    SCENE(several_streams);
    take(number);
    SCENE(into_a_graph);
    SCENE(external_events);
    SCENE(modes);
    SCENE(beginning_and_ending);
    SCENE(dependencies);
    SCENE(copy_read_back);
}

// Races between streams and with the host, and each way of ordering that cures one.

const int COUNT = 5000, BYTES = COUNT * sizeof(int);

struct Streams {
    cudaStream_t one, two;
    cudaEvent_t event;

    Streams() {
        cudaStreamCreateWithFlags(&one, cudaStreamNonBlocking);
        cudaStreamCreateWithFlags(&two, cudaStreamNonBlocking);
        cudaEventCreate(&event);
        cudaDeviceSynchronize();
    }

    void join() {
        cudaEventRecord(event, one);
        cudaStreamWaitEvent(two, event);
    }
};

// Each case has a kernel of its own, so that it has its own line.
#define EACH(name) __global__ void name(int *data, int count = COUNT)
#define AT for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)

EACH(source) { AT data[i] = i; } //! no_event
EACH(sink) { AT if (data[i] < 0) __trap(); } //! no_event
CASE(no_event) {
    int *data = zeros(COUNT);
    Streams streams;
    source<<<20, 256, 0, streams.one>>>(data);
    if (!bug)
        streams.join();
    sink<<<20, 256, 0, streams.two>>>(data);
}

EACH(late) { AT data[i] = 1; } //! early_record
CASE(early_record) {
    int *data = zeros(COUNT), *copy = blank(COUNT);
    Streams streams;
    if (bug)
        streams.join();
    late<<<3, 64, 0, streams.one>>>(data);
    if (!bug)
        streams.join();
    cudaMemcpyAsync(copy, data, BYTES, cudaMemcpyDefault, streams.two); //! early_record
}

EACH(part) { AT data[i] += 1; } //! overlapping_halves
CASE(overlapping_halves) {
    int *data = zeros(COUNT);
    Streams streams;
    part<<<10, 256, 0, streams.one>>>(data, COUNT / 2 + bug);
    part<<<10, 256, 0, streams.two>>>(data + COUNT / 2, COUNT / 2);
}

EACH(after_fill) { AT if (data[i] < 0) __trap(); } //! default_stream
CASE(default_stream) {
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, bug ? cudaStreamNonBlocking : cudaStreamDefault);
    int *data = zeros(COUNT);
    cudaDeviceSynchronize();
    cudaMemset(data, 0, BYTES); //! default_stream
    after_fill<<<20, 256, 0, stream>>>(data);
}

CASE(no_query) {
    int *data = blank(COUNT);
    std::vector<int> host(COUNT);
    Streams streams;
    cudaMemcpyAsync(data, host.data(), BYTES, cudaMemcpyDefault, streams.one); //! no_query
    cudaEventRecord(streams.event, streams.one);
    while (!bug && cudaEventQuery(streams.event) == cudaErrorNotReady) {}
    cudaMemsetAsync(data, 1, BYTES, streams.two); //! no_query
}

EACH(node) { AT data[i] = 2; } //! no_edge
CASE(no_edge) {
    int *data = zeros(COUNT);
    Streams streams;
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaStreamBeginCapture(streams.one, cudaStreamCaptureModeGlobal);
    streams.join();
    node<<<20, 256, 0, streams.one>>>(data);
    if (!bug)
        streams.join();
    node<<<20, 256, 0, streams.two>>>(data);
    cudaEventRecord(streams.event, streams.two);
    cudaStreamWaitEvent(streams.one, streams.event);
    cudaStreamEndCapture(streams.one, &graph);
    cudaGraphInstantiate(&instance, graph);
    for (int round = 0; round < 3; round++)
        cudaGraphLaunch(instance, streams.one);
}

EACH(borrow) { AT data[i] = 3; } //! before_allocation
CASE(before_allocation) {
    int *data;
    Streams streams;
    cudaMallocAsync(&data, BYTES, streams.one); //! before_allocation
    if (!bug)
        streams.join();
    borrow<<<20, 256, 0, streams.two>>>(data);
    cudaDeviceSynchronize();
    cudaFreeAsync(data, streams.one);
}

__global__ void count_up(int *total) { atomicAdd(total, 1); } //! managed_result
CASE(managed_result) {
    int *total;
    cudaMallocManaged(&total, sizeof(int));
    *total = 0;
    count_up<<<4, 32>>>(total);
    if (!bug)
        cudaDeviceSynchronize();
    volatile int seen = *total; //! managed_result
    (void)seen;
    cudaFree(total);
}

CASE(refilled_buffer) {
    int *host, *data = blank(COUNT);
    cudaMallocHost(&host, 2 * BYTES);
    Streams streams;
    cudaMemcpyAsync(data, host, BYTES, cudaMemcpyDefault, streams.one); //! refilled_buffer
    host[COUNT] = host[7];
    if (!bug)
        cudaStreamSynchronize(streams.one);
    host[8] = 1; //! refilled_buffer
    cudaStreamSynchronize(streams.one);
    cudaFreeHost(host);
}

// These have no bug: work may also be ordered by flags, and by host functions.
__global__ void publish(int *data, volatile int *flag) {
    *data = 1;
    __threadfence_system();
    *flag = 1;
}
__global__ void await(int *data, volatile int *flag) {
    while (!*flag) {}
    *data += 1;
}
CASE(flags) {
    int *data = zeros(2), *host;
    cudaMallocHost(&host, 2 * sizeof(int));
    Streams streams;
    publish<<<1, 1, 0, streams.one>>>(data, data + 1);
    await<<<1, 1, 0, streams.two>>>(data, data + 1);
    host[1] = 0;
    publish<<<1, 1, 0, streams.two>>>(host, host + 1);
    while (!((volatile int *)host)[1]) {}
    cudaMemcpyAsync(host, data, 2 * sizeof(int), cudaMemcpyDefault, streams.two);
    cudaLaunchHostFunc(streams.two, [](void *host) { ++*(int *)host; }, host);
    cudaFreeHost(host);
}

// The order of work in streams. A kernel that waits for the host holds a stream up, so no result
// depends on timing.
#include <thread>

#include "transcript.h"

volatile int *gate;
cudaStream_t blocking, second, apart;

__global__ void wait_for(volatile int *flag) {
    while (*flag == 0) {}
}
__global__ void set(volatile int *flag, int value) { *flag = value; }
__global__ void append(int *number, int digit) { *number = *number * 10 + digit; }
__global__ void increment(int *count) { atomicAdd(count, 1); }
__global__ void greet() { printf("from the kernel\n"); }

void hold(cudaStream_t stream) {
    *gate = 0;
    wait_for<<<1, 1, 0, stream>>>(gate);
}

void release() {
    *gate = 1;
    MUST(cudaDeviceSynchronize());
}

void legacy_stream() {
    int *number = zeros<int>(), *other = zeros<int>();
    hold(blocking);
    SHOW(cudaStreamQuery(blocking));
    SHOW(cudaGetLastError());
    SHOW(cudaStreamQuery(0));
    SHOW(cudaStreamQuery(second));
    append<<<1, 1, 0, blocking>>>(number, 1);
    append<<<1, 1>>>(number, 2);
    SHOW(cudaStreamQuery(second));
    append<<<1, 1, 0, second>>>(number, 3);
    SHOW(cudaStreamQuery(second));
    append<<<1, 1, 0, cudaStreamPerThread>>>(other, 4);
    SHOW(cudaStreamQuery(cudaStreamPerThread));
    increment<<<1, 1, 0, apart>>>(other);
    SHOW(cudaStreamSynchronize(apart));
    release();
    SHOW(fetch(number));
    SHOW(fetch(other));
}

void progress() {
    // One kernel releases another, and then a copy does.
    int *flag = zeros<int>(2), one = 1;
    wait_for<<<1, 1, 0, blocking>>>(flag);
    set<<<1, 1, 0, apart>>>(flag, 1);
    SHOW(cudaStreamSynchronize(blocking));
    wait_for<<<4, 32, 0, blocking>>>(flag + 1);
    SHOW(cudaMemcpyAsync(flag + 1, &one, 4, cudaMemcpyHostToDevice, apart));
    SHOW(cudaStreamSynchronize(blocking));
}

void events() {
    cudaEvent_t start, stop, untimed;
    int *number = zeros<int>();
    float milliseconds;
    MUST(cudaEventCreate(&start));
    MUST(cudaEventCreate(&stop));
    MUST(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
    SHOW(cudaEventQuery(start));
    SHOW(cudaEventSynchronize(start));
    SHOW(cudaStreamWaitEvent(apart, start));
    SHOW(cudaEventElapsedTime(&milliseconds, start, stop));
    MUST(cudaEventRecord(start, blocking));
    hold(blocking);
    append<<<1, 1, 0, blocking>>>(number, 1);
    MUST(cudaEventRecord(stop, blocking));
    MUST(cudaEventRecord(untimed, blocking));
    SHOW(cudaEventQuery(stop));
    SHOW(cudaEventElapsedTime(&milliseconds, start, stop));
    // The wait is for this record, whatever becomes of the event.
    MUST(cudaStreamWaitEvent(apart, untimed));
    MUST(cudaEventRecord(untimed, second));
    SHOW(cudaEventSynchronize(untimed));
    append<<<1, 1, 0, apart>>>(number, 2);
    SHOW(cudaStreamQuery(apart));
    release();
    SHOW(fetch(number));
    SHOW(cudaEventElapsedTime(&milliseconds, start, stop));
    SHOW(milliseconds > 0);
    SHOW(cudaEventElapsedTime(&milliseconds, start, untimed));
    SHOW(cudaEventCreateWithFlags(&start, cudaEventInterprocess));
    SHOW(cudaEventRecord(nullptr));
}

void whole_context() {
    CUcontext context;
    cudaEvent_t event;
    int *number = zeros<int>();
    MUST(cuCtxGetCurrent(&context));
    MUST(cudaEventCreate(&event));
    hold(apart);
    append<<<1, 1, 0, apart>>>(number, 1);
    SHOW(cuCtxRecordEvent(context, event));
    SHOW(cudaEventQuery(event));
    SHOW(cuCtxWaitEvent(context, event));
    append<<<1, 1, 0, second>>>(number, 2);
    SHOW(cudaStreamQuery(second));
    release();
    SHOW(fetch(number));
}

void pageable_sources() {
    int *device = zeros<int>(), value = 1;
    hold(apart);
    SHOW(cudaMemcpyAsync(device, &value, 4, cudaMemcpyHostToDevice, apart));
    value = 2;
    *gate = 1;
    SHOW(cudaMemcpyAsync(&value, device, 4, cudaMemcpyDeviceToHost, apart));
    SHOW(value);
    hold(0);
    SHOW(cudaMemset(device, 0, 4));
    release();
}

void host_functions() {
    int *number;
    MUST(cudaMallocHost(&number, 4));
    *number = 0;
    append<<<1, 1, 0, blocking>>>(number, 1);
    MUST(cudaLaunchHostFunc(blocking, [](void *it) { *(int *)it = *(int *)it * 10 + 2; }, number));
    append<<<1, 1, 0, blocking>>>(number, 3);
    auto callback = [](cudaStream_t stream, cudaError_t status, void *it) {
        printf("callback: own stream %d, status %d, number %d\n", stream == blocking, status,
            *(int *)it);
        SHOW(cudaDeviceSynchronize());
    };
    MUST(cudaStreamAddCallback(blocking, callback, number, 0));
    MUST(cudaStreamSynchronize(blocking));
    // A host function that blocks holds up only its own stream.
    *gate = 0;
    MUST(cudaLaunchHostFunc(blocking, [](void *) { while (*gate == 0) usleep(100); }, nullptr));
    set<<<1, 1, 0, apart>>>(gate, 1);
    SHOW(cudaStreamSynchronize(blocking));
}

void printing() {
    hold(0);
    greet<<<1, 1>>>();
    puts("before the wait");
    release();
    puts("after the wait");
}

void lifetimes() {
    cudaStream_t stream;
    int *number = zeros<int>(), least, greatest, priority;
    MUST(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    MUST(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -100));
    MUST(cudaStreamGetPriority(stream, &priority));
    printf("priorities from %d to %d, and this one's is %d\n", least, greatest, priority);
    cudaStreamAttrValue value;
    value.priority = -2;
    SHOW(cudaStreamSetAttribute(stream, cudaStreamAttributePriority, &value));
    MUST(cudaStreamGetPriority(stream, &priority));
    SHOW(priority);
    hold(stream);
    append<<<1, 1, 0, stream>>>(number, 5);
    SHOW(cudaStreamDestroy(stream));
    release();
    SHOW(fetch(number));
    SHOW(cudaStreamDestroy(0));
    SHOW(cudaStreamCreateWithFlags(&stream, 4));
}

void many_threads() {
    int *count = zeros<int>();
    std::vector<std::thread> threads;
    for (int thread = 0; thread < 8; thread++)
        threads.emplace_back([=] {
            for (int turn = 0; turn < 200; turn++) {
                cudaStream_t stream = turn % 3 == 0 ? cudaStreamLegacy : cudaStreamPerThread;
                increment<<<3, 2, 0, stream>>>(count);
                if (turn % 7 == thread) MUST(cudaStreamSynchronize(stream));
                if (turn % 50 == thread) MUST(cudaFree(zeros<int>(100)));
            }
        });
    for (auto &thread : threads) thread.join();
    for (int turn = 0; turn < 10000; turn++) increment<<<1, 1>>>(count);
    SHOW(fetch(count));
}

int main() {
    // A GPU that loads a kernel waits for those that are running.
    setenv("CUDA_MODULE_LOADING", "EAGER", 1);
    MUST(cudaMallocHost((void **)&gate, 4));
    MUST(cudaStreamCreate(&blocking));
    MUST(cudaStreamCreate(&second));
    MUST(cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking));
    SECTION(legacy_stream);
    SECTION(progress);
    SECTION(events);
    SECTION(whole_context);
    SECTION(pageable_sources);
    SECTION(host_functions);
    SECTION(printing);
    SECTION(lifetimes);
    SECTION(many_threads);
}

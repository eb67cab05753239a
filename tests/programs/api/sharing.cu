// Memory and events that pass from one process to another.
#include "transcript.h"

struct Handles {
    cudaIpcMemHandle_t small, large;
    cudaIpcEventHandle_t event;
};

int there[2];

__global__ void add(int *value, int amount) { *value += amount; }

template <class T> void send(int *pipe, const T &value) {
    fflush(stdout);
    MUST(write(pipe[1], &value, sizeof value) != sizeof value);
}

template <class T> T receive(int *pipe) {
    T value;
    MUST(read(pipe[0], &value, sizeof value) != sizeof value);
    return value;
}

void importer() {
    Handles handles = receive<Handles>(there);
    int *small, *again, *large;
    cudaEvent_t event;
    SHOW(cudaIpcOpenMemHandle((void **)&small, handles.small, cudaIpcMemLazyEnablePeerAccess));
    SHOW(cudaIpcOpenMemHandle((void **)&again, handles.small, cudaIpcMemLazyEnablePeerAccess));
    SHOW(small == again);
    SHOW(cudaIpcCloseMemHandle(again));
    SHOW(cudaIpcOpenMemHandle((void **)&large, handles.large, cudaIpcMemLazyEnablePeerAccess));
    SHOW(cudaIpcOpenEventHandle(&event, handles.event));
    SHOW(cudaStreamWaitEvent(0, event));
    add<<<1, 1>>>(small, 10);
    add<<<1, 1>>>(large + 1000000, 20);
    SHOW(fetch(small));
    SHOW(cudaEventQuery(event));
    SHOW(cudaIpcCloseMemHandle(small));
    SHOW(cudaIpcCloseMemHandle(small));
    SHOW(cudaIpcCloseMemHandle(large));
}

int main() {
    MUST(pipe(there));
    pid_t child = spawn(importer);
    int *neighbour = zeros<int>(), *small = zeros<int>(), *large = zeros<int>(1 << 20), *managed;
    Handles handles;
    cudaEvent_t event;
    MUST(cudaMallocManaged(&managed, 4));
    MUST(cudaEventCreateWithFlags(&event, cudaEventInterprocess | cudaEventDisableTiming));
    add<<<1, 1>>>(neighbour, 7);
    add<<<1, 1>>>(small, 1);
    SHOW(cudaIpcGetMemHandle(&handles.small, managed));
    SHOW(cudaIpcGetMemHandle(&handles.small, small));
    SHOW(cudaIpcGetMemHandle(&handles.large, large));
    SHOW(cudaIpcGetEventHandle(&handles.event, event));
    SHOW(cudaIpcOpenMemHandle((void **)&managed, handles.small, cudaIpcMemLazyEnablePeerAccess));
    add<<<1, 1>>>(small, 2);
    SHOW(cudaEventRecord(event));
    send(there, handles);
    join(child);
    SHOW(fetch(neighbour));
    SHOW(fetch(small));
    SHOW(fetch(large + 1000000));
}

// The libraries as work on a stream: in order with kernels, asynchronous, and in graphs. With an
// argument, it makes that mistake instead.
#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define CHECK(condition) ((condition) ? 0 : (printf("line %d failed\n", __LINE__), exit(1), 0))
#define OK(call) CHECK((call) == 0)

constexpr int N = 192;
const float one = 1, zero = 0;
cublasHandle_t blas;
cudaStream_t stream;
float *a, *c;

__global__ void fill(float *x, float value) { x[blockIdx.x * N + threadIdx.x] = value; }

int square(const float *from, float *to, int columns = N) {
    return cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, N, columns, N, &one, from, N, from, N, &zero, to, N);
}

float last(const float *x) {
    float value;
    OK(cudaMemcpyAsync(&value, x + N * N - 1, sizeof value, cudaMemcpyDeviceToHost, stream));
    OK(cudaStreamSynchronize(stream));
    return value;
}

void in_order() {
    static std::atomic<bool> is_open;
    OK(cudaLaunchHostFunc(stream, [](void *) { while (!is_open) {} }, nullptr));
    fill<<<N, N, 0, stream>>>(a, 2);
    OK(square(a, c));
    fill<<<N, N, 0, stream>>>(a, 0);
    CHECK(cudaStreamQuery(stream) == cudaErrorNotReady);
    is_open = true;
    CHECK(last(c) == 4 * N);
}

void in_a_graph() {
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    float factor = 3;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    OK(square(a, c));
    OK(cublasSscal(blas, N * N, &factor, c, 1));
    OK(cudaStreamEndCapture(stream, &graph));
    factor = 0;
    OK(cudaGraphInstantiate(&ready, graph));
    for (float value : {1, 5}) {
        fill<<<N, N, 0, stream>>>(a, value);
        OK(cudaGraphLaunch(ready, stream));
        CHECK(last(c) == 3 * value * value * N);
    }
}

void each_library() {
    curandGenerator_t generator;
    OK(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT));
    OK(curandSetStream(generator, stream));
    OK(curandGenerateUniform(generator, a, N * N));
    CHECK(last(a) > 0 && last(a) <= 1);
    cufftHandle plan;
    OK(cufftPlan1d(&plan, N * N / 2, CUFFT_C2C, 1));
    OK(cufftSetStream(plan, stream));
    OK(cufftExecC2C(plan, (cufftComplex *)a, (cufftComplex *)c, CUFFT_FORWARD));
    float sum, first[2];
    OK(cublasSasum(blas, N * N / 2, a, 2, &sum));
    OK(cublasGetVector(2, sizeof(float), c, 1, first, 1));
    CHECK(fabsf(first[0] / sum - 1) < 1e-5f);
    cusolverDnHandle_t solver;
    cusparseHandle_t sparse;
    OK(cusolverDnCreate(&solver) || cusparseCreate(&sparse));
    OK(cusolverDnDestroy(solver) || cusparseDestroy(sparse));
}

int mistake(const std::string &kind) {
    std::vector<float> on_host(N * N, 1);
    if (kind == "unwritten") return square(a, c);
    fill<<<N, N, 0, stream>>>(a, 1);
    if (kind == "unordered") return cublasSetStream(blas, cudaStreamPerThread) || square(a, c);
    if (kind == "host") return square(a, on_host.data());
    if (kind == "overrun") return square(a, c + N);
    if (kind == "alpha") return cublasSscal(blas, N, a, c, 1);
    if (kind == "freed") return cudaFree(c), square(a, c);
    if (kind == "unsupported") return cublasLoggerConfigure(1, 0, 1, nullptr);
    float *members[] = {a, on_host.data()};
    OK(cudaMemcpy(c, members, sizeof members, cudaMemcpyHostToDevice));
    return cublasSgetrfBatched(blas, 8, (float **)c, 8, nullptr, (int *)c + 8, 2);
}

int main(int count, char **arguments) {
    OK(cudaMalloc(&a, N * N * sizeof(float)) || cudaMalloc(&c, N * N * sizeof(float)));
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    OK(cublasCreate(&blas) || cublasSetStream(blas, stream));
    if (count > 1) {
        int status = mistake(arguments[1]);
        printf("%d %s\n", status, cudaGetErrorName(cudaDeviceSynchronize()));
        return 0;
    }
    // A first call may load code, which waits for the device.
    fill<<<N, N, 0, stream>>>(a, 1);
    OK(square(a, c));
    in_order();
    in_a_graph();
    each_library();
    puts("ok");
}

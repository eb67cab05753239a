// load FILE KERNEL [mapped]: loads a module, runs a kernel on 8 threads, and prints the first error
// or else the words that the kernel wrote. It does so on a small stack, with caps on memory and
// time. With `mapped`, the driver gets the file's first page, which nothing readable follows.
#include <cuda.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>

constexpr rlim_t MEMORY = rlim_t{1} << 30, SECONDS = 60;
constexpr size_t STACK = 32 << 10;
constexpr unsigned THREADS = 8;

static bool fails(const char *step, CUresult result) {
    const char *name;
    if (result != CUDA_SUCCESS && cuGetErrorName(result, &name) == CUDA_SUCCESS)
        printf("%s: %s", step, name);
    return result != CUDA_SUCCESS;
}

static CUresult load_mapped(CUmodule *module, const char *file) {
    const size_t page = sysconf(_SC_PAGESIZE);
    void *image = mmap(nullptr, 1 << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mmap(image, page, PROT_READ, MAP_PRIVATE | MAP_FIXED, fileno(fopen(file, "rb")), 0);
    return cuModuleLoadData(module, image);
}

static void *run(void *arguments) {
    const char *file = ((char **)arguments)[1], *name = ((char **)arguments)[2];
    const auto load = ((char **)arguments)[3] ? load_mapped : cuModuleLoad;
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    CUdeviceptr out;
    void *params[] = {&out};
    unsigned words[THREADS];
    if (fails("start", cuInit(0)) || fails("start", cuDevicePrimaryCtxRetain(&context, 0)) ||
        fails("start", cuCtxSetCurrent(context)) || fails("start", cuMemAlloc(&out, sizeof words)) ||
        fails("load", load(&module, file)) ||
        fails("find", cuModuleGetFunction(&kernel, module, name)) ||
        fails("launch", cuLaunchKernel(kernel, 1, 1, 1, THREADS, 1, 1, 0, 0, params, nullptr)) ||
        fails("copy", cuMemcpyDtoH(words, out, sizeof words)))
        return nullptr;
    for (unsigned word : words) printf("%u ", word);
    return nullptr;
}

int main(int, char **arguments) {
    const rlimit memory{MEMORY, MEMORY}, seconds{SECONDS, SECONDS};
    pthread_attr_t attributes;
    pthread_t thread;
    return setrlimit(RLIMIT_DATA, &memory) || setrlimit(RLIMIT_CPU, &seconds) ||
           pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, STACK) ||
           pthread_create(&thread, &attributes, run, arguments) || pthread_join(thread, nullptr);
}

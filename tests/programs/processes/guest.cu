// Things that a program may do to the process that Rouge is a guest in. The first argument names
// the case, which prints the digest at least once if all is well.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <cfenv>
#include <csignal>
#include <map>
#include <string>
#include <thread>
#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "digest.cuh"

const char *argument;

__managed__ int visits[1 << 20];

__global__ void visit() { atomicAdd(&visits[0], 1); }

bool succeeds(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

// More blocks than could ever run.
void launch_for_ever() {
    visit<<<dim3(1 << 30, 1 << 15), 32>>>();
    MUST(cudaGetLastError());
    while (*(volatile int *)visits == 0) {}
}

void fork_before_use() {
    MUST(!succeeds(spawn(show_digest)));
    show_digest();
}

// Each child is made while another thread is inside Rouge, and leaves by its exit handlers.
void fork_after_use() {
    cudaEvent_t event;
    std::atomic<bool> done(false);
    show_digest();
    MUST(cudaEventCreate(&event));
    std::thread busy([&] {
        for (cudaStream_t stream; !done; cudaStreamDestroy(stream)) cudaStreamCreate(&stream);
    });
    for (int turn = 0; turn < 50; turn++) {
        visit<<<1000, 32>>>();
        MUST(cudaEventRecord(event));
        MUST(!succeeds(spawn([&] {
            alarm(60);
            MUST(cudaEventSynchronize(event) != cudaErrorInitializationError);
            MUST(cudaFree(nullptr) != cudaErrorInitializationError);
            visit<<<1, 1>>>();
            MUST(strcmp(cudaGetErrorName(cudaGetLastError()), "cudaErrorInitializationError"));
        })));
    }
    done = true;
    busy.join();
    show_digest();
}

void exit_while_kernels_run() {
    show_digest();
    launch_for_ever();
}

void exit_from_a_host_function() {
    show_digest();
    MUST(cudaLaunchHostFunc(0, [](void *) { exit(EXIT_SUCCESS); }, nullptr));
    cudaDeviceSynchronize();
    abort();
}

// The other thread gets further from one child to the next: to starting up, to compiling, to running.
void exit_while_another_thread_works() {
    for (int delay = 0; delay < 20; delay++) {
        MUST(!succeeds(spawn([=] {
            std::thread([] { for (;;) digest(); }).detach();
            usleep(delay * delay * 100);
        })));
    }
    show_digest();
}

// It is made before the kernels are registered, and so ends after they are unregistered.
struct Farewell {
    bool is_wanted;

    ~Farewell() {
        if (!is_wanted) return;
        show_digest();
        int before = visits[0];
        visit<<<1, 3>>>();
        MUST(cudaDeviceSynchronize());
        MUST(visits[0] != before + 3);
    }
} farewell __attribute__((init_priority(101)));

void first_use_in_a_static_destructor() { farewell.is_wanted = true; }

void static_destructor() {
    show_digest();
    visits[0] = 7;
    farewell.is_wanted = true;
}

// The thread still has its device, in the destructors of both kinds of thread-local storage.
void thread_destructors() {
    static auto finish = [](void * = nullptr) {
        int device;
        MUST(cudaGetDevice(&device));
        MUST(device != 1);
        show_digest();
    };
    std::thread([] {
        thread_local struct Finisher {
            ~Finisher() { finish(); }
        } finisher;
        MUST(cudaSetDevice(1));
        show_digest();
        pthread_key_t key;
        MUST(pthread_key_create(&key, finish) || pthread_setspecific(key, &finisher));
    }).join();
}

// The library's kernel starts only once the library has gone.
void close_a_library_with_work_queued() {
    int *out;
    static std::atomic<bool> is_closed;
    MUST(cudaMallocManaged(&out, sizeof *out));
    MUST(cudaLaunchHostFunc(0, [](void *) { while (!is_closed) usleep(100); }, nullptr));
    void *library = dlopen(argument, RTLD_NOW);
    ((void (*)(int *))dlsym(library, "start"))(out);
    MUST(dlclose(library) || dlopen(argument, RTLD_NOW | RTLD_NOLOAD));
    is_closed = true;
    MUST(fetch(out) != 100);
    show_digest();
}

std::array<int, 4> floating_point_state() {
    std::array<int, 4> state = {fegetround(), fegetexcept(), fetestexcept(FE_ALL_EXCEPT)};
#ifdef __x86_64__
    state[3] = _mm_getcsr();
#endif
    return state;
}

// Rouge must neither follow the mode nor change it.
void floating_point_mode() {
    fesetround(strcmp(argument, "up") == 0 ? FE_UPWARD : FE_DOWNWARD);
#ifdef __x86_64__
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
#endif
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW);
    auto before = floating_point_state();
    show_digest();
    MUST(floating_point_state() != before);
}

// Its own files then take the numbers of the standard streams, and the next few.
void close_every_descriptor() {
    unsigned long long hash = digest();
    int kept = fcntl(STDOUT_FILENO, F_DUPFD, 500);
    for (int descriptor = 0; descriptor < kept; descriptor++) close(descriptor);
    arithmetic<<<1, 1>>>();
    MUST(cudaDeviceSynchronize());
    for (int descriptor = 0; descriptor < 8; descriptor++)
        MUST(open(argument, O_RDWR | O_APPEND) != descriptor);
    arithmetic<<<1, 2>>>();
    MUST(digest() != hash);
    struct stat file;
    for (int descriptor = 0; descriptor < 8; descriptor++)
        MUST(fstat(descriptor, &file) || file.st_size != 0);
    dprintf(kept, "%llx\n", hash);
}

// The rest take the place of libc's functions, for Rouge too.

// As in a container, the user is in no database.
extern "C" int getpwuid_r(uid_t, passwd *, char *, size_t, passwd **found) {
    *found = nullptr;
    return 0;
}

// The function in which the process is killed, once it has written half of what it was given.
const char *fatal = "";

template <class Write> ssize_t write_or_die(const char *function, size_t size, Write write) {
    if (strcmp(function, fatal) != 0) return write(size);
    write(size / 2);
    return raise(SIGKILL);
}

extern "C" ssize_t write(int descriptor, const void *bytes, size_t size) {
    return write_or_die("write", size, [=](size_t part) {
        return syscall(SYS_write, descriptor, bytes, part);
    });
}

extern "C" ssize_t pwrite64(int descriptor, const void *bytes, size_t size, off64_t offset) {
    return write_or_die("pwrite64", size, [=](size_t part) {
        return syscall(SYS_pwrite64, descriptor, bytes, part, offset);
    });
}

// Even numbers die in an entry of the cache, and odd ones in its ledger. Each has a shape of block
// of its own, and so something to write.
void die_in_mid_write() {
    int number = atoi(argument);
    fatal = number % 2 == 0 ? "write" : "pwrite64";
    arithmetic<<<1, 1 + number>>>();
}

int main(int, char **arguments) {
#define CASE(function) {#function, function}
    std::map<std::string, void (*)()> cases = {
        CASE(show_digest),
        CASE(fork_before_use),
        CASE(fork_after_use),
        CASE(exit_while_kernels_run),
        CASE(exit_from_a_host_function),
        CASE(exit_while_another_thread_works),
        CASE(first_use_in_a_static_destructor),
        CASE(static_destructor),
        CASE(thread_destructors),
        CASE(close_a_library_with_work_queued),
        CASE(floating_point_mode),
        CASE(close_every_descriptor),
        CASE(die_in_mid_write),
    };
    argument = arguments[2];
    cases.at(arguments[1])();
}

// With -DLIBRARY, a stand-in for NVRTC and nvJitLink that prints its options. Without, a program
// that uses it as Python's bindings do: it loads it privately, but looks in the global scope first.
#include <dlfcn.h>

#include <cstdio>
#include <initializer_list>

#ifdef LIBRARY

static int print(void *, unsigned count, const char **options) {
    for (unsigned i = 0; i < count; i++)
        printf("%s ", options[i]);
    return count;
}

extern "C" {
int nvrtcCompileProgram(void *program, int n, const char **list) { return print(program, n, list); }
int nvJitLinkCreate(void *handle, unsigned n, const char **list) { return print(handle, n, list); }
}

#else

int main(int, char **argv) {
    dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    for (const char *name : {"nvrtcCompileProgram", "nvJitLinkCreate"}) {
        auto call = (int (*)(void *, unsigned, const char **))dlsym(RTLD_DEFAULT, name);
        const char *real[] = {"-arch=sm_80", "-G"}, *portable[] = {"-arch=compute_80"};
        printf("= %d\n", call(nullptr, 1, real));
        printf("= %d\n", call(nullptr, 2, real));
        printf("= %d\n", call(nullptr, 1, portable));
        printf("= %d\n", call(nullptr, 0, nullptr));
    }
}

#endif

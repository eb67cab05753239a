// Opens each library that it is given, calls it twice, and closes it. It has no CUDA of its own.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        if (!library) {
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
        int (*run)(void) = (int (*)(void))dlsym(library, "run");
        int first = run();
        printf("%d %d\n", first, run());
        dlclose(library);
    }
    return 0;
}

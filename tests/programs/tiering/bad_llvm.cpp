// Stands in for a libLLVM that crashes as soon as it is loaded, or with -DHANG never returns.
#include <cstdio>
#include <cstdlib>

#include <unistd.h>

__attribute__((constructor)) static void misbehave() {
#ifdef HANG
    FILE *log = fopen(getenv("HOT_LOG"), "a");
    fprintf(log, "%d hangs\n", getpid());
    fclose(log);
    for (;;)
        pause();
#else
    fputs("LLVM ERROR: out of luck\n", stderr);
    abort();
#endif
}

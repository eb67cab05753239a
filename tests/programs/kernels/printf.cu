// Device printf, with every kind of conversion. printf.out is what an H100 printed.
#include <cmath>
#include <cstdio>

__global__ void print(const char *null, double zero) {
    printf("no arguments, 100%%\n");
    printf("%d %i %u %o %x %X %c\n", -1, 42, -1, 8, 255, 255, 'z');
    printf("%hd %hu %ld %lu %lld %llx\n", 70000, -1, -1L << 40, -1L, 1LL << 62, -2LL);
    printf("[%5d] [%-5d] [%05d] [%+d] [% d] [%#x] [%#o] [%.3d]\n", 1, 2, 3, 4, 5, 6, 7, 8);
    printf("%f %e %E %g %G %a %A %lf\n", 1.5f, 1e10, 1e-10, 1e5, 1e-5, 0.75, 3.0, 2.25);
    printf("[%10.2f] [%-10.2e] [%#.0f] [%+g]\n", 3.14159, 3.14159, 3.0, 0.1);
    printf("%f %f %f\n", 1 / zero, -1 / zero, -zero);
    printf("[%s] [%8s] [%-8s] [%.2s]\n", "text", "right", "left", "cut");
    printf("%p %p\n", (void *)0x1234, null);
    printf("%c%d%c%f%c%lld\n", 'a', 1, 'b', 2.0, 'c', 3LL);
    printf("[%s]\n", null);
    printf("%d\n", printf("%d %s ", 1, "two"));
    printf("%d\n", printf("none "));
    printf("%d\n", printf(null));
}

int main() {
    print<<<1, 1>>>(nullptr, 0);
    return cudaDeviceSynchronize();
}

// Renders the Mandelbrot set: in characters, or as a picture with `mandelbrot FILE.ppm`.
#include <cmath>
#include <vector>

#include "check.h"

constexpr int LIMIT = 256;

// How many steps a pixel takes to escape. Every rounding is spelled out, so that the host can
// check each pixel exactly.
__host__ __device__ int escape_time(int column, int row, int width, int height) {
    float cx = fmaf(3.0f, (column + 0.5f) / width, -2.2f);
    float cy = fmaf(2.4f, (row + 0.5f) / height, -1.2f);
    float x = 0, y = 0;
    int steps = 0;
    for (; steps < LIMIT && fmaf(x, x, y * y) <= 4; steps++) {
        float next_x = fmaf(x, x, fmaf(-y, y, cx));
        y = fmaf(2 * x, y, cy);
        x = next_x;
    }
    return steps;
}

__global__ void mandelbrot(int *image, size_t pitch, int width, int height) {
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column < width && row < height)
        image[row * (pitch / sizeof(int)) + column] = escape_time(column, row, width, height);
}

static void print(const std::vector<int> &image, int width) {
    for (size_t i = 0; i < image.size(); i++) {
        putchar(" ..:-=+*@"[ilogb(image[i])]);
        if ((i + 1) % width == 0)
            putchar('\n');
    }
}

static void save(const std::vector<int> &image, int width, const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    fprintf(file, "P6 %d %zu 255\n", width, image.size() / width);
    for (int steps : image) {
        float heat = steps == LIMIT ? 0 : logf(steps) / logf(LIMIT);
        for (float curve : {0.9f, 3.0f, 3.5f})
            fputc(255 * powf(heat, curve), file);
    }
    fclose(file);
}

int main(int argc, char **argv) {
    const char *path = argc > 1 ? argv[1] : nullptr;
    const int width = path ? 1250 : 78, height = path ? 1000 : 27;
    const size_t row_bytes = width * sizeof(int);

    int *device_image;
    size_t pitch;
    CHECK(cudaMallocPitch(&device_image, &pitch, row_bytes, height));
    dim3 block(32, 8), grid((width + 31) / 32, (height + 7) / 8);
    mandelbrot<<<grid, block>>>(device_image, pitch, width, height);
    CHECK(cudaGetLastError());
    std::vector<int> image(width * height);
    CHECK(cudaMemcpy2D(image.data(), row_bytes, device_image, pitch, row_bytes, height,
                       cudaMemcpyDeviceToHost));
    CHECK(cudaFree(device_image));

    long wrong = 0;
    for (int i = 0; i < width * height; i++)
        wrong += image[i] != escape_time(i % width, i / width, width, height);
    if (wrong == 0)
        path ? save(image, width, path) : print(image, width);
    return verdict("mandelbrot", wrong);
}

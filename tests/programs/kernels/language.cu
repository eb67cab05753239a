// C++ that makes calls of every kind, and tensor cores through the wmma API.
#include <mma.h>

#include "check.cuh"

struct Shape {
    __device__ virtual int area() const = 0;
    __device__ int twice() const { return 2 * area(); }
    __device__ virtual ~Shape() {}
};

struct Square : Shape {
    int side;
    __device__ Square(int side) : side(side) {}
    __device__ int area() const override { return side * side; }
};

struct Frame : Shape {
    Shape *inner;
    __device__ Frame(Shape *inner) : inner(inner) {}
    __device__ int area() const override { return 1000 - inner->area(); }
    __device__ ~Frame() { delete inner; }
};

__global__ void make_shapes(Shape **shapes) {
    Shape *shape = new Square(threadIdx.x);
    shapes[threadIdx.x] = threadIdx.x % 2 ? new Frame(shape) : shape;
}

// The pointers were made by another kernel.
__global__ void measure_shapes(Shape **shapes, int *out) {
    int (Shape::*measure)() const = threadIdx.x % 3 ? &Shape::area : &Shape::twice;
    out[threadIdx.x] = (shapes[threadIdx.x]->*measure)();
    delete shapes[threadIdx.x];
}

struct Walk {
    char steps;
    double total;
    short last[3];
};

__host__ __device__ Walk odd(int n, Walk walk);

__host__ __device__ __noinline__ Walk even(int n, Walk walk) {
    walk.last[walk.steps++ % 3] = n;
    return n <= 1 ? walk : n % 2 ? odd(n, walk) : even(n / 2, walk);
}

__host__ __device__ __noinline__ Walk odd(int n, Walk walk) {
    walk = even(n - 1, walk);
    walk.total += n * 0.5 + walk.last[n % 3];
    return walk;
}

__global__ void walk(double *out) { out[threadIdx.x] = even(threadIdx.x, {}).total; }

struct Table {
    short entries[700];
};

__global__ void look_up(char bias, Table copied, const __grid_constant__ Table fixed, int *out) {
    const short *entries = threadIdx.x % 2 ? fixed.entries : copied.entries;
    copied.entries[threadIdx.x * 7] += bias;
    out[threadIdx.x] = entries[threadIdx.x * 7];
}

constexpr int SIDE = 48;

// Each warp makes one tile of 2 * A * B + 1, where B is column-major.
__global__ void multiply(const half *a, const half *b, float *out) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> a_tile;
    fragment<matrix_b, 16, 16, 16, half, col_major> b_tile;
    fragment<accumulator, 16, 16, 16, float> sum;
    int row = blockIdx.x * 16, column = threadIdx.x / 32 * 16;
    fill_fragment(sum, 0);
    for (int k = 0; k < SIDE; k += 16) {
        load_matrix_sync(a_tile, a + row * SIDE + k, SIDE);
        load_matrix_sync(b_tile, b + column * SIDE + k, SIDE);
        mma_sync(sum, a_tile, b_tile, sum);
    }
    for (float &x : sum.x) x = 2 * x + 1;
    store_matrix_sync(out + row * SIDE + column, sum, SIDE, mem_row_major);
}

int main() {
    cudaDeviceSetLimit(cudaLimitStackSize, 4096);
    Shape **shapes = zeros<Shape *>(40);
    int *out = zeros<int>(100);
    make_shapes<<<1, 40>>>(shapes);
    measure_shapes<<<1, 40>>>(shapes, out);
    check("virtual", out, 40, [](int i) { return (i % 2 ? 1000 - i * i : i * i) * (i % 3 ? 1 : 2); });

    double *totals = zeros<double>(70);
    walk<<<1, 70>>>(totals);
    check("recursion", totals, 70, [](int i) { return even(i, {}).total; });

    Table table;
    for (int i = 0; i < 700; i++) table.entries[i] = -i;
    look_up<<<1, 100>>>(5, table, table, out);
    check("parameters", out, 100, [](int i) { return -7 * i + (i % 2 ? 0 : 5); });

    half *factors = zeros<half>(2 * SIDE * SIDE), *b = factors + SIDE * SIDE;
    float *product = zeros<float>(SIDE * SIDE);
    cudaDeviceSynchronize();
    for (int i = 0; i < 2 * SIDE * SIDE; i++) factors[i] = i * i % 13 - 6;
    multiply<<<3, 96>>>(factors, b, product);
    check("wmma", product, SIDE * SIDE, [&](int i) {
        float sum = 0;
        for (int k = 0; k < SIDE; k++)
            sum += float(factors[i / SIDE * SIDE + k]) * float(b[i % SIDE * SIDE + k]);
        return 2 * sum + 1;
    });
    puts("ok");
}

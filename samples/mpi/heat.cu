// Heat spreads over a plate that is shared out among MPI ranks, in strips of rows. After each step
// a rank swaps its outermost rows with its neighbours. Build it with `nvcc -ccbin mpicxx`.
#include <mpi.h>

#include <vector>

#include "../check.h"

constexpr int WIDTH = 256, ROWS_PER_RANK = 64, STEPS = 50;

// The plate's edges are held at zero. Rows are counted from the one above the first.
__host__ __device__ float next_value(const float *plate, int x, int row) {
    const float *cell = plate + row * WIDTH + x;
    bool is_edge = x == 0 || x == WIDTH - 1;
    return is_edge ? 0 : 0.25f * (cell[-1] + cell[1] + cell[-WIDTH] + cell[WIDTH]);
}

__global__ void spread(const float *strip, float *next) {
    int x = threadIdx.x, row = 1 + blockIdx.x;
    next[row * WIDTH + x] = next_value(strip, x, row);
}

// Sends a row of the strip to one rank, and replaces another row by what a second rank sends.
void pass_row(float *strip, int row, int to, int into, int from) {
    float values[WIDTH];
    CHECK(cudaMemcpy(values, strip + row * WIDTH, sizeof values, cudaMemcpyDeviceToHost));
    MPI_Sendrecv_replace(values, WIDTH, MPI_FLOAT, to, 0, from, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    if (from != MPI_PROC_NULL)
        CHECK(cudaMemcpy(strip + into * WIDTH, values, sizeof values, cudaMemcpyHostToDevice));
}

// The whole plate after all the steps, worked out on the host.
std::vector<float> reference(std::vector<float> plate, int rows) {
    std::vector<float> next(plate.size());
    for (int step = 0; step < STEPS; step++, plate.swap(next))
        for (int row = 1; row <= rows; row++)
            for (int x = 0; x < WIDTH; x++)
                next[row * WIDTH + x] = next_value(plate.data(), x, row);
    return plate;
}

int main(int argc, char **argv) {
    int rank, ranks, multiprocessors;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    printf("rank %d of %d has %d multiprocessor(s)\n", rank, ranks, multiprocessors);
    fflush(stdout);

    const int rows = ranks * ROWS_PER_RANK, first = rank * ROWS_PER_RANK * WIDTH;
    std::vector<float> plate((rows + 2) * WIDTH), result((ROWS_PER_RANK + 2) * WIDTH);
    for (int i = WIDTH; i < (rows + 1) * WIDTH; i++)
        plate[i] = i * 7919u % 1000;

    float *strip, *next;
    const size_t bytes = result.size() * sizeof(float);
    for (float **buffer : {&strip, &next}) {
        CHECK(cudaMalloc(buffer, bytes));
        CHECK(cudaMemcpy(*buffer, &plate[first], bytes, cudaMemcpyHostToDevice));
    }
    const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    const int below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
    for (int step = 0; step < STEPS; step++, std::swap(strip, next)) {
        spread<<<ROWS_PER_RANK, WIDTH>>>(strip, next);
        CHECK(cudaGetLastError());
        pass_row(next, 1, above, ROWS_PER_RANK + 1, below);
        pass_row(next, ROWS_PER_RANK, below, 0, above);
    }
    CHECK(cudaMemcpy(result.data(), strip, bytes, cudaMemcpyDeviceToHost));

    plate = reference(plate, rows);
    long wrong = 0;
    for (size_t i = 0; i < result.size(); i++)
        wrong += result[i] != plate[first + i];
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
    return rank == 0 ? verdict("heat", wrong) : EXIT_SUCCESS;
}

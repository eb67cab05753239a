// Launches one kernel with arguments that recur, and then with ones that keep changing.
#include <cstdio>
#include <vector>

struct View {
  int rank, size[4], stride[4];
};

__global__ void copy_view(int *out, const int *in, const int *bias, View view, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, rest = i, at = 0;
  if (i >= count) return;
#pragma unroll
  for (int axis = 0; axis < 4; axis++) {
    if (axis == view.rank) break;
    at += rest % view.size[axis] * view.stride[axis];
    rest /= view.size[axis];
  }
  out[i] = in[at] + (bias ? *bias : 0);
}

const int COUNT = 1 << 20;
int *in, *out, wrong;

// The dimensions that the view does not have hold `junk`.
void check(int width, int step, bool biased, int junk) {
  View view = {2, {width, COUNT, junk, junk}, {step, 1, junk, junk}};
  copy_view<<<COUNT / 256, 256>>>(out, in, biased ? in + 5 : nullptr, view, COUNT);
  cudaDeviceSynchronize();
  for (int i = 0; i < COUNT; i++) wrong += out[i] != i % width * step + i / width + 5 * biased;
}

int main(int argc, char **) {
  cudaMallocManaged(&in, COUNT * sizeof(int));
  cudaMallocManaged(&out, COUNT * sizeof(int));
  for (int i = 0; i < COUNT; i++) in[i] = i;
  for (int round = 1; round < 10; round++) {
    check(64, 3, true, round);
    check(100, 1, false, round);
  }
  for (int step = 0; argc > 1 && step < 40; step++) check(64, step, step % 2, 0);
  printf("wrong: %d\n", wrong);
}

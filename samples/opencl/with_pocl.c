// An ordinary OpenCL program. It takes the first GPU, which PoCL's CUDA device finds in Rouge:
//
//     rouge run -- ./with_pocl prefix_sum.cl
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "prefix_sum.h"

int main(int argc, char **argv) {
    static char text[4096];
    FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
    CHECK(file == NULL || fread(text, 1, sizeof text - 1, file) == 0);
    fclose(file);

    cl_platform_id platform;
    cl_device_id device;
    cl_int status;
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    CHECK(status);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    CHECK(status);

    const char *source = text;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    CHECK(status);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    cl_kernel kernel = clCreateKernel(program, "prefix_sum", &status);
    CHECK(status);

    static int data[COUNT];
    for (int i = 0; i < COUNT; i++)
        data[i] = input(i);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof data, data, &status);
    CHECK(status);
    size_t count = COUNT, group = GROUP;
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, &group, 0, NULL, NULL));
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
    return verdict("pocl", data);
}

// What no GPU has been recorded doing. The .expected file is Rouge's own output.
#include "show.h"

int *number;
cudaGraphNode_t node;
cudaGraphExec_t exec;

void ownership() {
    cudaGraph_t inner = chain(number, {1, 2}), outer = new_graph(), embedded, clone;
    cudaGraphNode_t child;
    DO(cudaGraphAddChildGraphNode(&child, outer, nullptr, 0, inner));
    DO(cudaGraphChildGraphNodeGetGraph(child, &embedded));
    exec = instantiate(outer);
    SHOW(cudaGraphDestroy(embedded));
    SHOW(cudaGraphDestroy(outer));
    VALUE(run(exec, number));

    cudaGraphNodeParams params = {cudaGraphNodeTypeGraph};
    params.graph = {inner = chain(number, {6}), cudaGraphChildGraphOwnershipMove};
    SHOW(cudaGraphAddNode(&child, outer = new_graph(), nullptr, nullptr, 0, &params));
    DO(cudaGraphChildGraphNodeGetGraph(child, &embedded));
    VALUE(embedded == inner);
    VALUE(run(outer, number));
    SHOW(cudaGraphAddNode(&node, new_graph(), nullptr, nullptr, 0, &params));
    SHOW(cudaGraphInstantiate(&exec, inner));
    SHOW(cudaGraphClone(&clone, outer));
}

// What a captured copy reads back describes the same copy.
void copy_read_back() {
    int in[] = {1, 2, 3, 4}, *box = new_number(2);
    cudaStream_t stream = capturing();
    DO(cudaMemcpy2DAsync(box, 4, in, 8, 4, 2, cudaMemcpyHostToDevice, stream));
    cudaMemcpy3DParms copy;
    SHOW(cudaGraphMemcpyNodeGetParams(nodes_of(finish(stream))[0], &copy));
    cudaGraph_t graph = new_graph();
    SHOW(cudaGraphAddMemcpyNode(&node, graph, nullptr, 0, &copy));
    VALUE(run(graph, box + 1));
}

int main() {
    puts("Not recorded on a GPU: this is Rouge's own output.");
    number = new_number();
    SCENE(ownership);
    SCENE(copy_read_back);
}

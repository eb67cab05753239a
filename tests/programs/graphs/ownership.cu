// What may be done with a graph that a child node owns.
#include "show.h"

int *number;
cudaGraphNode_t node;
cudaGraphExec_t exec;

void misuse(cudaGraph_t outer, cudaGraph_t child) {
    cudaGraph_t clone;
    cudaGraphExecUpdateResultInfo info;
    SHOW(cudaGraphInstantiate(&exec, child));
    SHOW(cudaGraphExecUpdate(instantiate(chain(number, {7})), child, &info));
    SHOW(cudaGraphExecChildGraphNodeSetParams(instantiate(outer), nodes_of(outer)[0], child));
    SHOW(cudaGraphClone(&clone, child));
    SHOW(cudaGraphAddChildGraphNode(&node, new_graph(), nullptr, 0, child));
    SHOW(cudaGraphDestroy(child));
}

void cloned() {
    cudaGraph_t outer = new_graph(), child;
    DO(cudaGraphAddChildGraphNode(&node, outer, nullptr, 0, chain(number, {1})));
    DO(cudaGraphChildGraphNodeGetGraph(node, &child));
    misuse(outer, child);
    exec = instantiate(outer);
    SHOW(cudaGraphDestroy(outer));
    VALUE(run(exec, number));
}

void moved() {
    cudaGraph_t inner = chain(number, {6}), outer = new_graph(), child, clone;
    cudaGraphNodeParams params = {cudaGraphNodeTypeGraph};
    params.graph = {inner, cudaGraphChildGraphOwnershipMove};
    SHOW(cudaGraphAddNode(&node, outer, nullptr, nullptr, 0, &params));
    DO(cudaGraphChildGraphNodeGetGraph(node, &child));
    VALUE(child == inner);
    VALUE(run(outer, number));
    SHOW(cudaGraphAddNode(&node, new_graph(), nullptr, nullptr, 0, &params));
    SHOW(cudaGraphClone(&clone, outer));
    misuse(outer, child);
}

int main() {
    number = new_number();
    SCENE(cloned);
    SCENE(moved);
}

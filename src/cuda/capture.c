// Recording a step as a CUDA graph. It is recorded on a stream of its own, so that other threads
// can go on using the device's, and replayed on the device's.
#include "cuda/session.h"
#include "cuda/table.h"

typedef struct {
    cudaGraphExec_t executable;
    const Session *session; // whose flags and workspace its kernels use
    bool draws;             // random numbers
} Graph;

reel_status cuda_capture_begin(Context *context) {
    TRY(check_not_capturing("capture another"));
    Session *session;
    Visit visit;
    TRY(session_visit(context, &session, &visit));
    cudaError_t error = cudaSuccess;
    if (!session->capture_stream)
        error = cudaStreamCreateWithFlags(&session->capture_stream, cudaStreamNonBlocking);
    if (!error)
        error = cudaStreamBeginCapture(session->capture_stream, cudaStreamCaptureModeThreadLocal);
    if (!error) {
        capturing_session = session;
        session->capturing = session->has_captured = true;
        session->capture_draws = false;
    }
    return visit_end(&visit, cuda_check(error, "begin a capture"));
}

static reel_status instantiate(const Session *session, cudaGraph_t recorded, void **made) {
    Graph *graph = services->allocate(1, sizeof *graph);
    if (!graph) return REEL_ERROR_MEMORY;
    *graph = (Graph){.session = session, .draws = session->capture_draws};
    const cudaError_t error = cudaGraphInstantiate(&graph->executable, recorded, 0);
    if (error)
        services->free(graph);
    else
        *made = graph;
    return cuda_check(error, "prepare a captured step");
}

reel_status cuda_capture_end(Context *context, void **graph) {
    Session *session = context->state;
    if (!session || session != capturing_session)
        return fail(REEL_ERROR_STATE, "this thread is not capturing that step");
    capturing_session = NULL;
    session->capturing = false;
    Visit visit;
    TRY(visit_begin(context->device, &visit));
    cudaGraph_t recorded = NULL;
    const cudaError_t error = cudaStreamEndCapture(session->capture_stream, &recorded);
    // Abandoning raises nothing, so that the failure which led to it stays the latest.
    reel_status status = graph ? cuda_check(error, "capture the step") : REEL_OK;
    if (graph && !status) status = instantiate(session, recorded, graph);
    if (recorded) cudaGraphDestroy(recorded);
    return visit_end(&visit, status);
}

reel_status cuda_graph_launch(Context *context, void *graph, uint64_t step_offset) {
    const Graph *step = graph;
    TRY(check_not_capturing("replay another"));
    if (step->session != context->state)
        return fail(REEL_ERROR_STATE, "a step can be replayed only where it was captured");
    if (step->draws) {
        const Loop one = {.rank = 1, .count = 1, .size = {1}};
        TRY(cuda_fill(context, &one, REEL_INT64, step->session->step_offset,
                      (Scalar){.integer = (int64_t)step_offset}));
    }
    Visit visit;
    TRY(visit_begin(context->device, &visit));
    const cudaError_t error = cudaGraphLaunch(step->executable, visit.device->stream);
    return visit_end(&visit, cuda_check(error, "replay a captured step"));
}

void cuda_graph_free(reel_device device, void *graph) {
    Graph *step = graph;
    Visit visit;
    if (step && !visit_begin(device, &visit)) {
        cudaStreamSynchronize(visit.device->stream);
        cudaGraphExecDestroy(step->executable);
        visit_end(&visit, REEL_OK);
    }
    services->free(step);
}

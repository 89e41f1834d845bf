#include "autograd/trace.h"

#include "core/memory.h"

static _Thread_local Tracer *current;

Tracer *trace_with(Tracer *tracer) {
    Tracer *before = current;
    current = tracer;
    return before;
}

bool is_tracing(void) {
    return current;
}

reel_status trace_forward(const Operation *operation, Call *call) {
    Tracer *tracer = current;
    if (!tracer) return operation->forward(call);
    const size_t count = call->count;
    Array *given = ALLOCATE(Array, count);
    if (!given) return REEL_ERROR_MEMORY;
    for (size_t i = 0; i < count; i++) given[i] = array_retain(&call->operands[i].array);
    reel_status status = operation->forward(call);
    current = NULL; // the tracer's own work is not traced
    if (!status) status = tracer->operation(tracer, operation, call, given);
    current = tracer;
    for (size_t i = 0; i < count; i++) array_release(&given[i]);
    memory_free(given);
    return status;
}

reel_status trace_host_access(const Array *array, bool reading) {
    return current ? current->host_access(current, array, reading) : REEL_OK;
}

reel_status trace_random_draw(void) {
    return current ? current->random_draw(current) : REEL_OK;
}

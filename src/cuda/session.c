// Sessions, and the faults that their kernels note.
#include "cuda/session.h"

#include "cuda/table.h"

#include <inttypes.h>

static cudaError_t clear_fault(Session *session, const Device *device) {
    // The kernels ahead of this find the flag still set, and leave the record alone.
    session->host_record->noted = 0;
    session->fault_raised = false;
    return cudaMemsetAsync(device_pointer(session->faulted), 0, sizeof(int64_t), device->stream);
}

static reel_status session_new(const Device *device, Session **made) {
    Session *session = services->allocate(1, sizeof *session);
    if (!session) return REEL_ERROR_MEMORY;
    void *words = NULL, *record = NULL, *mapped = NULL;
    cudaError_t error = cudaMalloc(&words, 2 * sizeof(int64_t));
    if (!error) error = cudaHostAlloc(&record, sizeof(FaultRecord), cudaHostAllocMapped);
    if (!error) error = cudaHostGetDevicePointer(&mapped, record, 0);
    *session = (Session){.faulted = {(uintptr_t)words},
                         .step_offset = {(uintptr_t)words + sizeof(int64_t)},
                         .record = {(uintptr_t)mapped},
                         .host_record = record};
    if (!error) error = clear_fault(session, device);
    if (error) {
        if (record) cudaFreeHost(record);
        cudaFree(words);
        services->free(session);
        return cuda_check(error, "prepare the GPU");
    }
    *made = session;
    return REEL_OK;
}

reel_status session_of(Context *context, Session **session) {
    *session = context->state;
    if (*session) return REEL_OK;
    Visit visit;
    TRY(visit_begin(context->device, &visit));
    pthread_mutex_lock(&visit.device->lock);
    *session = visit.device->idle_sessions;
    if (*session) visit.device->idle_sessions = (*session)->next_idle;
    pthread_mutex_unlock(&visit.device->lock);
    const reel_status status = *session ? REEL_OK : session_new(visit.device, session);
    context->state = *session;
    return visit_end(&visit, status);
}

reel_status session_visit(Context *context, Session **session, Visit *visit) {
    TRY(session_of(context, session));
    return visit_begin(context->device, visit);
}

cudaStream_t context_stream(const Context *context, const Visit *visit) {
    const Session *session = context->state;
    return session && session->capturing ? session->capture_stream : visit->device->stream;
}

reel_status session_faults(Context *context, const IndexNames *names, Faults *faults) {
    Session *session;
    TRY(session_of(context, &session));
    session->may_fault = true;
    *faults = (Faults){session->faulted, session->record, names};
    return REEL_OK;
}

Buffer context_faulted(const Context *context) {
    const Session *session = context->state;
    return session ? session->faulted : (Buffer){0};
}

void cuda_close(Context *context) {
    Session *session = context->state;
    Visit visit;
    if (session && session->capturing) (void)cuda_capture_end(context, NULL);
    if (!session || visit_begin(context->device, &visit)) return;
    // A fault that is still on its way must not reach the session's next user.
    if (session->may_fault) {
        cudaStreamSynchronize(visit.device->stream);
        clear_fault(session, visit.device);
    }
    session->may_fault = session->has_captured = false;
    pthread_mutex_lock(&visit.device->lock);
    session->next_idle = visit.device->idle_sessions;
    visit.device->idle_sessions = session;
    pthread_mutex_unlock(&visit.device->lock);
    context->state = NULL;
    visit_end(&visit, REEL_OK);
}

void cuda_end_step(Context *context) {
    Session *session = context->state;
    Visit visit;
    if (!session || !session->fault_raised || visit_begin(context->device, &visit)) return;
    clear_fault(session, visit.device);
    visit_end(&visit, REEL_OK);
}

reel_status cuda_check_faults(Context *context, bool wait) {
    if (wait) {
        TRY(check_not_capturing("wait for the GPU"));
        Visit visit;
        TRY(visit_begin(context->device, &visit));
        TRY(visit_end(&visit, device_finish(visit.device)));
    }
    Session *session = context->state;
    if (!session || !session->host_record->noted) return REEL_OK;
    atomic_thread_fence(memory_order_acquire);
    session->fault_raised = true;
    const FaultRecord fault = *session->host_record;
    if (fault.names->fault)
        return fail(REEL_ERROR_ARGUMENT, "%s: %s at position %" PRId64 " %s",
                    fault.names->operation, fault.names->item, fault.position, fault.names->fault);
    return fail(REEL_ERROR_ARGUMENT,
                "%s: %s %" PRId64 " at position %" PRId64 " is out of range for %" PRId64 " %s",
                fault.names->operation, fault.names->item, fault.value, fault.position, fault.limit,
                fault.names->unit);
}

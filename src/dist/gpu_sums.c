// Sums of GPUs' memory, by NCCL, on a stream beside the one that computes.
#include "dist/group.h"

#define VARIABLE "REEL_NCCL_MODULE"
#define MODULE "libreel_nccl.so"

bool nccl_is_built(void) {
    return transport_exists(VARIABLE, MODULE);
}

typedef struct {
    Group *group;
    NcclId id;
    const Array *array;
} Job;

static reel_status open_link(void *stream, void *data) {
    (void)stream;
    const Job *job = data;
    Group *group = job->group;
    const char *failure =
        group->nccl->open(&group->nccl_link, &job->id, group->shared.rank, group->shared.ranks);
    if (!failure) return REEL_OK;
    return fail(REEL_ERROR_DEVICE,
                "NCCL cannot start on %s (ranks that share a GPU need the config's no_nccl): %s",
                reel_device_name(group->gpu.device), failure);
}

static reel_status connect_gpus(Job *job, reel_device device) {
    Group *group = job->group;
    group->nccl = transport_load(VARIABLE, MODULE, NCCL_MODULE_ENTRY);
    if (!group->nccl) return last_failure();
    TRY(context_open_for_tape(&group->gpu, device));
    if (group->shared.rank == 0) TRY(transport_check("NCCL", group->nccl->make_id(&job->id)));
    TRY(group_collectives.broadcast(&group->shared, &job->id, sizeof job->id, 0));
    return group->gpu.backend->aside(&group->gpu, open_link, job);
}

static reel_status launch_sum(void *stream, void *data) {
    const Job *job = data;
    const Array *array = job->array;
    return transport_check("NCCL",
                           job->group->nccl->sum(job->group->nccl_link, array_buffer(array).address,
                                                 (size_t)array_count(array), array->dtype, stream));
}

reel_status nccl_begin_sum(Group *group, Context *context, const Array *array) {
    Job job = {group, .array = array};
    if (!group->nccl_link) TRY(connect_gpus(&job, context->device));
    if (context->device != group->gpu.device)
        return fail(REEL_ERROR_DEVICE, "a rank uses one GPU, here %s, not also %s",
                    reel_device_name(group->gpu.device), reel_device_name(context->device));
    return context->backend->aside(context, launch_sum, &job);
}

static reel_status close_link(void *stream, void *data) {
    (void)stream;
    const Group *group = data;
    return transport_check("NCCL", group->nccl->close(group->nccl_link));
}

reel_status nccl_close(Group *group) {
    if (!group->nccl_link) return REEL_OK;
    TRY(group->gpu.backend->check_faults(&group->gpu, true)); // waits for the last sum
    return group->gpu.backend->aside(&group->gpu, close_link, group);
}

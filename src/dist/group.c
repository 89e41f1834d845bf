// Joining and leaving a group.
#include "dist/group.h"

#include "core/checked.h"
#include "core/random.h"
#include "core/threads.h"
#include "tensor/cuda_module.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_BUCKET_BYTES = 8 << 20 };

static void destroy(Object *object) {
    Group *group = (Group *)object;
    drop_sums(group);
    context_close(&group->gpu);
    context_close(&group->host);
    memory_free(group->shared.replicas.items);
    memory_free(group->shared.greetings);
    pthread_mutex_destroy(&group->shared.lock);
}

// ---- Joining

// Open MPI's mpirun sets the first. Slurm's srun sets one of the others when it is to start MPI.
static bool was_launched(void) {
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_RANK");
}

typedef struct {
    int64_t machine;
    cpu_set_t cores;
} Seat;

// Each core counts for a rank as one over the number of ranks that may run on it.
static void take_seat(Group *group, const Seat *seats) {
    const Seat *mine = &seats[group->shared.rank];
    for (const Seat *seat = seats; seat < mine; seat++)
        group->local_rank += seat->machine == mine->machine;
    double cores = 0;
    for (size_t core = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, &mine->cores)) continue;
        int sharers = 0;
        for (const Seat *seat = seats; seat < seats + group->shared.ranks; seat++)
            sharers += seat->machine == mine->machine && CPU_ISSET(core, &seat->cores);
        cores += 1.0 / sharers;
    }
    threads_limit((int)max64((int64_t)(cores + 1e-6), 1));
}

static reel_status find_neighbours(Group *group, int machine) {
    Seat mine = {machine}, *seats = ALLOCATE(Seat, (size_t)group->shared.ranks);
    if (!seats) return REEL_ERROR_MEMORY;
    if (sched_getaffinity(0, sizeof mine.cores, &mine.cores)) {
        for (size_t core = 0; core < CPU_SETSIZE; core++) CPU_SET(core, &mine.cores);
    }
    const reel_status status = group_collectives.gather(&group->shared, &mine, seats, sizeof mine);
    if (!status) take_seat(group, seats);
    memory_free(seats);
    return status;
}

static reel_status join(Group *group, const reel_group_config *config) {
    ProcessGroup *shared = &group->shared;
    Placement placement;
    TRY(context_open(&group->host, REEL_CPU));
    TRY(transport_check("MPI", group->mpi->open(&group->link, config->communicator, &placement)));
    const char *started = config->communicator ? NULL : getenv("PMI_SIZE");
    if (started && placement.ranks == 1 && strtol(started, NULL, 10) > 1)
        return fail(REEL_ERROR_STATE,
                    "%s processes were started, but not so that Open MPI finds them: use its own "
                    "mpirun, or srun --mpi=pmix",
                    started);
    shared->collectives = &group_collectives;
    shared->rank = placement.rank;
    shared->ranks = placement.ranks;
    shared->bucket_bytes = config->bucket_bytes ? config->bucket_bytes : DEFAULT_BUCKET_BYTES;
    shared->sync_batch_norm = config->sync_batch_norm;
    group->uses_nccl = !config->no_nccl && nccl_is_built();
    shared->greetings = ALLOCATE(Greeting, (size_t)shared->ranks);
    if (!shared->greetings) return REEL_ERROR_MEMORY;
    const uint64_t switches = (uint64_t)shared->sync_batch_norm << 1 | group->uses_nccl;
    TRY(group_meet(shared, MEET_TO_JOIN, random_derive(switches, (uint64_t)shared->bucket_bytes),
                   0));
    return find_neighbours(group, placement.machine);
}

Group *group_new(const MpiModule *mpi, const reel_group_config *config) {
    static const ObjectType type = {.kind = KIND_GROUP, .destroy = destroy};
    Group *group = object_new(&type, sizeof *group);
    if (!group) return NULL;
    pthread_mutexattr_t recursive;
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&group->shared.lock, &recursive);
    pthread_mutexattr_destroy(&recursive);
    group->shared.ranks = 1;
    group->mpi = mpi;
    group->last = &group->sums;
    if (!mpi || !join(group, config)) return group;
    object_release(group);
    return NULL;
}

static reel_status find_mpi(const reel_group_config *config, const MpiModule **mpi) {
    TRY(CHECK_RESERVED(config));
    if (config->bucket_bytes < 0)
        return fail(REEL_ERROR_ARGUMENT, "bucket_bytes is %" PRId64, config->bucket_bytes);
    return config->communicator || was_launched() ? mpi_load(mpi) : REEL_OK;
}

reel_group reel_group_new(const reel_group_config *config) {
    const reel_group_config settings = config ? *config : (reel_group_config){0};
    const MpiModule *mpi = NULL;
    Group *group = find_mpi(&settings, &mpi) ? NULL : group_new(mpi, &settings);
    if (!group) error_locate("%s", __func__);
    return (reel_group){object_publish(group)};
}

// ---- Leaving

static reel_status leave(Group *group) {
    if (group->shared.entries > 1)
        return fail(REEL_ERROR_STATE, "a backward pass is using the group");
    TRY(group_meet(&group->shared, MEET_TO_LEAVE, 0, 0));
    TRY(nccl_close(group));
    return transport_check("MPI", group->mpi->close(&group->link));
}

// A broken group's link stays open, so that MPI is not finalised, and the launcher ends the job.
reel_status reel_group_free(reel_group handle) {
    Group *group = object_find(handle.id, KIND_GROUP);
    reel_status status = REEL_OK;
    if (group && group->mpi) {
        ProcessGroup *entered = group_enter(handle.id);
        status = entered ? leave(group) : last_failure();
        if (entered) entered->broken = true; // for a thread that has just found it
        if (group_leave(entered, status)) error_locate("%s", __func__);
    }
    object_release(group);
    const reel_status freed = object_free(handle.id, KIND_GROUP, __func__);
    return freed ? freed : status;
}

void reel_group_abort(reel_group handle, const char *cause) {
    Group *group = object_find(handle.id, KIND_GROUP);
    if (group && group->mpi) {
        fflush(stdout);
        fprintf(stderr, "rank %d of %d: %s\n", group->shared.rank, group->shared.ranks,
                cause ? cause : reel_last_error());
        fflush(stderr);
        group->mpi->abort();
    }
    object_release(group);
}

// ---- Questions

static Group *acquire(reel_group handle, const char *function) {
    Group *group = object_acquire(handle.id, KIND_GROUP, "the group");
    if (!group) error_locate("%s", function);
    return group;
}

int reel_group_rank(reel_group handle) {
    Group *group = acquire(handle, __func__);
    const int rank = group ? group->shared.rank : -1;
    object_release(group);
    return rank;
}

int reel_group_size(reel_group handle) {
    Group *group = acquire(handle, __func__);
    const int ranks = group ? group->shared.ranks : -1;
    object_release(group);
    return ranks;
}

int64_t reel_group_bytes(reel_group handle) {
    Group *group = acquire(handle, __func__);
    const int64_t bytes = group ? group->bytes : -1;
    object_release(group);
    return bytes;
}

static reel_status pick_device(const Group *group, reel_device *device) {
    if (!device) return fail(REEL_ERROR_ARGUMENT, "the device is NULL");
    TRY(reel_device_status(*device));
    if (*device != REEL_CPU)
        *device = (reel_device)(REEL_CUDA + ((int)*device - REEL_CUDA + group->local_rank) %
                                                cuda_device_count());
    return REEL_OK;
}

reel_status reel_group_device(reel_group handle, reel_device *device) {
    Group *group = acquire(handle, __func__);
    const reel_status status = group ? pick_device(group, device) : last_failure();
    object_release(group);
    return status ? error_locate("%s", __func__) : REEL_OK;
}

reel_status reel_group_wait(reel_group handle) {
    ProcessGroup *group = group_enter(handle.id);
    reel_status status = group ? REEL_OK : last_failure();
    if (group && group->collectives) status = group_meet(group, MEET_TO_WAIT, 0, 0);
    return group_leave(group, status) ? error_locate("%s", __func__) : REEL_OK;
}

#include "tensor/process_group.h"

#include <stdio.h>

bool group_is_open(uint64_t id) {
    ProcessGroup *group = id ? object_find(id, KIND_GROUP) : NULL;
    object_release(group);
    return group;
}

int group_rank(uint64_t id) {
    ProcessGroup *group = id ? object_find(id, KIND_GROUP) : NULL;
    const int rank = group ? group->rank : 0;
    object_release(group);
    return rank;
}

ProcessGroup *group_enter(uint64_t id) {
    ProcessGroup *group = object_acquire(id, KIND_GROUP, "the group");
    if (!group) return NULL;
    if (pthread_mutex_trylock(&group->lock)) {
        object_release(group);
        reel_fail(REEL_ERROR_STATE, "the group is in use by another thread");
        return NULL;
    }
    group->entries++;
    if (!group->broken) return group;
    group_leave(group, fail(REEL_ERROR_STATE, "an earlier failure has left this rank out of step "
                                              "with the others: end the job"));
    return NULL;
}

reel_status group_leave(ProcessGroup *group, reel_status status) {
    if (!group) return status;
    if (status) group->broken = true;
    group->entries--;
    pthread_mutex_unlock(&group->lock);
    object_release(group);
    return status;
}

#define SAME_BATCH "be at the same batch, with the same shape and dtype"

static const struct {
    const char *doing, *rule;
} purposes[PURPOSE_COUNT] = {
    [MEET_TO_JOIN] = {"joining the group", "have the same group config, and all or none NCCL"},
    [MEET_TO_DISTRIBUTE] = {"distributing a model or loader"},
    [MEET_FOR_GRADIENTS] = {"averaging gradients",
                            "be at the same batch, after as many backward passes, with the same "
                            "precision and frozen parameters"},
    [MEET_FOR_BUCKETS] = {"in a backward pass"},
    [MEET_FOR_BUFFERS] = {"using averaged gradients"},
    [MEET_FOR_STATISTICS] = {"in a synchronised BatchNorm", SAME_BATCH},
    [MEET_FOR_STATISTICS_GRADIENT] = {"in a synchronised BatchNorm's backward pass", SAME_BATCH},
    [MEET_TO_SUM] = {"summing a tensor over the ranks",
                     SAME_BATCH ", and at the same point of any backward pass"},
    [MEET_FOR_METRICS] = {"adding to metrics", "be at the same batch, with as many classes"},
    [MEET_IN_FIT] = {"between the steps of reel_fit",
                     "be at the same step, and so see the same checkpoint file"},
    [MEET_TO_WAIT] = {"waiting for the others"},
    [MEET_TO_LEAVE] = {"leaving the group"}};

static const char *doing(const Greeting *greeting) {
    return greeting->purpose < PURPOSE_COUNT ? purposes[greeting->purpose].doing : "out of step";
}

reel_status group_meet(ProcessGroup *group, Purpose purpose, uint64_t signature, int64_t value) {
    const Greeting mine = {purpose, signature, value}, *all = group->greetings;
    TRY(group->collectives->gather(group, &mine, group->greetings, sizeof mine));
    group->meetings++;
    for (int rank = 1; rank < group->ranks; rank++) {
        if (all[rank].purpose != all[0].purpose)
            return fail(REEL_ERROR_STATE, "rank %d is %s, while rank 0 is %s", rank,
                        doing(&all[rank]), doing(all));
    }
    for (int rank = 1; rank < group->ranks; rank++) {
        if (all[rank].signature != all[0].signature)
            return fail(REEL_ERROR_MISMATCH, "ranks 0 and %d differ while %s: they must %s", rank,
                        doing(all), purposes[purpose].rule);
    }
    return REEL_OK;
}

reel_status group_agree(ProcessGroup *group, Purpose purpose, reel_status *status) {
    char message[2048] = "";
    if (*status) snprintf(message, sizeof message, "%s", reel_last_error());
    TRY(group_meet(group, purpose, 0, *status));
    for (int rank = 0; rank < group->ranks; rank++) {
        const reel_status theirs = (reel_status)group->greetings[rank].value;
        if (!theirs) continue;
        TRY(group->collectives->broadcast(group, message, sizeof message, rank));
        *status = fail(theirs, "on rank %d: %s", rank, message);
        break;
    }
    return REEL_OK;
}

reel_status group_sum(ProcessGroup *group, Context *context, const Array *array) {
    TRY(group->collectives->begin_sum(group, context, array));
    return group->collectives->advance_sums(group, true);
}

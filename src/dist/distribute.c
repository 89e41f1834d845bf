// Making a model, a loader or a tape part of a group.
#include "autograd/tape.h"
#include "core/state.h"
#include "data/loader.h"
#include "dist/group.h"
#include "io/message.h"
#include "layers/in_use.h"
#include "layers/tree.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <string.h>

// One model or loader on its way into a group.
typedef struct {
    ProcessGroup *group;
    const char *name;
    Object *object;
    StateList state;
    Message description; // a line for each thing that the ranks must agree on
    reel_status verdict; // a failure that the ranks share, and that so leaves the group whole
} Entrant;

// ---- Describing

static reel_status describe_layer(Module *module, const Path *path, void *description) {
    char *name = path_text(path);
    if (!name) return last_failure();
    const reel_status status = message_add(description, "model%s%s (%s)\n", *name ? "." : "", name,
                                           module->definition->type.name);
    memory_free(name);
    return status;
}

static reel_status describe_item(Entrant *entrant, const StateItem *item) {
    const Tensor *tensor = item->tensor;
    if (!tensor)
        return message_add(&entrant->description, "%s %" PRId64 "\n", item->name,
                           *(const int64_t *)item->value);
    const Array *array = &tensor->array;
    if (entrant->group->rank == 0) TRY(check_initialised(array, item->name));
    if (tensor->group != entrant->group->object.id && group_is_open(tensor->group))
        return fail(REEL_ERROR_STATE, "%s belongs to another group", item->name);
    return message_add(&entrant->description, "%s %s %s on %s%s%s\n", item->name,
                       reel_dtype_name(array->dtype), SHAPE_TEXT(&array->shape),
                       array_device(array) == REEL_CPU ? "the CPU" : "a GPU",
                       tensor->role == REEL_PARAMETER && tensor->frozen ? ", frozen" : "",
                       item->repeat ? ", tied" : "");
}

static reel_status describe(Entrant *entrant) {
    if (!entrant->object) return last_failure();
    TRY(state_list(entrant->object, &entrant->state));
    for (size_t i = 0; i < entrant->state.items.count; i++)
        TRY(describe_item(entrant, &entrant->state.items.items[i]));
    if (entrant->object->type->kind != KIND_MODULE) return REEL_OK;
    return tree_walk((Module *)entrant->object, describe_layer, &entrant->description);
}

static reel_status compare(const char *name, const char *mine, const char *first) {
    while (*mine || *first) {
        const int length = (int)strcspn(mine, "\n"), other = (int)strcspn(first, "\n");
        if (length != other || memcmp(mine, first, (size_t)length) != 0)
            return fail(REEL_ERROR_MISMATCH, "the %s has %.*s%s where rank 0's has %.*s%s", name,
                        length, mine, *mine ? "" : "nothing", other, first,
                        *first ? "" : "nothing");
        mine += length + (mine[length] != '\0');
        first += other + (first[other] != '\0');
    }
    return REEL_OK;
}

static reel_status check_alike(Entrant *entrant) {
    ProcessGroup *group = entrant->group;
    entrant->verdict = describe(entrant);
    TRY(group_agree(group, MEET_TO_DISTRIBUTE, &entrant->verdict));
    if (entrant->verdict) return REEL_OK;
    const char *mine = entrant->description.items;
    TRY(group_meet(group, MEET_TO_DISTRIBUTE, 0, (int64_t)strlen(mine)));
    const size_t length = (size_t)group->greetings[0].value;
    char *first = ALLOCATE(char, length + 1);
    if (!first) return REEL_ERROR_MEMORY;
    if (group->rank == 0) memcpy(first, mine, length);
    const reel_status status = group->collectives->broadcast(group, first, length, 0);
    if (!status) entrant->verdict = compare(entrant->name, mine, first);
    memory_free(first);
    return status ? status : group_agree(group, MEET_TO_DISTRIBUTE, &entrant->verdict);
}

// ---- Models

static reel_status broadcast_array(ProcessGroup *group, const Array *array) {
    const size_t bytes = array_bytes(array);
    char *data = ALLOCATE(char, bytes);
    Context context = {0};
    reel_status status = data ? context_open(&context, array_device(array)) : REEL_ERROR_MEMORY;
    if (!status && group->rank == 0) status = array_download(&context, array, data);
    if (!status) status = group->collectives->broadcast(group, data, bytes, 0);
    if (!status && group->rank != 0) status = array_upload(&context, array, data);
    if (!status && group->rank != 0) array_changed(array);
    context_close(&context);
    memory_free(data);
    return status;
}

static reel_status replicate(Entrant *entrant) {
    ProcessGroup *group = entrant->group;
    TRY(VECTOR_RESERVE(group->replicas, entrant->state.items.count));
    for (size_t i = 0; i < entrant->state.items.count; i++) {
        Tensor *tensor = entrant->state.items.items[i].tensor;
        if (entrant->state.items.items[i].repeat) continue;
        TRY(broadcast_array(group, &tensor->array));
        if (tensor->group == group->object.id) continue;
        tensor->group = group->object.id;
        group->has_buffers |= tensor->role == REEL_BUFFER;
        const Replica replica = {tensor->object.id, atomic_load(&tensor->array.storage->version)};
        VECTOR_PUSH(group->replicas, replica);
    }
    state_restored(entrant->object);
    return REEL_OK;
}

// ---- The public calls

static reel_status admit(reel_group handle, uint64_t id, ObjectKind kind) {
    ProcessGroup *group = group_enter(handle.id);
    if (!group) return last_failure();
    const bool is_model = kind == KIND_MODULE;
    Use use = {0};
    Entrant entrant = {group, is_model ? "model" : "loader",
                       is_model ? (Object *)module_enter(&use, (reel_module){id})
                                : object_lock(id, kind, "the loader")};
    reel_status status = REEL_OK;
    if (group->collectives)
        status = check_alike(&entrant);
    else if (!entrant.object)
        entrant.verdict = last_failure();
    if (group->collectives && !status && !entrant.verdict) {
        if (is_model)
            status = replicate(&entrant);
        else
            loader_share(entrant.object, group->object.id, group->rank, group->ranks,
                         group->has_buffers && !group->sync_batch_norm);
    }
    state_list_free(&entrant.state);
    memory_free(entrant.description.items);
    if (is_model)
        use_release(&use);
    else
        object_unlock(entrant.object);
    return group_leave(group, status) ? status : entrant.verdict;
}

reel_status reel_distribute_model(reel_group group, reel_module model) {
    return admit(group, model.id, KIND_MODULE) ? error_locate("%s", __func__) : REEL_OK;
}

reel_status reel_distribute_loader(reel_group group, reel_loader loader) {
    return admit(group, loader.id, KIND_LOADER) ? error_locate("%s", __func__) : REEL_OK;
}

reel_status reel_distribute(reel_group group, reel_module model, reel_loader loader) {
    if (admit(group, model.id, KIND_MODULE) || admit(group, loader.id, KIND_LOADER))
        return error_locate("%s", __func__);
    return REEL_OK;
}

reel_status reel_distribute_tape(reel_group handle, reel_tape given, int64_t samples,
                                 int64_t total) {
    Tape *tape = tape_enter(given);
    ProcessGroup *group = tape ? object_acquire(handle.id, KIND_GROUP, "the group") : NULL;
    reel_status status = group ? REEL_OK : last_failure();
    if (group && (samples < 0 || total < 1 || samples > total))
        status = fail(REEL_ERROR_ARGUMENT, "a share cannot be %" PRId64 " samples of %" PRId64,
                      samples, total);
    else if (group && group->collectives)
        tape_set_share(tape, (Share){handle.id, group->rank, samples, total});
    object_release(group);
    tape_leave(tape);
    return status ? error_locate("%s", __func__) : REEL_OK;
}

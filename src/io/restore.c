// The end of a load: the values go to their devices, and only then into place, by copies that need
// no memory.
#include "io/snapshot.h"
#include "tensor/transfer.h"

#include <string.h>

static bool sets_tensor(const Value *value) {
    return value->item->tensor && !value->twin && value->staged.storage;
}

static reel_status stage_on_device(Snapshot *snapshot, Value *value) {
    const Array *target = &value->item->tensor->array;
    if (array_may_overlap(target))
        return fail(REEL_ERROR_ARGUMENT, "its elements share memory, so it cannot be loaded into");
    if (array_device(target) == REEL_CPU) return REEL_OK;
    Array arrived;
    TRY(array_transfer(snapshot_context(snapshot, array_device(target)), &value->staged,
                       value->staged.dtype, layout_row_major(), &arrived));
    array_release(&value->staged);
    value->staged = arrived;
    return REEL_OK;
}

// Only a device that has failed makes this fail.
static reel_status commit(Snapshot *snapshot, const Value *value) {
    const StateItem *item = value->item;
    const Array *staged = &value->staged;
    if (staged->storage && !item->tensor && !item->must_match)
        memcpy(item->value, array_host_data(staged), array_bytes(staged));
    if (!sets_tensor(value)) return REEL_OK;
    const Array *target = &item->tensor->array;
    TRY(array_copy(snapshot_context(snapshot, array_device(target)), target, staged));
    array_changed(target);
    return REEL_OK;
}

static reel_status stage_and_commit(Snapshot *snapshot, Use *change) {
    for (size_t i = 0; i < snapshot->values.count; i++) {
        Value *value = &snapshot->values.items[i];
        if (!sets_tensor(value)) continue;
        if (stage_on_device(snapshot, value)) return fail_at(value->path);
        TRY(use_add_tensor(change, value->item->tensor));
    }
    TRY(use_begin_change(change));
    for (size_t i = 0; i < snapshot->values.count; i++)
        TRY(commit(snapshot, &snapshot->values.items[i]));
    return REEL_OK;
}

reel_status snapshot_restore(Snapshot *snapshot) {
    Use change = {0};
    const reel_status status = stage_and_commit(snapshot, &change);
    use_end(&change);
    TRY(status);
    for (size_t i = 0; i < snapshot->entries.count; i++) {
        const Entry *entry = &snapshot->entries.items[i];
        if (entry->is_group) state_restored(entry->object);
    }
    return REEL_OK;
}

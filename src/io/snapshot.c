#include "io/snapshot.h"

#include "autograd/tape.h"
#include "core/map.h"
#include "tensor/process_group.h"

#include <reel/average.h>
#include <string.h>

// Programs that are already compiled hold these numbers.
enum {
    ENTRY_MODULE = 1,
    ENTRY_OPTIMIZER,
    ENTRY_SCHEDULE,
    ENTRY_TAPE,
    ENTRY_LOADER,
    ENTRY_TENSOR,
    ENTRY_INT,
    ENTRY_REAL,
    ENTRY_TEXT,
    ENTRY_AVERAGE,
    ENTRY_END
};

static const struct {
    const char *name; // as files have it
    ObjectKind object;
    StateType type; // of an entry that is one value
} kinds[ENTRY_END] = {
    [ENTRY_MODULE] = {"module", KIND_MODULE},
    [ENTRY_OPTIMIZER] = {"optimizer", KIND_OPTIMIZER},
    [ENTRY_SCHEDULE] = {"schedule", KIND_SCHEDULE},
    [ENTRY_TAPE] = {"tape", KIND_TAPE},
    [ENTRY_LOADER] = {"loader", KIND_LOADER},
    [ENTRY_TENSOR] = {"tensor", KIND_TENSOR, STATE_TENSOR},
    [ENTRY_INT] = {"int", .type = STATE_INT},
    [ENTRY_REAL] = {"real", .type = STATE_REAL},
    [ENTRY_TEXT] = {"text", .type = STATE_TEXT},
    [ENTRY_AVERAGE] = {"average", KIND_AVERAGE},
};

reel_entry reel_module_entry(const char *name, reel_module module) {
    return (reel_entry){name, ENTRY_MODULE, .id = module.id};
}

reel_entry reel_optimizer_entry(const char *name, reel_optimizer optimizer) {
    return (reel_entry){name, ENTRY_OPTIMIZER, .id = optimizer.id};
}

reel_entry reel_schedule_entry(const char *name, reel_schedule schedule) {
    return (reel_entry){name, ENTRY_SCHEDULE, .id = schedule.id};
}

reel_entry reel_tape_entry(const char *name, reel_tape tape) {
    return (reel_entry){name, ENTRY_TAPE, .id = tape.id};
}

reel_entry reel_loader_entry(const char *name, reel_loader loader) {
    return (reel_entry){name, ENTRY_LOADER, .id = loader.id};
}

reel_entry reel_average_entry(const char *name, reel_average average) {
    return (reel_entry){name, ENTRY_AVERAGE, .id = average.id};
}

reel_entry reel_optional_entry(reel_entry entry) {
    entry.optional = true;
    return entry;
}

reel_entry reel_tensor_entry(const char *name, reel_tensor tensor) {
    return (reel_entry){name, ENTRY_TENSOR, .id = tensor.id};
}

reel_entry reel_int_entry(const char *name, int64_t *value) {
    return (reel_entry){name, ENTRY_INT, .value = value};
}

reel_entry reel_real_entry(const char *name, double *value) {
    return (reel_entry){name, ENTRY_REAL, .value = value};
}

reel_entry reel_text_entry(const char *name, char *text, size_t capacity) {
    return (reel_entry){name, ENTRY_TEXT, .value = text, .capacity = capacity};
}

// Threads may share modules and tensors. The other objects serve one thread at a time.
static bool is_exclusive(ObjectKind kind) {
    return kind && kind != KIND_MODULE && kind != KIND_TENSOR;
}

static reel_status check_entry(const reel_entry *entries, size_t index) {
    const reel_entry *entry = &entries[index];
    if (!entry->kind || entry->kind >= ENTRY_END || entry->optional > 1 || CHECK_RESERVED(entry))
        return fail(REEL_ERROR_ARGUMENT,
                    "entry %zu was not made by reel_module_entry or a call like it", index);
    const char *name = entry->name;
    if (!name || !*name) return fail(REEL_ERROR_ARGUMENT, "entry %zu has no name", index);
    if (strchr(name, '/') || strcmp(name, ".") == 0)
        return fail(REEL_ERROR_ARGUMENT,
                    "an entry cannot be named \"%s\": a name has no slash, and is not \".\"", name);
    if (!kinds[entry->kind].object && !entry->value && !entry->optional)
        return fail(REEL_ERROR_ARGUMENT, "the pointer of entry \"%s\" is NULL", name);
    for (const reel_entry *other = entries; other < entry; other++) {
        if (strcmp(other->name, name) == 0)
            return fail(REEL_ERROR_ARGUMENT, "two entries are named \"%s\"", name);
    }
    return REEL_OK;
}

static bool is_left_out(const reel_entry *entry) {
    return entry->optional && (kinds[entry->kind].object ? !entry->id : !entry->value);
}

// A second hold would fail too, but blame another thread.
static reel_status check_not_held(const Snapshot *snapshot, const reel_entry *entry) {
    if (!is_exclusive(kinds[entry->kind].object)) return REEL_OK;
    for (size_t i = 0; i < snapshot->entries.count; i++) {
        const Entry *other = &snapshot->entries.items[i];
        if (other->object && other->object->id == entry->id)
            return fail(REEL_ERROR_ARGUMENT, "entries \"%s\" and \"%s\" are the same %s",
                        other->name, entry->name, other->kind);
    }
    return REEL_OK;
}

static void *hold(uint64_t id, ObjectKind kind, const char *role) {
    if (kind != KIND_TAPE)
        return (is_exclusive(kind) ? object_lock : object_acquire)(id, kind, role);
    return tape_enter((reel_tape){id});
}

static void let_go(Object *object) {
    if (!object) return;
    if (object->type->kind == KIND_TAPE)
        tape_leave((Tape *)object);
    else
        (is_exclusive(object->type->kind) ? object_unlock : object_release)(object);
}

static reel_status hold_object(const reel_entry *given, Entry *entry) {
    char *role = memory_format("entry \"%s\"", given->name);
    if (!role) return REEL_ERROR_MEMORY;
    entry->object = hold(given->id, kinds[given->kind].object, role);
    memory_free(role);
    return entry->object ? REEL_OK : last_failure();
}

static reel_status open_entry(const reel_entry *given, Entry *entry) {
    const ObjectKind kind = kinds[given->kind].object;
    *entry = (Entry){given->name, kinds[given->kind].name, .is_group = kind && kind != KIND_TENSOR};
    if (kind) TRY(hold_object(given, entry));
    if (kind == KIND_MODULE) use_begin_call(&entry->use, (Module *)entry->object);
    if (entry->is_group) return state_list(entry->object, &entry->state);
    const StateItem item = {.type = kinds[given->kind].type,
                            .tensor = (Tensor *)entry->object,
                            .value = given->value,
                            .capacity = given->capacity};
    return state_add(&entry->state, item, "%s", given->name);
}

static reel_status open_context(Snapshot *snapshot, reel_device device) {
    Context *context = snapshot_context(snapshot, device);
    return context->backend ? REEL_OK : context_open(context, device);
}

// `first` maps each tensor to the first value that has it.
static reel_status add_values(Snapshot *snapshot, Entry *entry, Map *first) {
    entry->first_value = snapshot->values.count;
    for (size_t i = 0; i < entry->state.items.count; i++) {
        const StateItem *item = &entry->state.items.items[i];
        Value value = {.item = item};
        if (item->tensor) {
            const int64_t *twin = map_find(first, (uintptr_t)item->tensor);
            if (twin)
                value.twin = &snapshot->values.items[*twin];
            else
                TRY(map_put(first, (uintptr_t)item->tensor, (int64_t)snapshot->values.count));
            TRY(open_context(snapshot, array_device(&item->tensor->array)));
        }
        value.path = entry->is_group ? memory_format("%s/%s", entry->name, item->name)
                                     : memory_copy_text(entry->name);
        if (!value.path) return REEL_ERROR_MEMORY;
        VECTOR_PUSH(snapshot->values, value);
    }
    return REEL_OK;
}

reel_status snapshot_open(Snapshot *snapshot, const reel_entry *entries, size_t count) {
    TRY(check_list(entries, count, "entries"));
    TRY(open_context(snapshot, REEL_CPU));
    TRY(VECTOR_RESERVE(snapshot->entries, count));
    for (size_t i = 0; i < count; i++) TRY(check_entry(entries, i));
    size_t values = 0;
    for (size_t i = 0; i < count; i++) {
        const reel_entry given = entries[i];
        if (is_left_out(&given)) continue;
        TRY(check_not_held(snapshot, &given));
        Entry *entry = &snapshot->entries.items[snapshot->entries.count++];
        TRY(open_entry(&given, entry));
        values += entry->state.items.count;
    }

    TRY(VECTOR_RESERVE(snapshot->values, values));
    Map first = {0};
    reel_status status = REEL_OK;
    for (size_t i = 0; i < snapshot->entries.count && !status; i++)
        status = add_values(snapshot, &snapshot->entries.items[i], &first);
    map_free(&first);
    return status;
}

reel_status snapshot_open_module(Snapshot *snapshot, reel_module module) {
    Object *object = object_acquire(module.id, KIND_MODULE, "the module");
    if (!object) return last_failure();
    const reel_entry entry = reel_module_entry("model", module);
    const reel_status status = snapshot_open(snapshot, &entry, 1);
    object_release(object);
    return status;
}

void snapshot_close(Snapshot *snapshot) {
    for (size_t i = 0; i < snapshot->values.count; i++) {
        memory_free(snapshot->values.items[i].path);
        array_release(&snapshot->values.items[i].staged);
    }
    for (int i = 0; i < DEVICE_COUNT; i++) context_close(&snapshot->contexts[i]);
    for (size_t i = 0; i < snapshot->entries.count; i++) {
        Entry *entry = &snapshot->entries.items[i];
        state_list_free(&entry->state);
        use_end(&entry->use);
        let_go(entry->object);
    }
    memory_free(snapshot->values.items);
    memory_free(snapshot->entries.items);
}

Form form_of_item(const StateItem *item) {
    if (item->tensor) return (Form){item->tensor->array.dtype, item->tensor->array.shape};
    return (Form){item->type == STATE_INT ? REEL_INT64 : REEL_FLOAT64};
}

bool snapshot_is_saved_elsewhere(const Snapshot *snapshot) {
    for (size_t i = 0; i < snapshot->values.count; i++) {
        const Tensor *tensor = snapshot->values.items[i].item->tensor;
        if (tensor && tensor->group) return group_rank(tensor->group) != 0;
    }
    return false;
}

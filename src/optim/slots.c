// An optimiser's state for each parameter, which follows the module through every change.
#include "core/map.h"
#include "optim/optimizer.h"
#include "tensor/transfer.h"

#define STATES_USED(kind, states, statements) [kind] = (states),
static const int states_used[] = {UPDATE_RULES(STATES_USED)};

void optimizer_free_slots(Optimizer *optimizer) {
    for (size_t i = 0; i < optimizer->count; i++) {
        for (int k = 0; k < UPDATE_STATES; k++) object_release(optimizer->slots[i].moments[k]);
        object_release(optimizer->slots[i].steps);
    }
    memory_free(optimizer->slots);
    memory_free(optimizer->items);
    state_list_free(&optimizer->listed);
}

// Moves the state of the parameters that are still there into `slots`. Returns how many it filled.
static size_t fill_slots(Optimizer *optimizer, const Map *places, const StateList *list,
                         Slot *slots) {
    size_t count = 0;
    for (size_t i = 0; i < list->items.count; i++) {
        const StateItem *item = &list->items.items[i];
        if (item->repeat || item->tensor->role != REEL_PARAMETER) continue;
        const int64_t *place = map_find(places, (uintptr_t)item->tensor);
        Slot *slot = &slots[count++];
        if (place) {
            *slot = optimizer->slots[*place];
            optimizer->slots[*place] = (Slot){0};
        }
        slot->parameter = item->tensor;
        slot->name = item->name;
    }
    return count;
}

reel_status optimizer_follow(Optimizer *optimizer) {
    const uint64_t structure = state_structure();
    if (optimizer->structure == structure) return REEL_OK;
    StateList list = {0};
    Map places = {0};
    reel_status status = state_list(optimizer->module, &list);
    for (size_t i = 0; i < optimizer->count && !status; i++)
        status = map_put(&places, (uintptr_t)optimizer->slots[i].parameter, (int64_t)i);
    Slot *slots = status ? NULL : ALLOCATE(Slot, list.items.count);
    UpdateItem *items = slots ? ALLOCATE(UpdateItem, list.items.count) : NULL;
    if (items) {
        const size_t count = fill_slots(optimizer, &places, &list, slots);
        optimizer_free_slots(optimizer);
        optimizer->structure = structure;
        optimizer->listed = list;
        optimizer->slots = slots;
        optimizer->items = items;
        optimizer->count = count;
        apply_groups(optimizer);
    } else {
        memory_free(slots);
        state_list_free(&list);
    }
    map_free(&places);
    return items ? REEL_OK : last_failure();
}

reel_status prepare_state(Tensor **state, Context *context, const Array *like, reel_dtype dtype) {
    const Array *old = *state ? &(*state)->array : NULL;
    if (old && old->dtype == dtype && array_device(old) == context->device) return REEL_OK;
    Array array;
    TRY(old ? array_transfer(context, old, dtype, layout_of(like), &array)
            : array_zeros(context, &like->shape, dtype, layout_of(like), &array));
    Tensor *made = tensor_new(&array);
    if (!made) return last_failure();
    object_release(*state);
    *state = made;
    return REEL_OK;
}

static bool keeps_moment(const Slot *slot, int i) {
    return slot->rule.kind == UPDATE_MUON ? i == 0 : states_used[slot->rule.kind] >> i & 1;
}

reel_status slot_prepare(Slot *slot, Context *context) {
    static const Array scalar, products = {.shape = {1, {MOMENTUM_PRODUCTS}}, .stride = {1}};
    const Array *weight = &slot->parameter->array;
    for (int i = 0; i < UPDATE_STATES; i++) {
        if (keeps_moment(slot, i))
            TRY(prepare_state(&slot->moments[i], context, weight, dtype_wide(weight->dtype)));
    }
    if (slot->rule.kind == UPDATE_NADAM)
        TRY(prepare_state(&slot->moments[2], context, &products, REEL_FLOAT64));
    return prepare_state(&slot->steps, context, &scalar, REEL_INT64);
}

bool slot_is_prepared(const Slot *slot) {
    const Array *weight = &slot->parameter->array;
    for (int i = 0; i < UPDATE_STATES; i++) {
        const Tensor *moment = slot->moments[i];
        if (keeps_moment(slot, i) && (!moment || moment->array.dtype != weight->dtype))
            return false;
    }
    return slot->steps && array_device(&slot->steps->array) == array_device(weight);
}

#include "core/state.h"

#include "core/map.h"

static _Atomic uint64_t structure = 1;

static reel_status mark_repeats(StateList *list) {
    Map seen = {0};
    reel_status status = REEL_OK;
    for (size_t i = 0; i < list->items.count && !status; i++) {
        StateItem *item = &list->items.items[i];
        if (!item->tensor) continue;
        item->repeat = map_find(&seen, (uintptr_t)item->tensor) != NULL;
        status = map_put(&seen, (uintptr_t)item->tensor, 0);
    }
    map_free(&seen);
    return status;
}

reel_status state_list(void *object, StateList *list) {
    Object *base = object;
    if (base->type->list_state) TRY(base->type->list_state(base, list));
    return mark_repeats(list);
}

void state_list_free(StateList *list) {
    for (size_t i = 0; i < list->items.count; i++) {
        memory_free(list->items.items[i].name);
        object_release(list->items.items[i].tensor);
    }
    memory_free(list->items.items);
    *list = (StateList){0};
}

void state_restored(void *object) {
    Object *base = object;
    if (base->type->state_restored) base->type->state_restored(base);
    state_structure_changed();
}

uint64_t state_structure(void) {
    return atomic_load(&structure);
}

void state_structure_changed(void) {
    atomic_fetch_add(&structure, 1);
}

reel_status state_add(StateList *list, StateItem item, const char *format, ...) {
    TRY(VECTOR_RESERVE(list->items, 1));
    va_list arguments;
    va_start(arguments, format);
    item.name = memory_format_list(format, arguments);
    va_end(arguments);
    if (!item.name) return REEL_ERROR_MEMORY;
    if (item.tensor) object_retain(item.tensor);
    VECTOR_PUSH(list->items, item);
    return REEL_OK;
}

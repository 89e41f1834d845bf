// Moving, casting and cloning a module.
#include "core/map.h"
#include "core/state.h"
#include "layers/in_use.h"
#include "layers/tree.h"
#include "tensor/transfer.h"

// A copy in the same layout. One of an array that has no value has none either.
static reel_status copy_array(const Array *from, reel_device device, reel_dtype dtype, Array *to) {
    const bool unset = atomic_load(&from->storage->unset);
    Context context;
    TRY(context_open(&context, device));
    const reel_status status = unset ? array_new(&context, &from->shape, dtype, layout_of(from), to)
                                     : array_transfer(&context, from, dtype, layout_of(from), to);
    context_close(&context);
    if (!status) atomic_store(&to->storage->unset, unset);
    return status;
}

// Either of `device` and `dtype` may be the invalid value, for no change.
static reel_status convert(Module *module, reel_device device, reel_dtype dtype) {
    StateList list = {0};
    reel_status status = state_list(module, &list);
    Array *converted = status ? NULL : ALLOCATE(Array, list.items.count);
    if (!converted) {
        state_list_free(&list);
        return last_failure();
    }
    Use change = {0};
    for (size_t i = 0; i < list.items.count && !status; i++) {
        const Array *old = &list.items.items[i].tensor->array;
        const bool moves = device != REEL_DEVICE_INVALID && device != array_device(old);
        const bool casts =
            dtype != REEL_DTYPE_INVALID && dtype != old->dtype && dtype_is_float(old->dtype);
        if (list.items.items[i].repeat || !(moves || casts)) continue;
        status = use_add_tensor(&change, list.items.items[i].tensor);
        if (!status)
            status = copy_array(old, moves ? device : array_device(old), casts ? dtype : old->dtype,
                                &converted[i]);
    }
    if (!status) status = use_begin_change(&change);
    for (size_t i = 0; i < list.items.count; i++) {
        Array *array = &list.items.items[i].tensor->array;
        if (!status && converted[i].storage) {
            array_release(array);
            *array = converted[i];
        } else {
            array_release(&converted[i]);
        }
    }
    use_end(&change);
    memory_free(converted);
    state_list_free(&list);
    return status;
}

reel_status reel_module_to(reel_module handle, reel_device device) {
    Use use;
    Module *module = module_enter(&use, handle);
    reel_status status = module ? reel_device_status(device) : last_failure();
    if (!status) status = convert(module, device, REEL_DTYPE_INVALID);
    return module_leave(&use, status, __func__);
}

reel_status reel_module_cast(reel_module handle, reel_dtype dtype) {
    Use use;
    Module *module = module_enter(&use, handle);
    reel_status status = module ? check_dtype(dtype) : last_failure();
    if (!status && !dtype_is_float(dtype))
        status = fail(REEL_ERROR_DTYPE, "parameters must stay floating, and %s is not",
                      reel_dtype_name(dtype));
    if (!status) status = convert(module, REEL_DEVICE_INVALID, dtype);
    return module_leave(&use, status, __func__);
}

// The modules and tensors cloned so far, so that what is shared is cloned once.
typedef struct {
    Map places; // from an original's address to its copy's place
    VECTOR(void *) copies;
} Clones;

static void *known_copy(const Clones *clones, const void *original) {
    const int64_t *place = map_find(&clones->places, (uintptr_t)original);
    return place && clones->copies.items ? clones->copies.items[*place] : NULL;
}

// Takes over the reference to `copy`, which is NULL after a failure, and lends it back.
static void *note_copy(Clones *clones, const void *original, void *copy) {
    if (!copy || VECTOR_RESERVE(clones->copies, 1) ||
        map_put(&clones->places, (uintptr_t)original, (int64_t)clones->copies.count)) {
        object_release(copy);
        return NULL;
    }
    return VECTOR_PUSH(clones->copies, copy);
}

static Tensor *clone_tensor(Clones *clones, const Tensor *original) {
    Tensor *copy = known_copy(clones, original);
    if (copy) return copy;
    const Array *from = &original->array;
    Array array;
    if (copy_array(from, array_device(from), from->dtype, &array)) return NULL;
    copy = note_copy(clones, original, tensor_new(&array));
    if (!copy) return NULL;
    copy->role = original->role;
    copy->frozen = original->frozen;
    return copy;
}

static Module *clone_module(Clones *clones, const Module *original) {
    Module *copy = known_copy(clones, original);
    if (copy) return copy;
    copy = note_copy(clones, original, module_like(original));
    if (!copy) return NULL;
    copy->has_statistics = original->has_statistics;
    copy->frozen_statistics = original->frozen_statistics;
    copy->settled = original->settled;
    copy->recomputed = original->recomputed;
    if (original->name) copy->name = memory_copy_text(original->name);
    if (original->name && !copy->name) return NULL;
    for (const Member *member = original->members; member; member = member->next) {
        Tensor *tensor = clone_tensor(clones, member->tensor);
        if (!tensor || module_append_member(copy, member->name, tensor, member->initialiser))
            return NULL;
    }
    for (const Child *child = original->children; child; child = child->next) {
        Module *module = clone_module(clones, child->module);
        if (!module || module_append_child(copy, child->name, module)) return NULL;
    }
    return copy;
}

reel_module reel_module_clone(reel_module handle) {
    Use use;
    Module *module = module_enter(&use, handle);
    Clones clones = {0};
    Module *copy = module && !tree_walk(module, NULL, NULL) ? clone_module(&clones, module) : NULL;
    if (copy) object_retain(copy);
    for (size_t i = 0; i < clones.copies.count; i++) object_release(clones.copies.items[i]);
    memory_free(clones.copies.items);
    map_free(&clones.places);
    use_end(&use);
    object_release(module);
    return module_publish(copy, REEL_OK, __func__);
}

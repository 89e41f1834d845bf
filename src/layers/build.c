// Adding to a module, and rearranging it.
#include "core/state.h"
#include "layers/in_use.h"
#include "layers/initialiser.h"
#include "layers/tree.h"
#include "tensor/transfer.h"

// Begins a use, which starts zeroed, of a module that is the caller's to give to `parent`. It lasts
// until the child is in place, or two threads could each put one module inside the other.
static reel_status enter_child(Use *use, Module *parent, reel_module handle) {
    Module *child = object_acquire(handle.id, KIND_MODULE, "the child");
    if (!child) return last_failure();
    use_begin_call(use, child);
    if (!atomic_load(&child->object.caller_claims))
        return fail(REEL_ERROR_HANDLE,
                    "this %s already belongs to a container: pass reel_module_share() of it to "
                    "use it twice",
                    child->definition->type.name);
    return tree_check_child(parent, child);
}

reel_status module_adopt(Module *module, reel_status status, const char *name, reel_module child) {
    Use use = {0};
    if (!status) status = enter_child(&use, module, child);
    if (!status) status = module_append_child(module, name, use.running);
    use_release(&use);
    module_discard(child);
    return status;
}

// Takes over the array's reference.
static reel_status append_array(Module *module, const char *name, reel_role role, Array *array,
                                Initialiser initialiser) {
    Tensor *tensor = tensor_new(array);
    if (!tensor) return last_failure();
    tensor->role = role;
    const reel_status status = module_append_member(module, name, tensor, initialiser);
    object_release(tensor);
    return status;
}

static reel_status check_role(reel_role role, reel_dtype dtype) {
    if (role != REEL_PARAMETER && role != REEL_BUFFER)
        return fail(REEL_ERROR_ARGUMENT, "%d is no role", (int)role);
    if (role == REEL_PARAMETER && !dtype_is_float(dtype))
        return fail(REEL_ERROR_DTYPE, "a parameter must be floating, not %s: make it a buffer",
                    reel_dtype_name(dtype));
    return REEL_OK;
}

reel_status module_declare(Module *module, const char *name, reel_role role,
                           const reel_shape *shape, Layout layout,
                           const reel_tensor_config *config) {
    Initialiser initialiser;
    TRY(initialiser_from(config, config->dtype, &initialiser));
    TRY(check_rank(shape));
    if (!initialiser_suits(&initialiser, shape))
        return fail(REEL_ERROR_SHAPE, "this initialiser needs two axes or more, not %s",
                    SHAPE_TEXT(shape));
    TRY(check_role(role, config->dtype));
    Context context;
    Array array;
    TRY(context_open(&context, REEL_CPU));
    const reel_status status = array_new(&context, shape, config->dtype, layout, &array);
    context_close(&context);
    TRY(status);
    atomic_store(&array.storage->unset, true);
    return append_array(module, name, role, &array, initialiser);
}

// Ends a call that adds to a module, or that failed to enter it.
static reel_status end_adding(Use *use, reel_status status, const char *function,
                              const char *name) {
    Module *module = use->running;
    if (status) {
        error_locate("%s(\"%s\")", function, name ? name : "");
        if (module && !module->settled) module->failure = error_id();
    }
    use_release(use);
    return status;
}

reel_status reel_module_add_child(reel_module handle, const char *name, reel_module child) {
    Use use;
    Module *module = module_enter(&use, handle);
    const reel_status status = module_adopt(module, module ? REEL_OK : last_failure(), name, child);
    return end_adding(&use, status, __func__, name);
}

static reel_status add_declared(const char *function, reel_module handle, const char *name,
                                reel_role role, const reel_shape *shape,
                                const reel_tensor_config *config) {
    static const reel_tensor_config zeros;
    Use use;
    Module *module = module_enter(&use, handle);
    const reel_status status = module ? module_declare(module, name, role, shape,
                                                       layout_row_major(), config ? config : &zeros)
                                      : last_failure();
    return end_adding(&use, status, function, name);
}

reel_status reel_module_add_parameter(reel_module module, const char *name, reel_shape shape,
                                      const reel_tensor_config *config) {
    return add_declared(__func__, module, name, REEL_PARAMETER, &shape, config);
}

reel_status reel_module_add_buffer(reel_module module, const char *name, reel_shape shape,
                                   const reel_tensor_config *config) {
    return add_declared(__func__, module, name, REEL_BUFFER, &shape, config);
}

static reel_status add_copy(Module *module, const char *name, reel_role role, const Array *value) {
    TRY(check_role(role, value->dtype));
    TRY(check_initialised(value, "the value"));
    Context context;
    Array copy;
    TRY(context_open(&context, array_device(value)));
    const reel_status status = array_clone(&context, value, value->dtype, layout_of(value), &copy);
    context_close(&context);
    TRY(status);
    return append_array(module, name, role, &copy, (Initialiser){.absent = true});
}

reel_status reel_module_add_value(reel_module handle, const char *name, reel_role role,
                                  reel_tensor value) {
    Use use;
    Module *module = module_enter(&use, handle);
    Tensor *tensor = module ? tensor_acquire(value, "the value") : NULL;
    const reel_status status =
        tensor ? add_copy(module, name, role, &tensor->array) : last_failure();
    object_release(tensor);
    return end_adding(&use, status, __func__, name);
}

reel_module reel_named(const char *name, reel_module handle) {
    Module *module = module_acquire(handle);
    char *copy = module && !check_name(name) ? memory_copy_text(name) : NULL;
    if (!copy || structure_lock(module)) {
        memory_free(copy);
        const reel_module failed = module_publish(module, last_failure(), __func__);
        module_discard(handle);
        return failed;
    }
    memory_free(module->name);
    module->name = copy;
    structure_unlock();
    object_release(module);
    return handle;
}

reel_module reel_module_share(reel_module handle) {
    return module_publish(module_acquire(handle), REEL_OK, __func__);
}

static reel_status replace(Module *root, const char *path, reel_module handle) {
    Place place;
    TRY(tree_find(root, path, WANT_MODULE, &place));
    Use use = {0};
    if (enter_child(&use, place.owner, handle) || structure_lock(place.owner)) {
        use_release(&use);
        return last_failure();
    }
    Module *old = place.child->module;
    object_claim(use.running);
    place.child->module = use.running;
    structure_unlock();
    use_release(&use);
    state_structure_changed();
    object_unclaim(old);
    return REEL_OK;
}

reel_status reel_module_replace(reel_module handle, const char *path, reel_module child) {
    Use use;
    Module *module = module_enter(&use, handle);
    const reel_status status = module ? replace(module, path, child) : last_failure();
    module_discard(child);
    return module_leave(&use, status, __func__);
}

static reel_status tie(Module *root, const char *path, Tensor *parameter) {
    Place place;
    TRY(tree_find(root, path, WANT_TENSOR, &place));
    Tensor *old = place.member->tensor;
    if (old->role != REEL_PARAMETER)
        return fail(REEL_ERROR_ARGUMENT, "\"%s\" is a buffer, not a parameter", path);
    if (parameter->role != REEL_PARAMETER)
        return fail(REEL_ERROR_ARGUMENT, "the tensor to tie \"%s\" to is no module's parameter",
                    path);
    if (!shape_equal(&old->array.shape, &parameter->array.shape))
        return fail(REEL_ERROR_SHAPE, "\"%s\" is %s, but the parameter to tie it to is %s", path,
                    SHAPE_TEXT(&old->array.shape), SHAPE_TEXT(&parameter->array.shape));
    if (parameter == old) return REEL_OK;
    TRY(structure_lock(place.owner));
    object_claim(parameter);
    place.member->tensor = parameter;
    place.member->initialiser.tied = true;
    structure_unlock();
    state_structure_changed();
    object_unclaim(old);
    return REEL_OK;
}

reel_status reel_module_tie(reel_module handle, const char *path, reel_tensor parameter) {
    Use use;
    Module *module = module_enter(&use, handle);
    Tensor *tensor = module ? tensor_acquire(parameter, "the parameter") : NULL;
    const reel_status status = tensor ? tie(module, path, tensor) : last_failure();
    object_release(tensor);
    return module_leave(&use, status, __func__);
}

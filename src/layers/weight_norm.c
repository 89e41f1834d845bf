// Weight normalisation (Salimans and Kingma, 2016). The result is a module of the layer's own type,
// so its paths are the ones that torch.nn.utils.weight_norm gives.
#include "core/memory.h"
#include "layers/in_use.h"
#include "layers/initialiser.h"
#include "layers/weighted.h"

#include <reel/layers.h>
#include <string.h>

// A parameter with an element for each of the weight's rows, and no value yet.
static reel_status append_lengths(Module *module, const Tensor *weight) {
    reel_shape shape = weight->array.shape;
    for (int axis = 1; axis < shape.rank; axis++) shape.size[axis] = 1;
    Context context;
    Array array;
    TRY(context_open(&context, array_device(&weight->array)));
    reel_status status =
        array_new(&context, &shape, weight->array.dtype, layout_row_major(), &array);
    context_close(&context);
    TRY(status);
    atomic_store(&array.storage->unset, true);
    Tensor *lengths = tensor_new(&array);
    if (!lengths) return last_failure();
    lengths->role = REEL_PARAMETER;
    lengths->frozen = weight->frozen;
    status = module_append_member(module, "weight_g", lengths, (Initialiser){.row_norms = true});
    object_release(lengths);
    return status;
}

static reel_status fill_from(Module *module, const Module *layer) {
    const Member *weight = find_member(layer, "weight", strlen("weight"));
    module->recomputed = layer->recomputed;
    if (layer->name) module->name = memory_copy_text(layer->name);
    if (layer->name && !module->name) return REEL_ERROR_MEMORY;
    for (const Member *member = layer->members; member; member = member->next) {
        if (member != weight)
            TRY(module_append_member(module, member->name, member->tensor, member->initialiser));
    }
    for (const Child *child = layer->children; child; child = child->next)
        TRY(module_append_child(module, child->name, child->module));
    TRY(append_lengths(module, weight->tensor));
    TRY(module_append_member(module, "weight_v", weight->tensor, weight->initialiser));
    if (atomic_load(&weight->tensor->array.storage->unset)) return REEL_OK;
    return module_init_matching(module, "weight_g", 0);
}

static reel_status check_layer(const Module *layer) {
    if (has_plain_weight(layer)) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT,
                "the layer must be a Dense, Conv or ConvTranspose that is not normalised already, "
                "unlike this %s",
                layer->definition->type.name);
}

reel_module reel_weight_norm_new(reel_module handle) {
    Use use;
    Module *layer = module_enter(&use, handle);
    Module *module = layer && !check_layer(layer) ? module_like(layer) : NULL;
    const reel_status status = module ? fill_from(module, layer) : last_failure();
    use_release(&use);
    module_discard(handle);
    return module_publish(module, status, __func__);
}

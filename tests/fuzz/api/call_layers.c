// Containers, layers without parameters, and ready models.
#include "tensors.h"

#include <stdlib.h>

#define LAYER(function, ...)                                                                       \
    FUZZ(function) {                                                                               \
        keep_layer(function(__VA_ARGS__), USUAL_SHAPE);                                            \
    }

static void plain_layer(reel_module function(void)) {
    keep_layer(function(), USUAL_SHAPE);
}

LIKE(plain_layer, reel_identity_new)
LIKE(plain_layer, reel_flatten_new)
LIKE(plain_layer, reel_global_mean_pool_new)
LIKE(plain_layer, reel_global_max_pool_new)
LAYER(reel_activation_new, an_activation())
LAYER(reel_softmax_new, an_axis(USUAL_SHAPE))
LAYER(reel_log_softmax_new, an_axis(USUAL_SHAPE))
LAYER(reel_dropout_new, a_real(0.5))
LAYER(reel_channel_dropout_new, a_real(0.5))
LAYER(reel_reshape_new, just_shape(REEL_SHAPE(a_size(USUAL_SIZE), -1)))

// ---- Containers

typedef struct {
    const reel_module *modules;
    size_t count;
    Known first;
} Children;

// The oldest comes first, so that they run in the order in which they were made.
static Children some_children(void) {
    const size_t count = is_wild() ? (size_t)one_of(20) : (size_t[]){2, 1, 3, 4}[one_of(4)];
    reel_module *modules = scratch(count * sizeof *modules);
    for (size_t i = count; i--;) modules[i] = a_child();
    return (Children){OR_NULL(modules), counted(count), *known(count ? modules[0].id : 0)};
}

static void keep_container(reel_module container, Known first) {
    Known *record = keep_layer(container, first.inputs[0]);
    record->inputs[1] = first.inputs[1], record->input_dtype = first.input_dtype;
}

static void container(reel_module function(const reel_module *, size_t)) {
    const Children children = some_children();
    keep_container(function(children.modules, children.count), children.first);
}

LIKE(container, reel_chain_new)
LIKE(container, reel_maxout_new)

FUZZ(reel_parallel_new) {
    const Children children = some_children();
    reel_parallel_config config = {(reel_merge)an_enum(6), rarely() ? an_axis(USUAL_SHAPE) : 0,
                                   an_activation()};
    keep_container(reel_parallel_new(children.modules, children.count, CONFIG(config)),
                   children.first);
}

FUZZ(reel_skip_new) {
    const reel_module body = a_child();
    const Known first = *known(body.id);
    reel_skip_config config = {a_flag() ? a_child() : (reel_module){0}, an_activation(),
                               (reel_merge)an_enum(5)};
    keep_container(reel_skip_new(body, CONFIG(config)), first);
}

FUZZ(reel_weight_norm_new) {
    const reel_module layer = a_child();
    const Known first = *known(layer.id);
    keep_container(reel_weight_norm_new(layer), first);
}

// ---- Ready models

#define PICTURE(channels, side) REEL_SHAPE(USUAL_BATCH, channels, side, side)

FUZZ(reel_resnet_new) {
    reel_resnet_config config = {a_size(USUAL_SIZE)};
    const int depth = as_int32(just((int[]){20, 20, 20, 32, 56, 18, 34, 50}[one_of(8)]));
    keep_layer(reel_resnet_new(depth, a_size(USUAL_SIZE), CONFIG(config)),
               PICTURE(config.channels, USUAL_SIZE));
}

// The smallest has half a gigabyte of parameters, and so is not kept.
FUZZ(reel_vgg_new) {
    reel_vgg_config config = {a_size(1), a_real(0), a_flag(), a_flag()};
    const int depth = as_int32(just((int[]){11, 13, 16, 19}[one_of(4)]));
    const int64_t classes = a_size(1);
    if (getenv("REEL_FUZZ_TRACE")) limit_memory(600 << 20);
    const reel_module vgg = reel_vgg_new(depth, classes, CONFIG(config));
    KEEP(vgg);
    reel_module_free(vgg);
    limit_memory(PROGRAM_MEMORY);
}

FUZZ(reel_mobilenet_v2_new) {
    reel_mobilenet_config config = {a_size(USUAL_SIZE), a_real(0.5) / 50, a_real(0), rarely()};
    keep_layer(reel_mobilenet_v2_new(a_size(USUAL_SIZE), CONFIG(config)),
               PICTURE(config.channels, USUAL_SIZE));
}

FUZZ(reel_unet_new) {
    const int64_t inputs = a_size(USUAL_SIZE);
    reel_unet_config config = {a_size(2), as_int32(1 + an_amount()), as_int32(an_index(4)),
                               a_flag()};
    reel_shape shape = REEL_SHAPE(USUAL_BATCH, inputs, a_size(USUAL_SIZE), a_size(USUAL_SIZE), 3);
    shape.rank = config.axes == 1 ? 3 : config.axes == 3 ? 5 : 4;
    keep_layer(reel_unet_new(inputs, a_size(USUAL_SIZE), CONFIG(config)), shape);
}

FUZZ(reel_gpt_new) {
    const int64_t heads = a_size(2), context = a_size(USUAL_SIZE);
    reel_gpt_config config = {1 + an_amount(), just(heads * a_size(2)), heads, an_amount(),
                              a_real(0)};
    keep_layer(reel_gpt_new(a_size(USUAL_SIZE), context, CONFIG(config)),
               REEL_SHAPE(USUAL_BATCH, context))
        ->input_dtype = REEL_INT64;
}

// Once its winners are known, max pooling is as linear as mean pooling. So both are a map from x to
// y and its adjoint, each the gradient of the other.
#include "ops/pool.h"

#include "ops/pool_geometry.h"
#include "ops/reduce.h"
#include "ops/spatial.h"

#include <reel/shape.h>

enum { VALUES, WINNERS };

static reel_status launch(Call *call, const Pool *pool) {
    Context *context = call->context;
    const Backend *backend = context->backend;
    const PoolGeometry *geometry = &pool->geometry;
    const Buffer in = array_buffer(&call->operands[VALUES].array);
    const Buffer out = array_buffer(&call->output), winners = array_buffer(&call->extras[0]);
    if (!pool->is_max)
        return (pool->adjoint ? backend->mean_pool_gradient
                              : backend->mean_pool)(context, geometry, call->dtype, out, in);
    return (!pool->settled ? backend->max_pool
            : pool->adjoint
                ? backend->scatter_winners
                : backend->gather_winners)(context, geometry, call->dtype, out, winners, in);
}

static reel_status pool_forward(Call *call) {
    Pool *pool = call->attributes;
    PoolGeometry *geometry = &pool->geometry;
    const reel_shape *input = &call->operands[VALUES].array.shape;
    if (!pool->settled)
        TRY(pool->size ? adaptive_pool_geometry(pool->size, input, geometry)
                       : pool_geometry(pool->config, input, pool->is_max, geometry));
    const reel_shape shape =
        spatial_shape(geometry->batch, geometry->channels,
                      pool->adjoint ? geometry->input : geometry->output, input->rank - 2);
    const Layout layout = layout_channels_last(shape.rank);
    TRY(call_output(call, &shape, layout));
    if (pool->settled)
        call->extras[0] = array_retain(&call->operands[WINNERS].array);
    else if (pool->is_max && call->recording)
        TRY(array_new(call->context, &shape, pool_winner_dtype(geometry), layout, call->extras));
    TRY(call_densify(call, VALUES, layout));
    return shape_count(&shape) ? launch(call, pool) : REEL_OK;
}

static reel_status pool_backward(Backward *pass);

static const Operation pooling = {
    .name = "pool",
    .operands = {{"the input", OPERAND_FLOAT}, {"the winners", OPERAND_INTERNAL, true}},
    .attribute_bytes = sizeof(Pool),
    .forward = pool_forward,
    .backward = pool_backward};

static reel_status pool_backward(Backward *pass) {
    Pool pool = *(const Pool *)pass->attributes;
    pool.settled = true;
    pool.adjoint = !pool.adjoint;
    pass->operands[VALUES].gradient =
        RUN(pass->tape, &pooling, &pool, pass->gradient, pass->extras[0]);
    return REEL_OK;
}

reel_tensor reel_max_pool(reel_tape tape, reel_tensor x, const reel_pool_config *config) {
    return RUN(tape, &pooling, (&(Pool){.is_max = true, .config = config}), x);
}

reel_tensor reel_mean_pool(reel_tape tape, reel_tensor x, const reel_pool_config *config) {
    return RUN(tape, &pooling, &(Pool){.config = config}, x);
}

reel_tensor reel_adaptive_max_pool(reel_tape tape, reel_tensor x, reel_shape size) {
    return RUN(tape, &pooling, (&(Pool){.is_max = true, .size = &size}), x);
}

reel_tensor reel_adaptive_mean_pool(reel_tape tape, reel_tensor x, reel_shape size) {
    return RUN(tape, &pooling, &(Pool){.size = &size}, x);
}

static reel_tensor compose_global(reel_tape tape, const Call *call) {
    const Operand *x = &call->operands[0];
    if (check_spatial_shape(&x->array.shape, "the input")) return REEL_NONE;
    const int axes = x->array.shape.rank - 2;
    const bool is_max = *(const bool *)call->attributes;
    if (!is_max) return reel_mean(tape, x->handle, (reel_axes){axes, {2, 3, 4}}, false);
    // reel_max() would share the gradient among ties.
    return reel_flatten(tape,
                        reel_adaptive_max_pool(tape, x->handle, (reel_shape){axes, {1, 1, 1}}), 1);
}

static const Operation global = {
    .name = "global pool", .operands = {{"the input", OPERAND_FLOAT}}, .compose = compose_global};

reel_tensor reel_global_mean_pool(reel_tape tape, reel_tensor x) {
    return RUN(tape, &global, &(bool){false}, x);
}

reel_tensor reel_global_max_pool(reel_tape tape, reel_tensor x) {
    return RUN(tape, &global, &(bool){true}, x);
}

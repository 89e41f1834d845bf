// Loss scaling, which keeps small gradients from vanishing in float16. A backward pass starts from
// a large multiple of its gradient, and what it finds is divided by that again. If anything has
// overflowed, the step's updates are skipped and the scale is halved. All of it happens on the
// device, so the host never waits.
#include "autograd/record.h"

#include "core/state.h"
#include "tensor/transfer.h"

#include <float.h>

enum { SCALE, OVERFLOWED, CLEAN_STEPS }; // a LossScaler's fields

static Array field_of(const Scaling *scaling, int field) {
    return (Array){.storage = scaling->scaler.storage, .offset = field, .dtype = REEL_FLOAT32};
}

static reel_status ready_scaler(Tape *tape, Context *context) {
    Scaling *scaling = &tape->scaling;
    if (!scaling->scaler.storage)
        TRY(array_new(context, &REEL_SHAPE(SCALER_FIELDS), REEL_FLOAT32, layout_row_major(),
                      &scaling->scaler));
    if (array_device(&scaling->scaler) != context->device)
        return fail(REEL_ERROR_DEVICE, "a float16 tape trains on one device, here %s, not also %s",
                    reel_device_name(array_device(&scaling->scaler)),
                    reel_device_name(context->device));
    for (int i = 0; i < SCALER_FIELDS && !scaling->on_device; i++) {
        const Array field = field_of(scaling, i);
        TRY(array_fill(context, &field, (Scalar){scaling->values[i]}));
    }
    scaling->on_device = true;
    return REEL_OK;
}

// Replaces an array by one in `dtype` that is dense and may be written.
static reel_status make_own(Context *context, Array *array, reel_dtype dtype) {
    const Layout layout = layout_of(array);
    if (array->dtype == dtype && array_is_sole_owner(array) && array_is_dense(array, layout))
        return REEL_OK;
    Array own;
    TRY(array_clone(context, array, dtype, layout, &own));
    array_release(array);
    *array = own;
    return REEL_OK;
}

// The last step's verdict is applied only now, so a checkpoint is the same on either side of a
// reset.
static reel_status multiply_by_scale(Tape *tape, Context *context, const Array *seed) {
    Scaling *scaling = &tape->scaling;
    TRY(ready_scaler(tape, context));
    if (!scaling->used) TRY(context->backend->rescale(context, array_buffer(&scaling->scaler)));
    scaling->used = true;
    const Array scale = field_of(scaling, SCALE);
    return array_combine(context, BINARY_MUL, seed, seed, &scale, 0);
}

reel_status scale_seed(Tape *tape, Array *seed, double weight, bool scaled) {
    Context *context = tape_context(tape, array_device(seed));
    const reel_dtype dtype = seed->dtype;
    TRY(make_own(context, seed, dtype_wide(dtype)));
    if (weight != 1) TRY(array_combine(context, BINARY_MUL, seed, seed, NULL, weight));
    if (scaled) TRY(multiply_by_scale(tape, context, seed));
    return make_own(context, seed, dtype);
}

// What overflows on one rank alone, an input's gradient say, must not make only that rank skip.
static reel_status unscale_own(Tape *tape, Context *context, const GradientItem *items,
                               size_t count) {
    const Array *scaler = &tape->scaling.scaler;
    Array used;
    TRY((tape_share(tape) ? array_clone : array_densify)(context, scaler, REEL_FLOAT32,
                                                         layout_row_major(), &used));
    const reel_status status =
        context->backend->unscale(context, items, count, array_buffer(&used));
    array_release(&used);
    return status;
}

static reel_status unscale(Tape *tape, Context *context, GradientItem *items, reel_dtype *dtypes) {
    size_t count = 0;
    for (size_t i = 0; i < tape->nodes.count; i++) {
        Array *gradient = &tape->nodes.items[i]->arrived.array;
        if (!gradient->storage) continue;
        dtypes[i] = gradient->dtype;
        Context *own = tape_context(tape, array_device(gradient));
        TRY(own ? ready_scaler(tape, own) : last_failure());
        TRY(make_own(context, gradient, REEL_FLOAT32));
        if (array_count(gradient))
            items[count++] = (GradientItem){array_count(gradient), array_buffer(gradient)};
    }
    if (count) TRY(unscale_own(tape, context, items, count));
    for (size_t i = 0; i < tape->nodes.count; i++) {
        Array *gradient = &tape->nodes.items[i]->arrived.array;
        if (gradient->storage) TRY(make_own(context, gradient, dtypes[i]));
    }
    return REEL_OK;
}

reel_status unscale_arrived(Tape *tape) {
    GradientItem *items = ALLOCATE(GradientItem, tape->nodes.count);
    reel_dtype *dtypes = items ? ALLOCATE(reel_dtype, tape->nodes.count) : NULL;
    Context *context = tape_context(tape, array_device(&tape->scaling.scaler));
    const reel_status status = dtypes ? unscale(tape, context, items, dtypes) : REEL_ERROR_MEMORY;
    memory_free(items);
    memory_free(dtypes);
    return status;
}

reel_status unscale_sum(Tape *tape, Context *context, const Array *sum) {
    TRY(ready_scaler(tape, context));
    if (array_count(sum) == 0) return REEL_OK;
    Array narrow;
    TRY(array_densify(context, sum, REEL_FLOAT32, layout_row_major(), &narrow));
    reel_status status =
        context->backend->unscale(context, &(GradientItem){array_count(sum), array_buffer(&narrow)},
                                  1, array_buffer(&tape->scaling.scaler));
    if (!status && narrow.storage != sum->storage) status = array_copy(context, sum, &narrow);
    array_release(&narrow);
    return status;
}

reel_status read_scaler(Tape *tape, LossScaler *scaler) {
    const Array *array = &tape->scaling.scaler;
    *scaler = (LossScaler){.scale = 1};
    if (!tape->scaling.used) return REEL_OK;
    return array_download(tape_context(tape, array_device(array)), array, scaler);
}

Buffer tape_skip_flag(const Tape *tape, reel_device device) {
    const Scaling *scaling = &tape->scaling;
    if (!scaling->used || array_device(&scaling->scaler) != device) return (Buffer){0};
    const Array flag = field_of(scaling, OVERFLOWED);
    return array_buffer(&flag);
}

// Other tapes have these values too, so that a run can change its precision when it resumes.
reel_status list_scaling(Tape *tape, StateList *list) {
    Scaling *scaling = &tape->scaling;
    if (scaling->on_device) {
        float values[SCALER_FIELDS];
        TRY(array_download(tape_context(tape, array_device(&scaling->scaler)), &scaling->scaler,
                           values));
        for (int i = 0; i < SCALER_FIELDS; i++) scaling->values[i] = values[i];
    }
    static const struct {
        const char *name;
        double low, high;
    } fields[] = {[SCALE] = {"scale", FLT_MIN, FLT_MAX},
                  [OVERFLOWED] = {"overflow", 0, 1},
                  [CLEAN_STEPS] = {"clean_steps", 0, SCALER_GROWTH_STEPS}};
    for (int i = 0; i < SCALER_FIELDS; i++) {
        const StateItem item = {.type = STATE_REAL,
                                .value = &scaling->values[i],
                                .optional = true,
                                .low = fields[i].low,
                                .high = fields[i].high};
        TRY(state_add(list, item, "loss_scaling/%s", fields[i].name));
    }
    return REEL_OK;
}

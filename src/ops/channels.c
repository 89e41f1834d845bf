#include "ops/channels.h"

#include <inttypes.h>
#include <reel/shape.h>

reel_status check_per_channel(const Array *array, const char *role, int64_t channels) {
    if (!array->storage || shape_equal(&array->shape, &REEL_SHAPE(channels))) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "%s is %s, but there are %" PRId64 " channels", role,
                SHAPE_TEXT(&array->shape), channels);
}

reel_status check_residual(const Array *array, const reel_shape *shape) {
    if (!array->storage || shape_equal(&array->shape, shape)) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "the residual is %s, but is added to %s",
                SHAPE_TEXT(&array->shape), SHAPE_TEXT(shape));
}

reel_tensor along_channels(reel_tape tape, reel_tensor values, int rank) {
    reel_shape shape = {rank};
    for (int axis = 0; axis < rank; axis++) shape.size[axis] = axis == 1 ? -1 : 1;
    return reel_reshape(tape, values, shape);
}

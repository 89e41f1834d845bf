#include "ops/spatial.h"

#include <inttypes.h>

reel_status check_spatial_shape(const reel_shape *shape, const char *role) {
    TRY(check_shape(shape));
    if (shape->rank < 3 || shape->rank > 2 + SPATIAL_AXES)
        return fail(REEL_ERROR_SHAPE, "%s must have 2 leading axes and 1 to 3 spatial ones, not %s",
                    role, SHAPE_TEXT(shape));
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->size[axis] > SPATIAL_LIMIT)
            return fail(REEL_ERROR_SHAPE, "%s %s has an axis longer than %d", role,
                        SHAPE_TEXT(shape), SPATIAL_LIMIT);
        if (axis >= 2 && shape->size[axis] == 0)
            return fail(REEL_ERROR_SHAPE, "%s %s has an empty spatial axis", role,
                        SHAPE_TEXT(shape));
    }
    return REEL_OK;
}

static reel_status bad_setting(const int64_t setting[SPATIAL_AXES], const char *name, int axes,
                               const char *problem) {
    return fail(REEL_ERROR_ARGUMENT,
                "%s is {%" PRId64 ", %" PRId64 ", %" PRId64 "}, but with %d spatial ax%cs it %s",
                name, setting[0], setting[1], setting[2], axes, axes == 1 ? 'i' : 'e', problem);
}

reel_status check_amounts(const int64_t setting[SPATIAL_AXES], const char *name, int axes,
                          int64_t low) {
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (axis >= axes && setting[axis])
            return bad_setting(setting, name, axes, "has too many entries");
        if (setting[axis] > SPATIAL_LIMIT || setting[axis] < -SPATIAL_LIMIT)
            return bad_setting(setting, name, axes, "is too large");
        if (setting[axis] < low) return bad_setting(setting, name, axes, "cannot be negative");
    }
    return REEL_OK;
}

bool any_is_set(const int64_t setting[SPATIAL_AXES]) {
    return setting[0] || setting[1] || setting[2];
}

reel_status check_positive_setting(const int64_t setting[SPATIAL_AXES], const char *name, int axes,
                                   bool required) {
    TRY(check_amounts(setting, name, axes, 0));
    for (int axis = 0; axis < axes && (required || any_is_set(setting)); axis++) {
        if (!setting[axis])
            return bad_setting(setting, name, axes, "needs a positive entry for each");
    }
    return REEL_OK;
}

void spatial_align(int64_t aligned[SPATIAL_AXES], const int64_t *given, int axes, int64_t usual) {
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int from = axis - (SPATIAL_AXES - axes);
        aligned[axis] = from >= 0 && given[from] ? given[from] : usual;
    }
}

reel_shape spatial_shape(int64_t first, int64_t second, const int64_t sizes[SPATIAL_AXES],
                         int axes) {
    reel_shape shape = REEL_SHAPE(first, second);
    for (int axis = SPATIAL_AXES - axes; axis < SPATIAL_AXES; axis++)
        shape.size[shape.rank++] = sizes[axis];
    return shape;
}

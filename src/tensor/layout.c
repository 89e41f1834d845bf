// The stride arithmetic of tensor/array.h.
#include "tensor/array.h"

Layout layout_row_major(void) {
    return (Layout){{0, 1, 2, 3, 4, 5, 6, 7}};
}

Layout layout_with_last(int rank, int axis) {
    Layout layout = layout_row_major();
    for (int i = axis; i < rank; i++) layout.axis[i] = (int8_t)(i + 1 < rank ? i + 1 : axis);
    return layout;
}

Layout layout_channels_last(int rank) {
    return layout_with_last(rank, 1);
}

// Axes that say nothing of the layout, being broadcast or of size 1, keep their place.
Layout layout_of(const Array *array) {
    Layout layout = layout_row_major();
    int places[REEL_MAX_RANK], count = 0;
    for (int axis = 0; axis < array->shape.rank; axis++) {
        if (array->shape.size[axis] > 1 && array->stride[axis]) places[count++] = axis;
    }
    for (int i = 1; i < count; i++) {
        for (int j = i; j > 0; j--) {
            int8_t *slower = &layout.axis[places[j - 1]], *faster = &layout.axis[places[j]];
            if (array->stride[*slower] >= array->stride[*faster]) break;
            const int8_t swapped = *slower;
            *slower = *faster;
            *faster = swapped;
        }
    }
    return layout;
}

void array_set_dense_strides(Array *array, Layout layout) {
    int64_t stride = 1;
    for (int i = array->shape.rank - 1; i >= 0; i--) {
        array->stride[layout.axis[i]] = stride;
        stride *= max64(array->shape.size[layout.axis[i]], 1);
    }
}

bool array_is_dense(const Array *array, Layout layout) {
    int64_t stride = 1;
    for (int i = array->shape.rank - 1; i >= 0; i--) {
        const int64_t size = array->shape.size[layout.axis[i]];
        if (size != 1 && array->stride[layout.axis[i]] != stride) return array_count(array) == 0;
        stride *= size;
    }
    return true;
}

bool array_may_overlap(const Array *array) {
    if (array_count(array) == 0) return false;
    const Layout layout = layout_of(array);
    int64_t span = 1;
    for (int i = array->shape.rank - 1; i >= 0; i--) {
        const int64_t size = array->shape.size[layout.axis[i]];
        if (size == 1) continue;
        if (array->stride[layout.axis[i]] < span) return true;
        span += (size - 1) * array->stride[layout.axis[i]];
    }
    return false;
}

// From the last axis back, the new axes are cut out of runs of evenly spaced old elements.
bool array_view_as(const Array *array, const reel_shape *shape, Array *view) {
    Array made = *array;
    made.shape = *shape;
    array_set_dense_strides(&made, layout_row_major());
    int old_axis = array->shape.rank - 1;
    int64_t run = 1, stride = 1; // what is left of the current run
    for (int axis = array_count(array) ? shape->rank - 1 : -1; axis >= 0; axis--) {
        const int64_t size = shape->size[axis];
        for (; run % size != 0; old_axis--) {
            if (array->shape.size[old_axis] == 1) continue;
            if (run == 1) stride = array->stride[old_axis];
            if (array->stride[old_axis] != run * stride) return false;
            run *= array->shape.size[old_axis];
        }
        made.stride[axis] = stride;
        run /= size;
        stride *= size;
    }
    *view = made;
    return true;
}

// An operand's stride along one of the `rank` axes that it is broadcast to.
static int64_t broadcast_stride(const Array *array, int axis, int rank) {
    const int own = array ? axis - (rank - array->shape.rank) : -1;
    return own < 0 || array->shape.size[own] == 1 ? 0 : array->stride[own];
}

Loop loop_over(const Array *const *operands, int count) {
    const reel_shape *shape = &operands[0]->shape;
    const Layout layout = layout_of(operands[0]);
    Loop loop = {.count = shape_count(shape), .size = {1}};
    for (int i = 0; i < shape->rank; i++) {
        const int axis = (unsigned char)layout.axis[i];
        const int64_t size = shape->size[axis];
        if (size == 1) continue;
        int64_t stride[LOOP_OPERANDS];
        bool merges = loop.rank > 0;
        for (int k = 0; k < count; k++) {
            stride[k] = broadcast_stride(operands[k], axis, shape->rank);
            merges = merges && loop.stride[k][loop.rank - 1] == stride[k] * size;
        }
        if (!merges) loop.size[loop.rank++] = 1;
        loop.size[loop.rank - 1] *= size;
        for (int k = 0; k < count; k++) loop.stride[k][loop.rank - 1] = stride[k];
    }
    if (loop.rank == 0) {
        loop.rank = 1;
        for (int k = 0; k < count; k++) loop.stride[k][0] = operands[k] != NULL;
    }
    return loop;
}

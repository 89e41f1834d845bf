#include "tensors.h"

#include "core/random.h"

#include <math.h>
#include <string.h>

reel_shape shape_of(reel_tensor tensor) {
    const reel_shape shape = reel_tensor_shape(tensor);
    return shape.rank < 0 ? USUAL_SHAPE : shape;
}

reel_dtype dtype_of(reel_tensor tensor) {
    const reel_dtype dtype = reel_tensor_dtype(tensor);
    return dtype == REEL_DTYPE_INVALID ? REEL_FLOAT32 : dtype;
}

void *room_for(reel_shape shape, reel_dtype dtype, size_t *bytes) {
    const int64_t count = element_count(shape);
    const int64_t right = count < 0 || count > MAX_ELEMENTS ? 0 : count;
    const int64_t size = just(right * (int64_t)reel_dtype_size(dtype));
    *bytes = size < 0 || size > 16 * MAX_ELEMENTS ? 0 : (size_t)size;
    return OR_NULL(scratch(*bytes));
}

static reel_shape shrunk(reel_shape shape) {
    for (int axis = 0; axis < rank_of(shape); axis++) {
        if (shape.size[axis] < 0) return shape;
    }
    while (shape.rank == rank_of(shape) &&
           (element_count(shape) < 0 || element_count(shape) > MAX_ELEMENTS)) {
        int largest = 0;
        for (int axis = 1; axis < shape.rank; axis++)
            largest = shape.size[axis] > shape.size[largest] ? axis : largest;
        shape.size[largest] = shape.size[largest] > 256 ? 256 : shape.size[largest] / 2;
    }
    return shape;
}

// Fills in the strides of a layout, and returns how many elements it spans.
static int64_t lay_out(reel_shape shape, unsigned layout, int64_t *strides) {
    enum { CHANNELS_LAST = 3, REVERSED, SPACED, PADDED, REPEATED };
    int64_t stride = layout == SPACED ? 2 : 1, span = 1;
    for (int i = 0; i < shape.rank; i++) {
        int axis = layout == REVERSED ? i : shape.rank - 1 - i;
        if (layout == CHANNELS_LAST && axis > 0) axis = i == 0 ? 1 : axis + 1;
        strides[axis] = layout == REPEATED && i % 2 == 0 ? 0 : stride;
        span += (shape.size[axis] - 1) * strides[axis];
        stride *= shape.size[axis] + (layout == PADDED);
    }
    return span;
}

static void store(void *data, int64_t i, reel_dtype dtype, double real, int64_t integer) {
    uint32_t bits;
    memcpy(&bits, &(float){(float)real}, sizeof bits);
    if (dtype == REEL_FLOAT32)
        ((float *)data)[i] = (float)real;
    else if (dtype == REEL_FLOAT64)
        ((double *)data)[i] = real;
    else if (dtype == REEL_INT64)
        ((int64_t *)data)[i] = integer;
    else if (dtype == REEL_UINT8)
        ((uint8_t *)data)[i] = (uint8_t)integer;
    else if (dtype == REEL_BOOL)
        ((uint8_t *)data)[i] = real > 0.25;
    else if (dtype == REEL_BFLOAT16)
        ((uint16_t *)data)[i] = (uint16_t)(bits >> 16);
    else
        ((uint16_t *)data)[i] = isfinite(real) ? (uint16_t)(0x3000 | (bits >> 13 & 0x7ff)) : 0x7e00;
}

static void fill(void *data, int64_t count, reel_dtype dtype, int64_t limit) {
    const unsigned style = choose();
    for (int64_t i = 0; i < count; i++) {
        const double real = (double)random_below(style, (uint64_t)i, 64) / 64;
        store(data, i, dtype, style % 4 == 3 ? 8 * real - 4 : real,
              limit > 0 ? random_below(style, (uint64_t)i, limit) : 0);
    }
    if (style >= FIRST_WILD && count)
        store(data, choose() % count, dtype, a_real(NAN), just(limit));
}

// The buffer has no byte to spare, so that the sanitizer sees any access outside it.
static reel_tensor new_tensor(reel_shape shape, reel_dtype dtype, int64_t limit, unsigned choice) {
    shape = shrunk(shape);
    const size_t size = reel_dtype_size(dtype);
    reel_tensor tensor;
    if (element_count(shape) <= 0 || !size) {
        tensor = reel_tensor_new(shape, dtype, home_device());
    } else {
        int64_t strides[REEL_MAX_RANK];
        const bool wrapped = home_device() == REEL_CPU && choice % 8 > 1;
        const int64_t span = lay_out(shape, wrapped ? choice % 8 : 0, strides);
        const size_t bytes = (size_t)span * size;
        void *data = scratch(bytes);
        fill(data, span, dtype, limit);
        tensor = wrapped ? reel_tensor_wrap(data, bytes, shape, dtype, &(reel_wrap_config){strides})
                         : reel_tensor_from(data, bytes, shape, dtype, home_device());
    }
    remember(KIND_TENSOR, tensor.id);
    const bool floating = dtype != REEL_INT64 && dtype != REEL_UINT8 && dtype != REEL_BOOL;
    if (floating && choice % 32 < 24 && !reel_check(tensor)) reel_watch(latest_tape(), tensor);
    return tensor;
}

typedef struct {
    reel_shape shape;
    reel_dtype dtype;
} Wish;

static bool has_rank(uint64_t id, const void *rank) {
    const int wanted = *(const int *)rank;
    return wanted == ANY_RANK || shape_of((reel_tensor){id}).rank == wanted;
}

static bool fits(uint64_t id, const void *context) {
    const Wish *wish = context;
    const reel_shape shape = shape_of((reel_tensor){id});
    return dtype_of((reel_tensor){id}) == wish->dtype && shape.rank == wish->shape.rank &&
           !memcmp(shape.size, wish->shape.size, (size_t)shape.rank * sizeof *shape.size);
}

static reel_tensor tensor_or(int rank, reel_dtype (*a_new_dtype)(void)) {
    const unsigned choice = choose();
    if (choice >= FIRST_WILD) return (reel_tensor){wild_handle(KIND_TENSOR, choice)};
    const uint64_t id = choice < 96 ? recent(KIND_TENSOR, choice / 24, has_rank, &rank) : 0;
    return id ? (reel_tensor){id} : new_tensor(a_shape(rank), a_new_dtype(), USUAL_SIZE, choice);
}

reel_tensor a_tensor(int rank) {
    return tensor_or(rank, a_float_dtype);
}

reel_tensor any_tensor(void) {
    return tensor_or(ANY_RANK, a_dtype);
}

static reel_tensor suiting(Wish wish, int64_t limit) {
    const unsigned choice = choose();
    if (choice >= 244) return (reel_tensor){wild_handle(KIND_TENSOR, choice)};
    if (choice >= 240) return any_tensor();
    if (choice >= 236)
        wish.dtype = a_dtype();
    else if (choice >= FIRST_WILD)
        wish.shape = just_shape(wish.shape);
    const uint64_t id = choice >= 160 ? recent(KIND_TENSOR, choice % 3, fits, &wish) : 0;
    return id ? (reel_tensor){id} : new_tensor(wish.shape, wish.dtype, limit, choice);
}

reel_tensor tensor_of(reel_shape shape, reel_dtype dtype) {
    return suiting((Wish){shape, dtype}, USUAL_SIZE);
}

reel_tensor indices_of(reel_shape shape, int64_t limit) {
    return suiting((Wish){shape, REEL_INT64}, limit);
}

reel_tensor operand_for(reel_tensor like, reel_shape shape) {
    return tensor_of(shape, dtype_of(like));
}

reel_tensor twin_of(reel_tensor like) {
    return operand_for(like, shape_of(like));
}

reel_tensor partner_of(reel_tensor like) {
    reel_shape shape = shape_of(like);
    const int change = one_of(32);
    if (change >= 24)
        shape = last_axes(shape, change % 4);
    else if (change >= 16)
        shape = with_size(shape, change % 4, 1);
    return operand_for(like, shape);
}

reel_tensor optional_operand(reel_tensor like, reel_shape shape) {
    return one_of(4) == 3 ? REEL_NONE : operand_for(like, shape);
}

static reel_status find_dtype(const char *path, reel_tensor tensor, reel_role role, void *dtype) {
    (void)path;
    if (role == REEL_PARAMETER) *(reel_dtype *)dtype = dtype_of(tensor);
    return REEL_OK;
}

reel_tensor input_for(reel_module module, size_t index) {
    const Known record = *known(module.id);
    reel_shape shape = record.inputs[index > 0];
    reel_dtype dtype = record.input_dtype;
    if (dtype == REEL_FLOAT32) reel_module_visit(module, find_dtype, &dtype);
    if (index > 0) {
        const int kind = one_of(8);
        if (kind == 6) return indices_of(REEL_SHAPE(size_along(record.inputs[0], 0)), USUAL_SIZE);
        return kind == 7 ? REEL_NONE : tensor_of(shape, dtype);
    }
    if (rarely()) shape = with_size(shape, one_of(4), a_size(1));
    return tensor_of(shape, dtype);
}

reel_tensor a_loss(reel_tape tape) {
    reel_tensor x = a_tensor(ANY_RANK);
    if (a_flag()) x = reel_square(tape, x); // so that there is a second derivative
    return is_wild() ? x : reel_sum(tape, x, REEL_ALL_AXES, false);
}

#include "deploy/c_graphs.h"

#include "core/checked.h"
#include "support/files.h"

#include <math.h>
#include <reel/index.h>
#include <reel/resize.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { MOST_VALUES = 24, LONGEST_AXIS = 12, MOST_CHANNELS = 37 };

// Every value is [batch, channels, spatial...], with the input's rank.
typedef struct {
    reel_tape tape;
    Draws draws;
    bool smooth;
    reel_tensor values[MOST_VALUES];
    bool used[MOST_VALUES];
    int count;
} Maker;

static int64_t between(Maker *m, int64_t low, int64_t high) {
    return draw_between(&m->draws, low, high);
}

static reel_tensor weights(Maker *m, reel_shape shape, int64_t fan_in) {
    return reel_div_scalar(m->tape, drawn_tensor(m->tape, &m->draws, REEL_FLOAT32, shape),
                           sqrt((double)fan_in));
}

// Usually a recent one, so that graphs are deep as well as wide.
static reel_tensor pick(Maker *m) {
    const int64_t at =
        between(m, between(m, 0, 2) && m->count > 2 ? m->count - 2 : 0, m->count - 1);
    m->used[at] = true;
    return m->values[at];
}

static reel_activation some_activation(Maker *m) {
    static const reel_activation_kind kinds[] = {REEL_IDENTITY,   REEL_RELU, REEL_RELU6,
                                                 REEL_LEAKY_RELU, REEL_TANH, REEL_GELU_TANH};
    return (reel_activation){kinds[between(m, 0, REEL_COUNT(kinds) - 1)]};
}

// Cropped or padded to `shape` along every axis but one.
static reel_tensor fitted(Maker *m, reel_tensor x, reel_shape shape, int except) {
    for (int axis = 1; axis < shape.rank; axis++) {
        const int64_t more = shape.size[axis] - reel_tensor_size(x, axis);
        if (axis == except || !more) continue;
        x = reel_pad(m->tape, x,
                     &(reel_pad_config){.pad_lo = {more / 2},
                                        .pad_hi = {more - more / 2},
                                        .value = 0.5,
                                        .axes = {1, {axis}}});
    }
    return x;
}

static reel_tensor convolution(Maker *m, reel_tensor x) {
    const reel_shape shape = reel_tensor_shape(x);
    const bool transposed = !between(m, 0, 4), depthwise = !between(m, 0, 3);
    reel_conv_config config = {.groups = depthwise ? shape.size[1] : 1};
    if (!depthwise && shape.size[1] % 2 == 0) config.groups = between(m, 1, 2);
    const int64_t in = shape.size[1] / config.groups,
                  out = depthwise ? 1 : between(m, 1, MOST_CHANNELS / config.groups);
    reel_shape filter = {shape.rank,
                         {transposed ? shape.size[1] : out * config.groups, transposed ? out : in}};
    int64_t fan_in = in;
    const int64_t widest = between(m, 1, 4);
    for (int i = 0; i < shape.rank - 2; i++) {
        fan_in *= filter.size[2 + i] = between(m, 1, widest);
        config.stride[i] =
            transposed && shape.size[2 + i] > 4 ? 1 : between(m, 1, min64(widest, 2));
        config.dilation[i] = between(m, 1, 2);
        const int64_t reach = (filter.size[2 + i] - 1) * config.dilation[i];
        config.pad_lo[i] = between(m, 0, reach);
        config.pad_hi[i] = reach - config.pad_lo[i];
    }
    const reel_tensor weight = weights(m, filter, fan_in);
    const reel_tensor bias =
        between(m, 0, 1) ? weights(m, REEL_SHAPE(out * config.groups), 4) : (reel_tensor){0};
    return (transposed ? reel_conv_transpose : reel_conv)(m->tape, x, weight, bias, &config);
}

static reel_tensor normalised(Maker *m, reel_tensor x) {
    const reel_shape shape = reel_tensor_shape(x), channels = REEL_SHAPE(shape.size[1]);
    reel_batch_norm_tensors tensors = {0};
    tensors.weight = reel_add_scalar(m->tape, weights(m, channels, 25), 1);
    tensors.bias = weights(m, channels, 4);
    tensors.running_mean = weights(m, channels, 4);
    tensors.running_var = reel_exp(m->tape, weights(m, channels, 9));
    if (between(m, 0, 1)) tensors.residual = fitted(m, pick(m), shape, 0);
    return reel_batch_norm(m->tape, x, &tensors,
                           &(reel_batch_norm_config){.activation = some_activation(m)});
}

static reel_tensor conv_block(Maker *m, reel_tensor x) {
    x = convolution(m, x);
    return between(m, 0, 2) ? normalised(m, x) : reel_activate(m->tape, x, some_activation(m));
}

static reel_tensor pooled(Maker *m, reel_tensor x) {
    const reel_shape shape = reel_tensor_shape(x);
    const bool maximum = between(m, 0, 1);
    reel_pool_config config = {.ceil_mode = between(m, 0, 1)};
    config.exclude_padding = !maximum && between(m, 0, 1);
    for (int i = 0; i < shape.rank - 2; i++) {
        config.kernel[i] = between(m, 1, min64(3, shape.size[2 + i]));
        config.stride[i] = between(m, 1, 2);
        config.pad[i] = between(m, 0, config.kernel[i] / 2);
        config.dilation[i] = maximum && shape.size[2 + i] > 4 ? between(m, 1, 2) : 1;
    }
    return (maximum ? reel_max_pool : reel_mean_pool)(m->tape, x, &config);
}

static reel_tensor combined(Maker *m, reel_tensor x) {
    reel_shape shape = reel_tensor_shape(x);
    if (!between(m, 0, 2)) shape.size[between(m, 1, shape.rank - 1)] = 1;
    const reel_tensor other = fitted(m, pick(m), shape, 0);
    switch (between(m, 0, 3)) {
    case 0: return reel_sub(m->tape, other, x);
    case 1: return reel_mul(m->tape, x, reel_sigmoid(m->tape, other));
    case 2: return reel_maximum(m->tape, x, other);
    default: return reel_activate(m->tape, reel_add(m->tape, x, other), some_activation(m));
    }
}

static reel_tensor joined(Maker *m, reel_tensor x) {
    const reel_shape shape = reel_tensor_shape(x);
    const int axis = between(m, 0, 2) ? 1 : shape.rank - 1;
    reel_tensor parts[3] = {x};
    const size_t count = (size_t)between(m, 2, 3);
    for (size_t i = 1; i < count; i++) parts[i] = fitted(m, pick(m), shape, axis);
    return reel_concat(m->tape, parts, count, axis);
}

static reel_tensor resized(Maker *m, reel_tensor x) {
    const reel_shape shape = reel_tensor_shape(x);
    reel_upsample_config config = {.mode = (reel_upsample_mode)between(m, 0, 1)};
    config.align_corners = config.mode == REEL_UPSAMPLE_LINEAR && between(m, 0, 1);
    const bool doubled = between(m, 0, 1);
    for (int i = 0; i < shape.rank - 2; i++)
        config.size[i] = doubled ? 2 * shape.size[2 + i] : between(m, 1, 7);
    return reel_upsample(m->tape, x, &config);
}

static reel_tensor moved(Maker *m, reel_tensor x) {
    const reel_shape shape = reel_tensor_shape(x);
    const int axis = (int)between(m, 1, shape.rank - 1);
    const int64_t start = between(m, 0, shape.size[axis] / 2);
    switch (between(m, 0, 3)) {
    case 0: return reel_add(m->tape, reel_flip(m->tape, x, (reel_axes){1, {axis}}), x);
    case 1: return reel_transpose(m->tape, x, 1, shape.rank - 1);
    case 2: return reel_reshape(m->tape, reel_transpose(m->tape, x, 1, axis), shape);
    default: return reel_slice(m->tape, x, axis, start, REEL_END, between(m, 1, 2));
    }
}

static reel_tensor folded(Maker *m, reel_tensor x) {
    const int rank = reel_tensor_shape(x).rank, axis = (int)between(m, 1, rank - 1);
    const reel_axes axes =
        axis + 1 < rank ? (reel_axes){2, {axis, rank - 1}} : (reel_axes){1, {axis}};
    switch (between(m, 0, m->smooth ? 2 : 4)) {
    case 0: return reel_sub(m->tape, x, reel_mean(m->tape, x, axes, true));
    case 1: return reel_max(m->tape, x, axes, true);
    case 2: return reel_softmax(m->tape, x, axis);
    case 3: return reel_log_softmax(m->tape, x, axis);
    default: return reel_tanh(m->tape, reel_cumsum(m->tape, x, axis));
    }
}

static reel_tensor multiplied(Maker *m, reel_tensor x) {
    const int64_t inputs = reel_tensor_size(x, -1), outputs = between(m, 1, LONGEST_AXIS);
    if (!between(m, 0, 2)) {
        const reel_tensor other = reel_tanh(m->tape, reel_transpose(m->tape, x, -1, -2));
        return reel_div_scalar(m->tape, reel_matmul(m->tape, x, other), (double)inputs);
    }
    if (between(m, 0, 1))
        return reel_matmul(m->tape, x, weights(m, REEL_SHAPE(inputs, outputs), inputs));
    const reel_tensor weight = weights(m, REEL_SHAPE(outputs, inputs), inputs);
    const reel_tensor bias = weights(m, REEL_SHAPE(outputs), 4);
    return reel_dense(m->tape, x, weight, bias, &(reel_dense_config){some_activation(m)});
}

static reel_tensor next_value(Maker *m) {
    static reel_tensor (*const makers[])(Maker *, reel_tensor) = {
        conv_block, conv_block, conv_block, normalised, pooled, pooled, combined,
        combined,   joined,     joined,     resized,    moved,  folded, multiplied};
    const reel_tensor x = pick(m);
    reel_tensor y = makers[between(m, 0, REEL_COUNT(makers) - 1)](m, x);
    const int rank = reel_tensor_shape(y).rank;
    for (int axis = 1; axis < rank; axis++)
        y = reel_slice(m->tape, y, axis, 0, axis == 1 ? MOST_CHANNELS : LONGEST_AXIS * 3 / rank, 1);
    return y;
}

// The output joins all the values that nothing else uses.
static reel_status forward(const reel_call *call) {
    const GraphRecipe *recipe = call->user;
    Maker m = {call->tape, {recipe->seed, 100}, recipe->smooth, {call->inputs[0]}, .count = 1};
    for (const int64_t count = between(&m, 2, MOST_VALUES); m.count < count; m.count++)
        m.values[m.count] = next_value(&m);
    size_t ends = 0;
    for (int i = 0; i < m.count; i++) {
        if (!m.used[i]) m.values[ends++] = reel_flatten(m.tape, m.values[i], 1);
    }
    call->outputs[0] = reel_concat(m.tape, m.values, ends, 1);
    return REEL_OK;
}

reel_module random_graph(GraphRecipe *recipe) {
    return reel_module_new("Random", &(reel_module_config){forward, recipe});
}

reel_shape random_graph_input(const GraphRecipe *recipe) {
    Draws draws = {recipe->seed};
    reel_shape shape = {draw_between(&draws, 0, 7) ? (int)draw_between(&draws, 3, 4) : 5};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.size[axis] = draw_between(&draws, 1,
                                        axis == 0   ? 2
                                        : axis == 1 ? 19
                                                    : 36 / shape.rank);
    return shape;
}

// ---- Running

void assert_shell(const char *command, int status, const char *words) {
    char line[1024], said[2500] = "";
    snprintf(line, sizeof line, "(%s) >said 2>&1", command);
    const int got = system(line);
    FILE *stream = fopen("said", "r");
    ck_assert_ptr_nonnull(stream);
    said[fread(said, 1, sizeof said - 1, stream)] = '\0';
    fclose(stream);
    ck_assert_msg(WIFEXITED(got) && WEXITSTATUS(got) == status && strstr(said, words),
                  "%s: status %d, and:\n%s", command, WEXITSTATUS(got), said);
}

void write_floats(const char *path, reel_tensor tensor) {
    const size_t bytes = (size_t)reel_tensor_count(tensor) * sizeof(float);
    void *data = malloc(bytes);
    ASSERT_OK(reel_read(tensor, data, bytes));
    write_bytes(path, data, bytes);
    free(data);
}

reel_tensor read_floats(reel_tape tape, const char *path, reel_shape shape) {
    const Bytes bytes = read_bytes(path);
    const reel_tensor tensor =
        reel_constant(tape, bytes.data, bytes.size, shape, REEL_FLOAT32, test_device());
    free(bytes.data);
    ASSERT_OK(reel_check(tensor));
    return tensor;
}

// The three convolutions. cuDNN gets the part of x that outputs read and the part of y that meets
// the input, and the rest of a result is zero. What it cannot take goes to a direct kernel.
#include "cuda/engines.h"
#include "cuda/launch.h"
#include "cuda/small_filter.h"
#include "cuda/table.h"

// Settings beyond this are far from anything that cuDNN's engines are known to index correctly.
enum { MAX_SETTING = 1 << 15 };

// A box within a dense [leading, spatial..., channels].
typedef struct {
    int64_t leading, channels;
    const int64_t *whole, *size;
    int64_t start[SPATIAL_AXES];
} Box;

typedef struct {
    ConvProblem problem;
    Box boxes[CONV_TENSORS];
} Fit;

static int64_t count_of(const Box *box, const int64_t *size) {
    return box->leading * volume(size) * box->channels;
}

// False if no output meets the input, or a setting is extreme.
static bool fit_axis(const ConvGeometry *g, int axis, Fit *fit) {
    const int64_t stride = g->stride[axis], pad = g->pad[axis];
    const int64_t span = (g->kernel[axis] - 1) * g->dilation[axis] + 1;
    const int64_t first = max64(0, divide_up(pad - span + 1, stride));
    const int64_t outputs = min64(g->output[axis], divide_up(g->input[axis] + pad, stride)) - first;
    if (outputs <= 0) return false;
    // Those outputs read from `low` up to `high`. Inputs after that may stay if they are too few
    // to make another output.
    const int64_t low = first * stride - pad, high = low + (outputs - 1) * stride + span;
    const int64_t start = max64(low, 0),
                  end = g->input[axis] - high < stride ? g->input[axis] : high;
    ConvProblem *p = &fit->problem;
    p->input[axis] = end - start;
    p->output[axis] = outputs;
    p->kernel[axis] = g->kernel[axis];
    p->dilation[axis] = g->kernel[axis] > 1 ? g->dilation[axis] : 1;
    p->pad_lo[axis] = start - low;
    // Several amounts give the same outputs, and more engines take equal padding than unequal.
    p->pad_hi[axis] = min64(max64(p->pad_lo[axis], high - end), high - end + stride - 1);
    p->stride[axis] = min64(stride, p->pad_lo[axis] + p->input[axis] + p->pad_hi[axis]);
    fit->boxes[TENSOR_X].start[axis] = start;
    fit->boxes[TENSOR_Y].start[axis] = first;
    return max64(max64(p->pad_lo[axis], p->pad_hi[axis]),
                 max64(p->stride[axis], p->dilation[axis])) <= MAX_SETTING;
}

static bool fit_geometry(const Context *context, ConvPass pass, const ConvArguments *conv,
                         Fit *fit) {
    const ConvGeometry *g = &conv->geometry;
    const ConvProblem *p = &fit->problem;
    *fit = (Fit){
        .problem = {pass, conv->dtype, context->tf32 && conv->dtype == REEL_FLOAT32,
                    max64(g->axes, 2), g->batch, g->in_channels, g->out_channels, g->groups},
        .boxes = {[TENSOR_X] = {g->batch, g->in_channels, g->input, p->input},
                  [TENSOR_W] = {g->out_channels, g->in_channels / g->groups, g->kernel, g->kernel},
                  [TENSOR_Y] = {g->batch, g->out_channels, g->output, p->output}},
    };
    return fit_axis(g, 0, fit) && fit_axis(g, 1, fit) && fit_axis(g, 2, fit);
}

static bool is_whole(const Box *box) {
    return volume(box->size) == volume(box->whole);
}

// Copies a box of `tensor` to the dense `part`, or the other way, with zeros around it.
static reel_status copy_box(Context *context, reel_dtype dtype, const Box *box, Buffer tensor,
                            Buffer part, bool to_tensor) {
    const int outer = to_tensor ? 0 : 1, inner = 1 - outer;
    Loop loop = {1 + SPATIAL_AXES, count_of(box, box->size), {box->leading}};
    int64_t offset = 0, outer_stride = box->channels, inner_stride = box->channels;
    for (int axis = SPATIAL_AXES; axis >= 0; axis--) {
        // A row of pixels is one run of elements.
        const bool row = axis == SPATIAL_AXES;
        loop.stride[outer][axis] = row ? 1 : outer_stride;
        loop.stride[inner][axis] = row ? 1 : inner_stride;
        if (axis == 0) break;
        loop.size[axis] = box->size[axis - 1] * (row ? box->channels : 1);
        offset += box->start[axis - 1] * outer_stride;
        outer_stride *= box->whole[axis - 1];
        inner_stride *= box->size[axis - 1];
    }
    const Buffer corner = buffer_plus(tensor, offset * element_bytes(dtype));
    if (!to_tensor) return cuda_copy(context, &loop, dtype, part, dtype, corner);
    const int64_t all = count_of(box, box->whole);
    if (!is_whole(box))
        TRY(cuda_fill(context, &(Loop){1, all, {all}, {{1}}}, dtype, tensor, (Scalar){0}));
    return cuda_copy(context, &loop, dtype, corner, dtype, part);
}

static int result_of(ConvPass pass) {
    return pass == CONV_FORWARD ? TENSOR_Y : pass == CONV_GRAD_DATA ? TENSOR_X : TENSOR_W;
}

// A tensor that is misaligned is copied too, so that the engine never depends on an address.
static reel_status through_cudnn(Context *context, const Fit *fit,
                                 const Buffer tensors[CONV_TENSORS], bool *ran) {
    const reel_dtype dtype = (reel_dtype)fit->problem.dtype;
    const int result = result_of((ConvPass)fit->problem.pass);
    struct Block *blocks[CONV_TENSORS] = {0};
    Buffer parts[CONV_TENSORS];
    reel_status status = REEL_OK;
    for (int i = 0; i < CONV_TENSORS && !status; i++) {
        const Box *box = &fit->boxes[i];
        parts[i] = tensors[i];
        if (is_whole(box) && is_aligned(tensors[i], PACK_BYTES)) continue;
        const int64_t bytes = count_of(box, box->size) * element_bytes(dtype);
        status = services->scratch_allocate(context, (size_t)bytes, &blocks[i], &parts[i]);
        if (!status && i != result)
            status = copy_box(context, dtype, box, tensors[i], parts[i], false);
    }
    if (!status) status = engine_convolve(context, &fit->problem, parts, ran);
    if (!status && *ran && blocks[result])
        status =
            copy_box(context, dtype, &fit->boxes[result], tensors[result], parts[result], true);
    for (int i = 0; i < CONV_TENSORS; i++) services->scratch_free(blocks[i]);
    return status;
}

static reel_status convolve(Context *context, ConvPass pass, const ConvArguments *conv) {
    const ConvGeometry *g = &conv->geometry;
    const Buffer tensors[CONV_TENSORS] = {conv->x, conv->w, conv->y};
    Fit fit;
    bool ran = false;
    if (fit_geometry(context, pass, conv, &fit)) TRY(through_cudnn(context, &fit, tensors, &ran));
    const Box *result = &fit.boxes[result_of(pass)];
    const int64_t count = count_of(result, result->whole);
    if (!ran) {
        const int64_t products[] = {
            [CONV_FORWARD] = volume(g->kernel) * (g->in_channels / g->groups),
            [CONV_GRAD_DATA] = volume(g->kernel) * (g->out_channels / g->groups),
            [CONV_GRAD_FILTER] = g->batch * volume(g->output),
        };
        DirectConvLaunch launch = {
            .pass = pass, .geometry = *g, .x = conv->x, .w = conv->w, .y = conv->y};
        TRY(launch_reduction(context, direct_conv_kernels(conv->dtype),
                             (Lanes){1, products[pass], count}, 1, &launch.teams));
    }
    if (pass == CONV_GRAD_FILTER) return REEL_OK;
    return apply_epilogue(context, conv->dtype, &conv->epilogue, count / result->channels,
                          result->channels, tensors[result_of(pass)]);
}

reel_status cuda_conv(Context *context, const ConvArguments *conv) {
    return convolve(context, CONV_FORWARD, conv);
}

reel_status cuda_conv_grad_data(Context *context, const ConvArguments *conv) {
    return convolve(context, CONV_GRAD_DATA, conv);
}

reel_status cuda_conv_grad_filter(Context *context, const ConvArguments *conv) {
    if (is_small_filter(context, conv)) return small_filter_gradient(context, conv);
    return convolve(context, CONV_GRAD_FILTER, conv);
}

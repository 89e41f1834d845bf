#include "convolution.h"

#include <cstdio>

namespace {

struct Names {
    int result;
    cudnnBackendAttributeName_t tensors[3], convolution, alpha, beta;
};

#define NAMES(result, pass, x, w, y)                                                               \
    Names {                                                                                        \
        Convolution::result, {NAME(pass, x), NAME(pass, w), NAME(pass, y)}, NAME(pass, CONV_DESC), \
            NAME(pass, ALPHA), NAME(pass, BETA)                                                    \
    }
#define NAME(pass, name) CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##name

Names names_of(cudnnBackendDescriptorType_t type) {
    switch (type) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR: return NAMES(Y, FORWARD, X, W, Y);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        return NAMES(X, BWD_DATA, DX, W, DY);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        return NAMES(W, BWD_FILTER, X, DW, DY);
    default: violation("a graph's operation is a convolution");
    }
}

reel_dtype dtype_of(const Descriptor &descriptor, cudnnBackendAttributeName_t name) {
    switch (descriptor.one<cudnnDataType_t>(name, CUDNN_TYPE_DATA_TYPE)) {
    case CUDNN_DATA_FLOAT: return REEL_FLOAT32;
    case CUDNN_DATA_DOUBLE: return REEL_FLOAT64;
    case CUDNN_DATA_BFLOAT16: return REEL_BFLOAT16;
    case CUDNN_DATA_HALF: return REEL_FLOAT16;
    default: violation("a convolution's types are floating ones");
    }
}

// Puts the last `axes` of the values at the end of three.
void spread(const std::vector<int64_t> &values, size_t skipped, int64_t axes, int64_t trivial,
            int64_t *out) {
    require(values.size() == skipped + axes, "an attribute has a value for each axis");
    for (int i = 0; i < 3; i++) out[i] = i < 3 - axes ? trivial : values[values.size() - 3 + i];
}

Convolution::Tensor tensor_of(const Descriptor &descriptor, int64_t axes) {
    const auto size = descriptor.numbers(CUDNN_ATTR_TENSOR_DIMENSIONS);
    const auto stride = descriptor.numbers(CUDNN_ATTR_TENSOR_STRIDES);
    Convolution::Tensor tensor = {
        descriptor.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64),
        descriptor.one<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64),
        size.at(0),
        size.at(1),
        1,
        {}};
    spread(size, 2, axes, 1, tensor.size);
    std::vector<size_t> fastest_first = {1};
    for (size_t i = size.size() - 1; i >= 2; i--) fastest_first.push_back(i);
    fastest_first.push_back(0);
    for (const size_t i : fastest_first) {
        require(size[i] > 0 && stride.at(i) == tensor.count,
                "a tensor is packed channels-last, and not empty");
        tensor.count *= size[i];
    }
    return tensor;
}

} // namespace

Convolution::Convolution(const Descriptor &operation) {
    const Names names = names_of(operation.type);
    const Descriptor &settings = operation.part(names.convolution);
    result = names.result;
    dtype = dtype_of(operation.part(names.tensors[X]), CUDNN_ATTR_TENSOR_DATA_TYPE);
    axes = settings.one<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64);
    require(axes >= 1 && axes <= 3, "a convolution has one to three axes");
    for (int i = X; i <= Y; i++) {
        const Descriptor &tensor = operation.part(names.tensors[i]);
        require(dtype_of(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE) == dtype,
                "the tensors have one type");
        tensors[i] = tensor_of(tensor, axes);
    }
    const bool wide = dtype == REEL_FLOAT64;
    const auto factor = [&](cudnnBackendAttributeName_t name) {
        return wide ? operation.one<double>(name, CUDNN_TYPE_DOUBLE)
                    : operation.one<float>(name, CUDNN_TYPE_FLOAT);
    };
    require(factor(names.alpha) == 1 && factor(names.beta) == 0, "alpha and beta are 1 and 0");
    require(dtype_of(settings, CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == (wide ? dtype : REEL_FLOAT32),
            "a convolution computes in float32, unless it is float64");
    require(settings.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE,
                                                 CUDNN_TYPE_CONVOLUTION_MODE) ==
                CUDNN_CROSS_CORRELATION,
            "the filter is not flipped");
    spread(settings.numbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES), 0, axes, 1, stride);
    spread(settings.numbers(CUDNN_ATTR_CONVOLUTION_DILATIONS), 0, axes, 1, dilation);
    spread(settings.numbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS), 0, axes, 0, pad_lo);
    spread(settings.numbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS), 0, axes, 0, pad_hi);

    const Tensor &x = tensors[X], &w = tensors[W], &y = tensors[Y];
    groups = x.channels / w.channels;
    require(x.leading == y.leading && w.leading == y.channels && x.channels % w.channels == 0 &&
                y.channels % groups == 0,
            "batches, channels and groups agree");
    for (int i = 0; i < 3; i++) {
        const int64_t span = (w.size[i] - 1) * dilation[i] + 1;
        const int64_t room = pad_lo[i] + x.size[i] + pad_hi[i] - span;
        require(stride[i] > 0 && dilation[i] > 0 && pad_lo[i] >= 0 && pad_hi[i] >= 0,
                "strides and dilations are positive, and no padding is negative");
        require(pad_lo[i] < span && pad_hi[i] < span, "no window lies wholly in the padding");
        require(room >= 0 && y.size[i] == room / stride[i] + 1,
                "the output size follows the formula");
    }
}

// The fields of the module's ConvProblem, which is what the planner reads.
void Convolution::log(const char *path) const {
    FILE *file = fopen(path, "a");
    require(file, "the log can be written");
    fprintf(file, "%d %d 0 %ld %ld %ld %ld %ld",
            result == Y   ? 0
            : result == X ? 1
                          : 2,
            dtype, axes, tensors[X].leading, tensors[X].channels, tensors[Y].channels, groups);
    for (const int64_t *values :
         {tensors[X].size, tensors[Y].size, tensors[W].size, stride, dilation, pad_lo, pad_hi})
        fprintf(file, " %ld %ld %ld", values[0], values[1], values[2]);
    fputc('\n', file);
    fclose(file);
}

void Convolution::compute(const std::vector<Operand> &operands, bool tensor_cores) const {
    std::vector<double> values[3];
    for (int i = X; i <= Y; i++)
        values[i] =
            i == result ? std::vector<double>(tensors[i].count) : operands[i].read(tensor_cores);
    const Tensor &x = tensors[X], &w = tensors[W], &y = tensors[Y];
    const int64_t taps = w.size[0] * w.size[1] * w.size[2], outs = y.channels / groups;

    // The pixel of x that a pixel of y meets at a tap, or -1.
    const auto source = [&](int64_t pixel, int64_t tap) {
        int64_t offset = 0, step = 1;
        for (int i = 2; i >= 0; i--) {
            const int64_t at =
                pixel % y.size[i] * stride[i] + tap % w.size[i] * dilation[i] - pad_lo[i];
            if (at < 0 || at >= x.size[i]) return int64_t(-1);
            offset += at * step;
            step *= x.size[i];
            pixel /= y.size[i];
            tap /= w.size[i];
        }
        return pixel * step + offset;
    };
    for (int64_t pixel = 0; pixel < y.count / y.channels; pixel++) {
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t from = source(pixel, tap);
            for (int64_t k = 0; k < y.channels && from >= 0; k++) {
                double *xs = &values[X][from * x.channels + k / outs * w.channels];
                double *ws = &values[W][(k * taps + tap) * w.channels];
                double &out = values[Y][pixel * y.channels + k], sum = 0;
                if (result == Y) {
                    for (int64_t c = 0; c < w.channels; c++) sum += xs[c] * ws[c];
                    out += sum;
                } else {
                    double *to = result == X ? xs : ws, *other = result == X ? ws : xs;
                    for (int64_t c = 0; c < w.channels; c++) to[c] += out * other[c];
                }
            }
        }
    }
    for (int64_t i = 0; i < tensors[result].count; i++)
        write_double(dtype, operands[result].memory, i, values[result][i]);
}

#include "support/reference_conv.h"

#include <string.h>

// The pixel of x where a position of y meets a tap, or -1 in the padding.
static int64_t pixel_met(const ConvGeometry *g, int64_t position, int64_t tap) {
    int64_t pixel = 0, stride = 1;
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        const int64_t at = position % g->output[axis] * g->stride[axis] +
                           tap % g->kernel[axis] * g->dilation[axis] - g->pad[axis];
        if (at < 0 || at >= g->input[axis]) return -1;
        pixel += at * stride;
        stride *= g->input[axis];
        position /= g->output[axis];
        tap /= g->kernel[axis];
    }
    return position * stride + pixel;
}

void reference_conv(ConvPass pass, const ConvGeometry *g, double *x, double *w, double *y) {
    const int64_t inputs = g->in_channels / g->groups, outputs = g->out_channels / g->groups;
    const int64_t positions = g->batch * volume(g->output), taps = volume(g->kernel);
    if (pass == CONV_FORWARD) memset(y, 0, (size_t)(positions * g->out_channels) * sizeof *y);
    if (pass == CONV_GRAD_DATA)
        memset(x, 0, (size_t)(g->batch * volume(g->input) * g->in_channels) * sizeof *x);
    if (pass == CONV_GRAD_FILTER)
        memset(w, 0, (size_t)(g->out_channels * taps * inputs) * sizeof *w);

    for (int64_t position = 0; position < positions; position++) {
        for (int64_t tap = 0; tap < taps; tap++) {
            const int64_t pixel = pixel_met(g, position, tap);
            for (int64_t out = 0; out < g->out_channels; out++) {
                double *output = &y[position * g->out_channels + out];
                double *weight = &w[(out * taps + tap) * inputs];
                double *input =
                    pixel < 0 ? NULL : &x[pixel * g->in_channels + out / outputs * inputs];
                for (int64_t in = 0; in < inputs; in++) {
                    if (pass == CONV_FORWARD)
                        *output += weight[in] * (input ? input[in] : 0);
                    else if (pass == CONV_GRAD_FILTER)
                        weight[in] += *output * (input ? input[in] : 0);
                    else if (input)
                        input[in] += *output * weight[in];
                }
            }
        }
    }
}

void reference_matmul(const MatmulGeometry *g, const double *a, const double *b, double *out) {
    for (int64_t item = 0; item < g->batch; item++) {
        for (int64_t i = 0; i < g->m; i++) {
            for (int64_t j = 0; j < g->n; j++) {
                double sum = 0;
                for (int64_t k = 0; k < g->k; k++)
                    sum += a[item * g->a.batch + i * g->a.row + k * g->a.column] *
                           b[item * g->b.batch + k * g->b.row + j * g->b.column];
                *out++ = sum;
            }
        }
    }
}

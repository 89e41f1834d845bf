// Reductions, softmax and cross-entropy.
#include "cuda/launch.h"
#include "cuda/session.h"
#include "cuda/table.h"

reel_status cuda_reduce(Context *context, const Lanes *lanes, reel_dtype dtype, ReduceKind kind,
                        Buffer out, Buffer x) {
    const bool packed =
        !is_search(kind) && lanes->inner % PACK_WIDTH(dtype) == 0 && is_aligned(x, PACK_BYTES);
    ReduceLaunch launch = {.kind = kind, .length = lanes->length, .out = out, .x = x};
    return launch_reduction(context, reduce_kernels(dtype, kind, packed), *lanes,
                            packed ? PACK_WIDTH(dtype) : 1, &launch.teams);
}

reel_status cuda_softmax(Context *context, const Lanes *lanes, reel_dtype dtype, bool logarithm,
                         Buffer out, Buffer x) {
    SoftmaxLaunch launch = {.logarithm = logarithm, .out = out, .x = x};
    return launch_whole_lanes(context, softmax_kernel(dtype), *lanes, &launch.teams);
}

reel_status cuda_softmax_gradient(Context *context, const Lanes *lanes, reel_dtype dtype,
                                  bool logarithm, Buffer out, Buffer gradient, Buffer y) {
    SoftmaxLaunch launch = {.logarithm = logarithm, .out = out, .x = y, .gradient = gradient};
    return launch_whole_lanes(context, softmax_gradient_kernel(dtype), *lanes, &launch.teams);
}

reel_status cuda_cross_entropy(Context *context, const CrossEntropyArguments *loss) {
    static const IndexNames names = {"cross_entropy", "label", "classes"};
    CrossEntropyLaunch launch = {.loss = *loss};
    TRY(session_faults(context, &names, &launch.faults));
    struct Block *block;
    TRY(services->scratch_allocate(context, (size_t)loss->rows * sizeof(double), &block,
                                   &launch.out));
    reel_status status = launch_whole_lanes(context, cross_entropy_rows_kernel(loss->dtype),
                                            (Lanes){loss->rows, loss->classes, 1}, &launch.teams);
    if (!status)
        status = launch_reduction(context, cross_entropy_total_kernels(loss->dtype),
                                  (Lanes){1, loss->rows, 1}, 1, &launch.teams);
    services->scratch_free(block);
    return status;
}

reel_status cuda_cross_entropy_gradient(Context *context, const CrossEntropyArguments *loss,
                                        Buffer out) {
    CrossEntropyLaunch launch = {.loss = *loss, .out = out};
    return launch_whole_lanes(context, cross_entropy_gradient_kernel(loss->dtype),
                              (Lanes){loss->rows, loss->classes, 1}, &launch.teams);
}

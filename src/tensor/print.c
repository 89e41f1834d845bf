// A tensor as text, laid out as NumPy does.
#include "core/plain_text.h"
#include "tensor/tensor.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <reel/tensor.h>
#include <string.h>

// A tensor of more than WHOLE elements shows EDGE at each end of each axis.
enum { WHOLE = 200, EDGE = 3, ELEMENT_BYTES = 32 };

typedef struct {
    Array values; // on the CPU, in float64 or int64
    reel_dtype dtype;
    FILE *stream; // NULL while the width is being found
    int width;
} Printer;

static void print_element(Printer *printer, int64_t offset) {
    const void *data = array_host_data(&printer->values);
    char text[ELEMENT_BYTES];
    if (dtype_is_float(printer->dtype))
        snprintf(text, sizeof text, "%.6g", ((const double *)data)[offset]);
    else if (printer->dtype == REEL_BOOL)
        snprintf(text, sizeof text, "%s", ((const int64_t *)data)[offset] ? "true" : "false");
    else
        snprintf(text, sizeof text, "%" PRId64, ((const int64_t *)data)[offset]);
    printer->width = (int)max64(printer->width, (int64_t)strlen(text));
    if (printer->stream) fprintf(printer->stream, "%*s", printer->width, text);
}

static void print_text(const Printer *printer, const char *text, int indent) {
    if (printer->stream) fprintf(printer->stream, "%s%*s", text, indent, "");
}

static void print_axis(Printer *printer, int axis, int64_t offset) {
    const Array *values = &printer->values;
    if (axis == values->shape.rank) {
        print_element(printer, offset);
        return;
    }
    const int64_t size = values->shape.size[axis];
    const int axes_below = values->shape.rank - axis - 1;
    const bool cut = array_count(values) > WHOLE && size > 2 * EDGE;
    print_text(printer, "[", 0);
    for (int64_t i = 0; i < size; i++) {
        if (i && !axes_below) print_text(printer, ", ", 0);
        if (i && axes_below) print_text(printer, axes_below == 1 ? ",\n" : ",\n\n", axis + 1);
        if (cut && i == EDGE) {
            print_text(printer, "...", 0);
            i = size - EDGE - 1;
        } else {
            print_axis(printer, axis + 1, offset + i * values->stride[axis]);
        }
    }
    print_text(printer, "]", 0);
}

static reel_status print(const Array *array, FILE *stream) {
    if (!stream) return fail(REEL_ERROR_ARGUMENT, "the stream is NULL");
    TRY(check_initialised(array, "the tensor"));
    Context cpu;
    TRY(context_open(&cpu, REEL_CPU));
    Printer printer = {.dtype = array->dtype};
    const reel_status status =
        array_transfer(&cpu, array, dtype_is_float(array->dtype) ? REEL_FLOAT64 : REEL_INT64,
                       layout_row_major(), &printer.values);
    context_close(&cpu);
    TRY(status);

    fprintf(stream, "%s %s on %s\n", reel_dtype_name(array->dtype), SHAPE_TEXT(&array->shape),
            reel_device_name(array_device(array)));
    if (array_count(array)) {
        const locale_t before = enter_c_locale();
        print_axis(&printer, 0, 0);
        printer.stream = stream;
        print_axis(&printer, 0, 0);
        uselocale(before);
        fputc('\n', stream);
    }
    array_release(&printer.values);
    return ferror(stream) ? fail(REEL_ERROR_IO, "the stream could not be written") : REEL_OK;
}

reel_status reel_tensor_print(reel_tensor handle, FILE *stream) {
    Tensor *tensor = tensor_acquire(handle, "the tensor");
    const reel_status status = tensor ? print(&tensor->array, stream) : last_failure();
    object_release(tensor);
    return status ? error_locate("%s", __func__) : REEL_OK;
}

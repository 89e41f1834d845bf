// reel_export_c(): tracing, calibrating, and checking a plan before it is written.
#include "deploy/c/program.h"
#include "deploy/trace.h"
#include "io/ascii.h"
#include "io/file.h"
#include "layers/in_use.h"
#include "tensor/tensor.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <math.h>
#include <reel/export.h>
#include <string.h>

typedef struct {
    Graph graph;
    CProgram floats, observed, int8;
    reel_export_report report;

    // For calibrating
    Array *samples; // for each input: float32, dense and on the CPU
    ValueRange *ranges;
    float *arena, *input, *output, *wanted; // the last has every sample's float32 output
} Export;

static void export_free(Export *e) {
    for (size_t i = 0; e->samples && i < e->graph.input_count; i++) array_release(&e->samples[i]);
    void *const blocks[] = {e->samples, e->ranges, e->arena, e->input, e->output, e->wanted};
    for (size_t i = 0; i < REEL_COUNT(blocks); i++) memory_free(blocks[i]);
    c_program_free(&e->floats);
    c_program_free(&e->observed);
    c_program_free(&e->int8);
    graph_free(&e->graph);
}

static reel_status settle(CProgram *program, int64_t *live_bytes) {
    TRY(c_program_plan(program));
    return c_program_verify(program, live_bytes);
}

// ---- Samples

// The sizes from an axis on, without those of 1.
static reel_shape squeezed(const reel_shape *shape, int first) {
    reel_shape sizes = {0};
    for (int axis = first; axis < shape->rank; axis++) {
        if (shape->size[axis] != 1) sizes.size[sizes.rank++] = shape->size[axis];
    }
    return sizes;
}

static reel_status check_samples(const Array *samples, const GraphValue *input, size_t index) {
    TRY(check_initialised(samples, "the samples"));
    const reel_shape each = squeezed(&samples->shape, 1), row = squeezed(&input->shape, 1),
                     whole = squeezed(&input->shape, 0);
    const int64_t count = array_count(samples), size = shape_count(&input->shape);
    if (!count || !size || count % size ||
        !(shape_equal(&each, &row) || shape_equal(&each, &whole)))
        return fail(REEL_ERROR_SHAPE,
                    "the samples %s are not one or more of input %zu, %s, joined along axis 0",
                    SHAPE_TEXT(&samples->shape), index, SHAPE_TEXT(&input->shape));
    if (dtype_is_float(samples->dtype) != dtype_is_float(input->dtype))
        return fail(
            REEL_ERROR_DTYPE,
            "the samples are %s, but input %zu is %s: give them just as the model takes them",
            reel_dtype_name(samples->dtype), index, reel_dtype_name(input->dtype));
    return REEL_OK;
}

static reel_status copy_to_host(const Array *from, Array *floats) {
    Context cpu;
    TRY(context_open(&cpu, REEL_CPU));
    const reel_status status = (array_device(from) == REEL_CPU ? array_densify : array_transfer)(
        &cpu, from, REEL_FLOAT32, layout_row_major(), floats);
    context_close(&cpu);
    return status;
}

static reel_status read_samples(Export *e, size_t index, reel_tensor given) {
    const GraphValue *input = &e->graph.values.items[index];
    Tensor *tensor = tensor_acquire(given, "the samples");
    if (!tensor) return last_failure();
    reel_status status = check_samples(&tensor->array, input, index);
    if (!status) status = copy_to_host(&tensor->array, &e->samples[index]);
    object_release(tensor);
    TRY(status);

    const int64_t count = array_count(&e->samples[index]), size = shape_count(&input->shape);
    if (index && count / size != e->report.samples)
        return fail(REEL_ERROR_SHAPE, "input 0 has %" PRId64 " samples, but input %zu has %" PRId64,
                    e->report.samples, index, count / size);
    e->report.samples = count / size;
    const float *values = array_host_data(&e->samples[index]);
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(values[i]))
            return fail(REEL_ERROR_ARGUMENT,
                        "sample %" PRId64 " of input %zu has a NaN or an infinity", i / size,
                        index);
    }
    return REEL_OK;
}

static const float *sample(const Export *e, int64_t number) {
    float *next = e->input;
    for (size_t i = 0; i < e->graph.input_count; i++) {
        const int64_t size = shape_count(&e->graph.values.items[i].shape);
        const float *all = array_host_data(&e->samples[i]);
        next = mempcpy(next, all + number * size, (size_t)size * sizeof *next);
    }
    return e->input;
}

// ---- int8

static reel_status resize_arena(Export *e, const CProgram *program) {
    memory_free(e->arena);
    e->arena = memory_allocate((size_t)program->arena_bytes, 1);
    return e->arena ? REEL_OK : REEL_ERROR_MEMORY;
}

static reel_status calibrate(Export *e) {
    CProgram *program = &e->observed;
    int64_t live_bytes;
    TRY(c_program_lower(&e->graph, LOWER_TO_CALIBRATE, program));
    TRY(settle(program, &live_bytes));
    TRY(resize_arena(e, program));
    const size_t outputs = (size_t)program->output_count;
    e->ranges = ALLOCATE(ValueRange, program->buffers.count + 1);
    e->input = ALLOCATE(float, (size_t)program->input_count);
    e->output = ALLOCATE(float, outputs);
    e->wanted = memory_allocate((size_t)e->report.samples, outputs * sizeof(float));
    if (!e->ranges || !e->input || !e->output || !e->wanted) return REEL_ERROR_MEMORY;
    for (int64_t i = 0; i < e->report.samples; i++)
        c_program_run(program, sample(e, i), e->wanted + (size_t)i * outputs, e->arena, e->ranges);
    c_program_free(program);
    return REEL_OK;
}

static int64_t largest_at(const float *x, int64_t count, int64_t stride) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++) best = x[i * stride] > x[best * stride] ? i : best;
    return best;
}

// The share of the first output's lines along the class axis whose largest is in the same place.
static double share_agreeing(const Graph *graph, const float *got, const float *wanted) {
    const reel_shape *shape = &graph->values.items[graph->outputs.items[0]].shape;
    const int64_t count = shape_count(shape);
    if (!shape->rank || !count) return 1;
    const int axis = shape->rank > 1;
    const int64_t classes = shape->size[axis],
                  inner = count / classes / (axis ? shape->size[0] : 1);
    int64_t same = 0;
    for (int64_t line = 0; line < count / classes; line++) {
        const int64_t at = line / inner * classes * inner + line % inner;
        same += largest_at(got + at, classes, inner) == largest_at(wanted + at, classes, inner);
    }
    return (double)(same * classes) / (double)count;
}

static reel_status compare(Export *e) {
    TRY(resize_arena(e, &e->int8));
    reel_export_report *report = &e->report;
    double errors = 0, squares = 0;
    for (int64_t i = 0; i < report->samples; i++) {
        const float *wanted = e->wanted + i * e->int8.output_count;
        c_program_run(&e->int8, sample(e, i), e->output, e->arena, NULL);
        report->agreement += share_agreeing(&e->graph, e->output, wanted);
        for (int64_t k = 0; k < e->int8.output_count; k++) {
            const double error =
                e->output[k] == wanted[k] ? 0 : fabs((double)e->output[k] - wanted[k]);
            if (isnan(error) || error > report->largest_error) report->largest_error = error;
            errors += error * error;
            squares += isfinite(wanted[k]) ? (double)wanted[k] * wanted[k] : 0;
        }
    }
    report->agreement /= (double)report->samples;
    report->relative_error = errors == 0 ? 0 : sqrt(errors / squares);
    return REEL_OK;
}

static reel_status make_int8(Export *e, const reel_tensor *samples) {
    e->samples = ALLOCATE(Array, e->graph.input_count);
    if (!e->samples) return REEL_ERROR_MEMORY;
    for (size_t i = 0; i < e->graph.input_count; i++) TRY(read_samples(e, i, samples[i]));
    TRY(c_program_lower(&e->graph, LOWER_INT8, &e->int8));
    TRY(calibrate(e));
    TRY(c_program_quantise(&e->int8, e->ranges));
    TRY(settle(&e->int8, &e->report.live_bytes));
    return compare(e);
}

// ---- The call

static reel_status check_identifier(const char *name) {
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    enum { LONGEST = 40 };
    const size_t length = strspn(name, LETTERS "0123456789_");
    if (!strspn(name, LETTERS) || name[length] || length > LONGEST)
        return fail(REEL_ERROR_ARGUMENT,
                    "the name must be a letter and then letters, digits or underscores, %d at most",
                    LONGEST);
    if (is_among(name, strlen(name), "run,", true) ||
        is_among(name, strnlen(name, strlen("reel_")), "reel_,", true))
        return fail(REEL_ERROR_ARGUMENT,
                    "the name cannot be \"run\" or start with \"reel_\", as the "
                    "folder's other files do");
    return REEL_OK;
}

static reel_status check_config(const reel_export_config *config) {
    TRY(CHECK_RESERVED(config));
    TRY(check_identifier(config->name));
    if (config->outputs < 0)
        return fail(REEL_ERROR_ARGUMENT, "the number of outputs cannot be %" PRId32,
                    config->outputs);
    if (config->int8 && !config->samples)
        return fail(REEL_ERROR_ARGUMENT, "int8 needs samples to calibrate on");
    if (config->samples && !config->int8)
        return fail(REEL_ERROR_ARGUMENT, "samples are only for int8");
    return REEL_OK;
}

static reel_status export_graph(Export *e, const char *folder, const reel_export_config *config) {
    reel_export_report *report = &e->report;
    TRY(c_program_lower(&e->graph, LOWER_FLOAT, &e->floats));
    TRY(settle(&e->floats, &report->live_bytes));
    report->float_weight_bytes = (int64_t)e->floats.weights.count;
    report->float_arena_bytes = e->floats.arena_bytes;
    if (config->int8) {
        c_program_free(&e->floats);
        TRY(make_int8(e, config->samples));
    }
    const CProgram *program = config->int8 ? &e->int8 : &e->floats;
    report->input_count = program->input_count;
    report->output_count = program->output_count;
    report->steps = (int64_t)program->steps.count;
    report->weight_bytes = (int64_t)program->weights.count;
    report->arena_bytes = program->arena_bytes;
    return c_program_emit(program, &e->graph, config->name, folder);
}

reel_status reel_export_c(const char *folder, reel_module module, const reel_tensor *inputs,
                          size_t input_count, const reel_export_config *given,
                          reel_export_report *report) {
    reel_export_config config = given ? *given : (reel_export_config){0};
    if (!config.name) config.name = "model";
    Export e = {0};
    Use use; // the graph does not copy the weights
    reel_status status = module_enter(&use, module) ? check_path(folder) : last_failure();
    if (!status) status = check_config(&config);
    if (!status)
        status =
            graph_trace(__func__, module, inputs, input_count, (size_t)config.outputs, &e.graph);
    if (!status) status = export_graph(&e, folder, &config);
    if (report) *report = status ? (reel_export_report){0} : e.report;
    export_free(&e);
    return module_leave(&use, status ? error_locate_file(__func__, folder) : REEL_OK, __func__);
}

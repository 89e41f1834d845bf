// A table of a module's parts, whose shapes are found by running it once.
#include "core/map.h"
#include "core/memory.h"
#include "core/random.h"
#include "layers/call.h"
#include "layers/in_use.h"

#include <inttypes.h>
#include <reel/tensor.h>
#include <string.h>

typedef struct {
    char *path, *type;
    char *shapes; // NULL if the module was not called
    int64_t parameters;
} Row;

typedef struct {
    Observer observer;
    VECTOR(Row) rows;
    Map places; // from the hash of a path to its row's place
} Summary;

static reel_status add_row(Module *module, const Path *path, void *job) {
    Summary *summary = job;
    Counts counts;
    TRY(tree_count(module, &counts));
    TRY(VECTOR_RESERVE(summary->rows, 1));
    const Row row = {path_text(path), memory_copy_text(module->definition->type.name), NULL,
                     counts.parameters};
    VECTOR_PUSH(summary->rows, row);
    if (!row.path || !row.type) return REEL_ERROR_MEMORY;
    return map_put(&summary->places, random_derive_text(0, row.path),
                   (int64_t)summary->rows.count - 1);
}

static reel_status note_shapes(Observer *observer, const ModuleCall *call) {
    const Summary *summary = (Summary *)observer;
    char *path = path_text(call->path);
    if (!path) return REEL_ERROR_MEMORY;
    const int64_t *place = map_find(&summary->places, random_derive_text(0, path));
    memory_free(path);
    Row *row = place ? &summary->rows.items[*place] : NULL;
    if (!row || row->shapes) return REEL_OK;
    for (size_t i = 0; i < call->output_count; i++) {
        const reel_shape shape = reel_tensor_shape(call->outputs[i]);
        TRY(check_rank(&shape));
        char *longer =
            memory_format("%s%s%s", i ? row->shapes : "", i ? ", " : "", SHAPE_TEXT(&shape));
        memory_free(row->shapes);
        row->shapes = longer;
        if (!longer) return REEL_ERROR_MEMORY;
    }
    return REEL_OK;
}

static int wider(int width, const char *text) {
    return text && (int)strlen(text) > width ? (int)strlen(text) : width;
}

static reel_status print(const Summary *summary, Module *module, FILE *stream) {
    Counts counts;
    TRY(tree_count(module, &counts));
    const char *root = module->name ? module->name : "model";
    const Row *rows = summary->rows.items;
    int paths = wider(wider(0, "module"), root), types = wider(0, "type");
    int shapes = wider(0, "output");
    for (size_t i = 0; i < summary->rows.count; i++) {
        paths = wider(paths, rows[i].path);
        types = wider(types, rows[i].type);
        shapes = wider(shapes, rows[i].shapes);
    }
    fprintf(stream, "%-*s  %-*s  %-*s  %10s\n", paths, "module", types, "type", shapes, "output",
            "parameters");
    for (size_t i = 0; i < summary->rows.count; i++)
        fprintf(stream, "%-*s  %-*s  %-*s  %10" PRId64 "\n", paths, i ? rows[i].path : root, types,
                rows[i].type, shapes, rows[i].shapes ? rows[i].shapes : "-", rows[i].parameters);
    fprintf(stream, "%" PRId64 " parameters (%" PRId64 " frozen), %" PRId64 " buffer elements\n",
            counts.parameters, counts.frozen, counts.buffers);
    if (fflush(stream) || ferror(stream))
        return fail(REEL_ERROR_IO, "the stream could not be written");
    return REEL_OK;
}

// `tensors` holds the inputs, and then room for the outputs.
static reel_status summarise(const char *function, Module *module, reel_tensor *tensors,
                             size_t input_count, size_t output_count, FILE *stream) {
    if (!stream) return fail(REEL_ERROR_ARGUMENT, "the stream is NULL");
    Summary summary = {.observer = {note_shapes}};
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    Tape *entered = tape_enter(tape);
    reel_status status = entered ? tree_walk(module, add_row, &summary) : last_failure();
    if (!status) {
        tape_allow_unset(entered);
        status = call_module(function, &summary.observer, tape, module_handle(module), tensors,
                             input_count, tensors + input_count, output_count);
    }
    tape_leave(entered);
    reel_tape_free(tape);
    if (!status) status = print(&summary, module, stream);
    for (size_t i = 0; i < summary.rows.count; i++) {
        memory_free(summary.rows.items[i].path);
        memory_free(summary.rows.items[i].type);
        memory_free(summary.rows.items[i].shapes);
    }
    memory_free(summary.rows.items);
    map_free(&summary.places);
    return status;
}

static reel_status find_first_float(Module *module, const Path *path, void *job) {
    (void)path;
    const Array **first = job;
    for (const Member *member = module->members; member && !*first; member = member->next) {
        if (dtype_is_float(member->tensor->array.dtype)) *first = &member->tensor->array;
    }
    return REEL_OK;
}

reel_status reel_module_summary(reel_module handle, reel_shape input_shape, FILE *stream) {
    Use use;
    Module *module = module_enter(&use, handle);
    const Array *like = NULL;
    reel_status status = module ? tree_walk(module, find_first_float, &like) : last_failure();
    if (!status) status = check_shape(&input_shape);
    if (status) return module_leave(&use, status, __func__);
    reel_tensor tensors[2] = {reel_tensor_new(input_shape, like ? like->dtype : REEL_FLOAT32,
                                              like ? array_device(like) : REEL_CPU)};
    status = summarise(__func__, module, tensors, 1, 1, stream);
    reel_tensor_free(tensors[0]);
    return module_leave(&use, status, __func__);
}

reel_status reel_module_summary_for(reel_module handle, const reel_tensor *inputs,
                                    size_t input_count, size_t output_count, FILE *stream) {
    Use use;
    Module *module = module_enter(&use, handle);
    if (!module) return module_leave(&use, last_failure(), __func__);
    size_t count;
    if ((input_count && !inputs) || __builtin_add_overflow(input_count, output_count, &count))
        return module_leave(
            &use, fail(REEL_ERROR_ARGUMENT, "the inputs are NULL, or a count is absurd"), __func__);
    reel_tensor *tensors = ALLOCATE(reel_tensor, count);
    if (!tensors) return module_leave(&use, REEL_ERROR_MEMORY, __func__);
    // The inputs may be another tape's results, which the summary's own could not use.
    for (size_t i = 0; i < input_count; i++)
        tensors[i] = reel_is_none(inputs[i]) ? REEL_NONE : reel_keep(inputs[i]);
    const reel_status status =
        summarise(__func__, module, tensors, input_count, output_count, stream);
    for (size_t i = 0; i < input_count; i++) reel_tensor_free(tensors[i]);
    memory_free(tensors);
    return module_leave(&use, status, __func__);
}

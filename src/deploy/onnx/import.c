// An ONNX file as a module: where its constants go, and what the caller can ask of it.
#include "deploy/onnx/evaluate.h"
#include "io/file.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <string.h>

// ---- Constants

typedef struct {
    Context cpu;
    Module *root;
    Program *program;
    const char *path; // of the model's file
    size_t holders;
} Importer;

// The module that is to hold the tensor at `path`, made if need be, and the tensor's name in it.
// There is none if the path is taken or is no path.
static reel_status find_holder(Importer *importer, char *path, Module **holder, const char **name) {
    static const ModuleType type = {"Weights"};
    *holder = NULL;
    size_t depth = 0;
    for (const char *at = path; *at; at++) depth += *at == '.';
    if (depth > MAX_DEPTH / 2 || *path == '.' || strstr(path, "..") ||
        path[strlen(path) - 1] == '.')
        return REEL_OK;
    Module *owner = importer->root;
    for (char *dot; (dot = strchr(path, '.')); path = dot + 1) {
        const size_t length = (size_t)(dot - path);
        if (find_member(owner, path, length)) return REEL_OK;
        if (!find_child(owner, path, length)) {
            TRY(check_at_most(++importer->holders, MAX_HOLDERS, "modules made by dotted names"));
            Module *child = module_new(&type, NULL, 0);
            *dot = '\0';
            const reel_status status =
                child ? module_append_child(owner, path, child) : last_failure();
            *dot = '.';
            object_release(child);
            TRY(status);
        }
        owner = find_child(owner, path, length)->module;
    }
    if (!own_child(owner, path) && !own_tensor(owner, path).id) *holder = owner;
    *name = path;
    return REEL_OK;
}

// A slash becomes an underscore. Where that gives no free path, so does a dot, and a number
// follows. No two slots try the same number, so a name that is taken holds up only one.
static reel_status place_tensor(Importer *importer, Slot *slot, Tensor *tensor) {
    const Program *program = importer->program;
    size_t number = (size_t)(slot - program->slots.items) + 1;
    for (bool plain = true;; number += plain ? 0 : program->slots.count, plain = false) {
        memory_free(slot->path);
        slot->path =
            plain ? memory_copy_text(slot->name) : memory_format("%s_%zu", slot->name, number);
        if (!slot->path) return REEL_ERROR_MEMORY;
        for (char *at = slot->path; (at = strpbrk(at, plain ? "/" : "/."));) *at = '_';
        Module *holder;
        const char *name;
        TRY(find_holder(importer, slot->path, &holder, &name));
        if (!holder) continue;
        holder->has_statistics |= slot->is_statistic;
        return module_append_member(holder, name, tensor, (Initialiser){.absent = true});
    }
}

static bool is_conv_weight(const Program *program, const Slot *slot) {
    if (slot->last_use >= program->instructions.count) return false;
    const Instruction *user = &program->instructions.items[slot->last_use];
    return strncmp(user->node->op_type, "Conv", strlen("Conv")) == 0 &&
           &program->slots.items[user->inputs[1]] == slot && slot->shape.rank > 2;
}

static reel_status add_member(Importer *importer, Slot *slot, const Array *value) {
    const Layout layout = is_conv_weight(importer->program, slot)
                              ? layout_channels_last(slot->shape.rank)
                              : layout_row_major();
    Array array;
    TRY(array_densify(&importer->cpu, value, value->dtype, layout, &array));
    Tensor *tensor = tensor_new(&array);
    if (!tensor) return last_failure();
    const bool learns =
        slot->is_initialiser && slot->is_data && !slot->is_statistic && dtype_is_float(slot->dtype);
    tensor->role = learns ? REEL_PARAMETER : REEL_BUFFER;
    const reel_status status = place_tensor(importer, slot, tensor);
    object_release(tensor);
    return status;
}

static reel_status keep_on_host(Context *cpu, Slot *slot, const Array *value) {
    slot->host = ALLOCATE(double, (size_t)array_count(value));
    if (!slot->host) return REEL_ERROR_MEMORY;
    Array numbers;
    TRY(array_densify(cpu, value, REEL_FLOAT64, layout_row_major(), &numbers));
    const reel_status status = array_download(cpu, &numbers, slot->host);
    array_release(&numbers);
    return status;
}

static reel_status blame_tensor(const Slot *slot, reel_status status) {
    return status ? fail(status, "the tensor \"%s\": %s", slot->name, reel_last_error()) : REEL_OK;
}

// What operators compute on is in the module, so that it moves and is cast with it. Scalars need
// not be, and small integers may settle sizes as well.
static reel_status add_constant(Importer *importer, Slot *slot) {
    Array value;
    TRY(blame_tensor(slot, onnx_tensor_read(slot->source, importer->path, &value)));
    reel_status status = REEL_OK;
    slot->dtype = value.dtype;
    slot->shape = value.shape;
    const bool is_operand = slot->is_data && value.shape.rank > 0;
    if (array_count(&value) <= HOST_LIMIT && !(is_operand && dtype_is_float(value.dtype)))
        status = keep_on_host(&importer->cpu, slot, &value);
    if (!status && (!slot->host || (is_operand && array_count(&value) > 1)))
        status = add_member(importer, slot, &value);
    array_release(&value);
    return status;
}

// Identity nodes, shared statistics and external ranges that overlap all make copies.
static reel_status check_constants(const Program *program, const char *path, Files *files) {
    TRY(count_file(files, path));
    double bytes = 0;
    for (size_t i = 0; i < program->slots.count; i++) {
        const Slot *slot = &program->slots.items[i];
        if (!slot->source || !slot->uses) continue;
        reel_shape shape;
        TRY(blame_tensor(slot, onnx_tensor_measure(slot->source, path, files, &shape)));
        const int64_t count = shape_count(&shape);
        const size_t width = reel_dtype_size(dtype_from_onnx(slot->source->data_type));
        bytes += (double)count * (double)(width + (count <= HOST_LIMIT ? sizeof(double) : 0));
    }
    if (bytes <= CONSTANTS_FACTOR * (double)files->bytes + SPARE_BYTES) return REEL_OK;
    return fail(REEL_ERROR_UNSUPPORTED,
                "its constants and their copies take %.0f bytes, more than the limit of %d times "
                "its files' %zu bytes and %d MiB more",
                bytes, CONSTANTS_FACTOR, files->bytes, SPARE_BYTES >> 20);
}

static reel_status add_constants(Module *root, Program *program, const char *path) {
    Files files = {0};
    reel_status status = check_constants(program, path, &files);
    map_free(&files.seen);
    TRY(status);
    Importer importer = {.root = root, .program = program, .path = path};
    TRY(context_open(&importer.cpu, REEL_CPU));
    Slot *slots = program->slots.items;
    for (size_t i = 0; i < program->slots.count && !status; i++) {
        if (slots[i].source && slots[i].uses) status = add_constant(&importer, &slots[i]);
    }
    context_close(&importer.cpu);
    for (size_t i = 0; i < program->slots.count; i++) {
        if (slots[i].source) onnx_tensor_empty(slots[i].source);
        slots[i].source = NULL;
    }
    return status;
}

// ---- The module

static reel_status forward(const ModuleCall *call) {
    return program_evaluate(module_settings(call->self), call);
}

static void release(void *program) {
    program_free(program);
}

static reel_status import(Module *module, const char *path, const reel_onnx_import_config *config) {
    Definition *definition = module->definition;
    Program *program = (Program *)definition->settings;
    definition->release = release;
    definition->user = program;
    if (config) TRY(CHECK_RESERVED(config));
    program->any_batch = config && config->any_batch;
    TRY(program_load(program, path));
    definition->type.inputs =
        program->inputs.count ? (int32_t)program->inputs.count : REEL_ANY_COUNT;
    definition->type.outputs = (int32_t)program->outputs.count;
    TRY(add_constants(module, program, path));
    tree_settle(module);
    return REEL_OK;
}

reel_module reel_onnx_import(const char *path, const reel_onnx_import_config *config) {
    static const ModuleType type = {"ONNX", .forward = forward};
    Module *module = module_new(&type, NULL, sizeof(Program));
    const reel_status status = module ? import(module, path, config) : last_failure();
    if (status) error_locate_file(__func__, path);
    return module_publish(module, status, __func__);
}

// ---- Inputs and outputs

static const Program *program_of(const Module *module) {
    if (!module) return NULL;
    if (module->definition->type.forward == forward) return module_settings(module);
    reel_fail(REEL_ERROR_ARGUMENT, "this %s did not come from reel_onnx_import",
              module->definition->type.name);
    return NULL;
}

static int64_t count_ports(const char *function, reel_module handle, bool inputs) {
    Module *module = module_acquire(handle);
    const Program *program = program_of(module);
    const size_t count = !program ? 0 : inputs ? program->inputs.count : program->outputs.count;
    return module_finish(module, program ? REEL_OK : last_failure(), function) ? -1
                                                                               : (int64_t)count;
}

static reel_status find_port(const Program *program, bool inputs, int64_t index,
                             reel_onnx_port *port) {
    if (!program) return last_failure();
    const size_t count = inputs ? program->inputs.count : program->outputs.count;
    if (!port) return fail(REEL_ERROR_ARGUMENT, "the place for the port is NULL");
    if ((uint64_t)index >= count)
        return fail(REEL_ERROR_ARGUMENT, "the model has %zu, so none at %" PRId64, count, index);
    *port = (inputs ? program->inputs.items : program->outputs.items)[index].declared;
    return REEL_OK;
}

int64_t reel_onnx_input_count(reel_module module) {
    return count_ports(__func__, module, true);
}

int64_t reel_onnx_output_count(reel_module module) {
    return count_ports(__func__, module, false);
}

reel_status reel_onnx_input(reel_module handle, int64_t index, reel_onnx_port *port) {
    Module *module = module_acquire(handle);
    return module_finish(module, find_port(program_of(module), true, index, port), __func__);
}

reel_status reel_onnx_output(reel_module handle, int64_t index, reel_onnx_port *port) {
    Module *module = module_acquire(handle);
    return module_finish(module, find_port(program_of(module), false, index, port), __func__);
}

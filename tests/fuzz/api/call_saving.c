// Checkpoints, weights, archives and exports.
#include "tensors.h"

#include <string.h>
#include <unistd.h>

// ---- Checkpoints

static const char *an_entry_name(const char *usual) {
    return a_text(rarely() ? "model" : usual);
}

static reel_entry text_entry(void) {
    const size_t capacity = (size_t)(8 + one_of(9)) % 9;
    char *text = memset(scratch(capacity), 'x', capacity);
    if (capacity && !is_wild()) text[one_of(8) % (int)capacity] = 0;
    return reel_text_entry(an_entry_name("text"), OR_NULL(text), capacity);
}

static reel_entry an_entry(int kind) {
    switch (kind) {
    case 0: return reel_module_entry(a_text("model"), a_module());
    case 1: return reel_optimizer_entry(an_entry_name("optimizer"), an_optimizer());
    case 2: return reel_schedule_entry(an_entry_name("schedule"), a_schedule());
    case 3: return reel_tape_entry(an_entry_name("tape"), a_tape());
    case 4: return reel_loader_entry(an_entry_name("loader"), a_loader());
    case 5: return reel_average_entry(an_entry_name("average"), an_average());
    case 6: return reel_tensor_entry(an_entry_name("tensor"), any_tensor());
    case 7: return reel_int_entry(an_entry_name("int"), OR_NULL(scratch(sizeof(int64_t))));
    case 8: return reel_real_entry(an_entry_name("real"), OR_NULL(scratch(sizeof(double))));
    case 9: return text_entry();
    default: return reel_optional_entry(an_entry(one_of(10)));
    }
}

const reel_entry *some_entries(size_t *count) {
    *count = is_wild() ? 0 : 1 + (size_t)one_of(4);
    reel_entry *entries = scratch(*count * sizeof *entries);
    const int first = one_of(11);
    for (size_t i = 0; i < *count; i++)
        entries[i] = is_wild() ? (reel_entry){0} : an_entry((first + (int)i) % 11);
    *count = counted(*count);
    return OR_NULL(entries);
}

// An entry does nothing until it is saved.
#define ENTRY(function, kind)                                                                      \
    FUZZ(function) {                                                                               \
        KEEP(reel_checkpoint_save(a_path("a.h5"), (reel_entry[]){an_entry(kind)}, 1));             \
    }

ENTRY(reel_module_entry, 0)
ENTRY(reel_optimizer_entry, 1)
ENTRY(reel_schedule_entry, 2)
ENTRY(reel_tape_entry, 3)
ENTRY(reel_loader_entry, 4)
ENTRY(reel_average_entry, 5)
ENTRY(reel_tensor_entry, 6)
ENTRY(reel_int_entry, 7)
ENTRY(reel_real_entry, 8)
ENTRY(reel_text_entry, 9)
ENTRY(reel_optional_entry, 10)

FUZZ(reel_checkpoint_save) {
    size_t count;
    const reel_entry *entries = some_entries(&count);
    KEEP(reel_checkpoint_save(a_path("a.h5"), entries, count));
}

static bool is_missing(const char *name) {
    return access(fuzz_path(name), F_OK) != 0;
}

FUZZ(reel_checkpoint_load) {
    size_t count;
    const reel_entry *entries = some_entries(&count);
    if (is_missing("a.h5")) reel_checkpoint_save(fuzz_path("a.h5"), entries, count);
    reel_load_config config = {a_flag(), rarely()};
    KEEP(reel_checkpoint_load(a_path("a.h5"), entries, count, CONFIG(config)));
}

// A file that holds some module, as a checkpoint or as weights.
static const char *a_model_file(bool checkpoint) {
    const char *name = checkpoint ? "a.h5" : rarely() ? "b.h5" : "a.safetensors";
    if (is_missing(name)) {
        const reel_entry entries[] = {an_entry(0), reel_text_entry("text", (char[]){"words"}, 6)};
        pardon_call();
        (checkpoint ? reel_checkpoint_save(fuzz_path(name), entries, REEL_COUNT(entries))
                    : reel_weights_save(fuzz_path(name), (reel_module){entries[0].id}, NULL));
    }
    return a_path(name);
}

CALL(reel_checkpoint_reseal, a_model_file(true), a_path("a.h5"))

// ---- Weights and archives

static void on_misfit(reel_misfit misfit, const char *name, const char *line, void *user) {
    (void)misfit, (void)user;
    maybe_interrupt();
    FUZZ_REQUIRE(strlen(name) + strlen(line) > 0);
}

static const reel_weights_config *a_weights_config(void) {
    reel_weights_config *config = scratch(sizeof *config);
    *config = (reel_weights_config){.partial = a_flag(),
                                    .on_misfit = on_misfit,
                                    .cast = a_flag(),
                                    .dtype = a_float_dtype(),
                                    .unsealed = rarely()};
    if (rarely()) config->strip_prefix = a_text("0.");
    if (rarely()) config->add_prefix = a_text("0.");
    if (rarely()) config->entry = a_text("model");
    if (rarely()) config->skip = a_text("0");
    return CONFIG(*config);
}

static const char *a_weights_path(void) {
    return a_path(rarely() ? "b.h5" : "a.safetensors");
}

CALL(reel_weights_save, a_weights_path(), a_module(), a_weights_config())
CALL(reel_weights_load, a_model_file(rarely()), a_module(), a_weights_config(),
     OR_NULL(&(reel_weights_report){0}))
CALL(reel_weights_convert, a_model_file(rarely()), a_path("b.safetensors"), a_weights_config())

FUZZ(reel_archive_save) {
    const size_t count = (size_t)(2 + one_of(4)) % 4;
    reel_tensor *tensors = scratch(count * sizeof *tensors);
    for (size_t i = 0; i < count; i++) tensors[i] = any_tensor();
    KEEP(reel_archive_save(a_weights_path(), OR_NULL(some_texts(count)), OR_NULL(tensors),
                           counted(count)));
}

static uint64_t make_archive(void) {
    return remember(KIND_ARCHIVE, reel_archive_open(a_model_file(false), NULL).id)->id;
}

static reel_archive an_archive(void) {
    return (reel_archive){a_handle(KIND_ARCHIVE, make_archive)};
}

FUZZ(reel_archive_open) {
    reel_archive_config config = {a_flag()};
    KEEP(reel_archive_open(a_model_file(!a_flag()), CONFIG(config)));
}

CALL(reel_archive_free, TO_FREE(an_archive()))
CALL(reel_archive_format_of, an_archive())
CALL(reel_archive_count, an_archive())
CALL(reel_archive_describe, an_archive(), an_index(4), OR_NULL(&(reel_archive_item){0}))

FUZZ(reel_archive_tensor) {
    const reel_archive archive = an_archive();
    reel_archive_item item;
    const char *name = reel_archive_describe(archive, an_index(4), &item) ? "x" : item.name;
    KEEP(reel_archive_tensor(archive, a_text(name)));
}

FUZZ(reel_archive_text) {
    if (!a_flag()) prepare_by(run_reel_archive_open);
    KEEP(reel_archive_text(an_archive(), a_text("text")));
}

// ---- Exports

FUZZ(reel_onnx_export) {
    const reel_module module = a_module();
    size_t count;
    const reel_tensor *inputs = inputs_for(module, &count);
    reel_onnx_export_config config = {.outputs = as_int32(an_amount()),
                                      .batch = (reel_onnx_batch)an_enum(3)};
    if (rarely() && count < 32) config.input_names = some_texts(count);
    if (rarely() && config.outputs > 0 && config.outputs < 16)
        config.output_names = some_texts((size_t)config.outputs);
    KEEP(reel_onnx_export(a_path("a.onnx"), module, inputs, count, CONFIG(config)));
}

FUZZ(reel_export_c) {
    const reel_module module = a_module();
    size_t count;
    const reel_tensor *inputs = inputs_for(module, &count);
    reel_export_config config = {a_text(NULL), .outputs = as_int32(an_amount()), .int8 = a_flag()};
    if (config.int8 && count < 32) {
        reel_tensor *samples = scratch(count * sizeof *samples);
        for (size_t i = 0; i < count; i++) samples[i] = input_for(module, i);
        config.samples = OR_NULL(samples);
    }
    KEEP(reel_export_c(a_path("exported"), module, inputs, count, CONFIG(config),
                       OR_NULL(&(reel_export_report){0})));
}

static reel_module import(const reel_onnx_import_config *config) {
    if (is_missing("a.onnx")) prepare_by(run_reel_onnx_export);
    const reel_module module = reel_onnx_import(a_path("a.onnx"), config);
    Known *record = remember(KIND_MODULE, module.id);
    reel_onnx_port port;
    if (!reel_onnx_input(module, 0, &port)) {
        record->inputs[0] = record->inputs[1] = with_size(port.shape, 0, USUAL_BATCH);
        record->input_dtype = port.dtype;
    }
    return module;
}

FUZZ(reel_onnx_import) {
    reel_onnx_import_config config = {a_flag()};
    KEEP(import(CONFIG(config)));
}

static reel_module an_imported_module(void) {
    return a_flag() ? a_module() : import(NULL);
}

CALL(reel_onnx_input_count, an_imported_module())
CALL(reel_onnx_output_count, an_imported_module())
CALL(reel_onnx_input, an_imported_module(), an_amount(), OR_NULL(&(reel_onnx_port){0}))
CALL(reel_onnx_output, an_imported_module(), an_amount(), OR_NULL(&(reel_onnx_port){0}))

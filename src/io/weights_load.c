// Loading weights by name: everything is matched, read and converted before anything is changed.
#include "io/file.h"
#include "io/message.h"
#include "io/snapshot.h"
#include "io/weights.h"
#include "tensor/transfer.h"

#include <inttypes.h>
#include <string.h>

enum { LINES_OF_EACH_KIND = 10 }; // in a message

typedef struct {
    reel_misfit kind;
    const char *name;
    char *line;
} Misfit;

typedef struct {
    reel_weights_config config;
    Snapshot snapshot;
    Archive *archive;
    RenamedList names;
    bool *supplied; // for each value that is no twin: the file has it under one of its names
    VECTOR(Misfit) misfits;
    reel_weights_report report;
} Load;

static const char *const misfit_words[] = {[REEL_MISFIT_MISSING] = "missing",
                                           [REEL_MISFIT_UNEXPECTED] = "unexpected",
                                           [REEL_MISFIT_MISMATCHED] = "mismatched"};

static int64_t *count_of(Load *load, reel_misfit kind) {
    reel_weights_report *report = &load->report;
    return kind == REEL_MISFIT_MISSING      ? &report->missing
           : kind == REEL_MISFIT_UNEXPECTED ? &report->unexpected
                                            : &report->mismatched;
}

static reel_status note(Load *load, reel_misfit kind, const char *name, const char *detail) {
    TRY(VECTOR_RESERVE(load->misfits, 1));
    const Misfit misfit = {kind, name, memory_format("%s: %s%s", misfit_words[kind], name, detail)};
    if (!misfit.line) return REEL_ERROR_MEMORY;
    VECTOR_PUSH(load->misfits, misfit);
    ++*count_of(load, kind);
    return REEL_OK;
}

// ---- Matching names, by the listing alone

static bool is_skipped(const Load *load, const char *name) {
    const char *skip = load->config.skip;
    return skip && (strcmp(name, skip) == 0 || name_within(name, skip, '.'));
}

// PyTorch too loads files that lack BatchNorm's counter, or that have cast it with the weights.
static bool is_batch_counter(const char *name) {
    const char *dot = strrchr(name, '.');
    return strcmp(dot ? dot + 1 : name, "num_batches_tracked") == 0;
}

static Value *first_twin(Value *value) {
    return value->twin ? value->twin : value;
}

static bool *supplied(const Load *load, Value *value) {
    return &load->supplied[first_twin(value) - load->snapshot.values.items];
}

static bool fits(const Form *found, const Value *value) {
    const Form wanted = form_of_item(value->item);
    return !found->text_bytes && shape_equal(&found->shape, &wanted.shape) &&
           (found->dtype == wanted.dtype || is_batch_counter(value->item->name) ||
            (dtype_is_float(found->dtype) && dtype_is_float(wanted.dtype)));
}

static reel_status match_value(Load *load, Value *value, Renamed *named) {
    named->used = true;
    TRY(check_readable(named->item));
    if (fits(&named->item->form, value)) {
        *supplied(load, value) = true;
        return REEL_OK;
    }
    const Form wanted = form_of_item(value->item);
    char detail[2 * sizeof(FormText) + 32];
    snprintf(detail, sizeof detail, " is %s in the file, but %s here",
             FORM_TEXT(&named->item->form), FORM_TEXT(&wanted));
    return note(load, REEL_MISFIT_MISMATCHED, value->item->name, detail);
}

static reel_status match(Load *load) {
    Value *values = load->snapshot.values.items;
    const size_t count = load->snapshot.values.count;
    load->supplied = ALLOCATE(bool, count);
    if (!load->supplied) return REEL_ERROR_MEMORY;
    size_t skipped = 0;
    for (size_t i = 0; i < count; i++) {
        Renamed *named = renamed_find(&load->names, values[i].item->name);
        if (is_skipped(load, values[i].item->name))
            skipped++;
        else if (named)
            TRY(match_value(load, &values[i], named));
    }
    for (size_t i = 0; i < count; i++) {
        const char *name = values[i].item->name;
        if (!is_skipped(load, name) && !*supplied(load, &values[i]) &&
            !renamed_find(&load->names, name) && !is_batch_counter(name))
            TRY(note(load, REEL_MISFIT_MISSING, name, ""));
    }
    for (size_t i = 0; i < load->names.count; i++) {
        const Renamed *named = &load->names.items[i];
        if (is_skipped(load, named->name))
            skipped++;
        else if (!named->used)
            TRY(note(load, REEL_MISFIT_UNEXPECTED, named->name, ""));
    }
    if (!load->config.skip || skipped) return REEL_OK;
    return fail(REEL_ERROR_NOT_FOUND, "neither the module nor the file has \"%s\" to skip",
                load->config.skip);
}

// ---- The refusal

// The length of the prefix by which `longer` exceeds `shorter`, or 0.
static int prefix_length(const char *longer, const char *shorter) {
    const size_t whole = strlen(longer), end = strlen(shorter);
    const bool exceeds =
        whole > end && longer[whole - end - 1] == '.' && strcmp(longer + whole - end, shorter) == 0;
    return exceeds ? (int)(whole - end) : 0;
}

static reel_status add_advice(const Load *load, Message *message) {
    const Misfit *misfits = load->misfits.items;
    const char *missing = NULL;
    for (size_t i = 0; i < load->misfits.count && !missing; i++) {
        if (misfits[i].kind == REEL_MISFIT_MISSING) missing = misfits[i].name;
    }
    // The shortest prefix is the likeliest.
    const char *longer = NULL;
    int shortest = INT32_MAX;
    for (size_t i = 0; missing && i < load->misfits.count; i++) {
        if (misfits[i].kind != REEL_MISFIT_UNEXPECTED) continue;
        const int extra = prefix_length(misfits[i].name, missing);
        const int length = extra ? extra : prefix_length(missing, misfits[i].name);
        if (!length || length >= shortest) continue;
        shortest = length;
        longer = extra ? misfits[i].name : missing;
    }
    if (longer)
        return message_add(message, "\nThe names may fit with the config's `%s` set to \"%.*s\".",
                           longer == missing ? "add_prefix" : "strip_prefix", shortest, longer);
    if (load->config.partial) return REEL_OK;
    return message_add(message, "\nThe config's `skip` leaves out a new head, and its `partial` "
                                "loads whatever fits.");
}

static reel_status add_lines(Load *load, reel_misfit kind, Message *message) {
    int lines = 0;
    for (size_t i = 0; i < load->misfits.count && lines < LINES_OF_EACH_KIND; i++) {
        if (load->misfits.items[i].kind != kind) continue;
        TRY(message_add(message, "\n  %s", load->misfits.items[i].line));
        lines++;
    }
    const int64_t more = *count_of(load, kind) - lines;
    return more ? message_add(message, "\n  %s: %" PRId64 " more", misfit_words[kind], more)
                : REEL_OK;
}

static reel_status check_fit(Load *load) {
    bool any_fits = false;
    for (size_t i = 0; i < load->snapshot.values.count; i++) any_fits |= load->supplied[i];
    if (!load->misfits.count || (load->config.partial && any_fits)) return REEL_OK;
    Message message = {0};
    reel_status status = add_lines(load, REEL_MISFIT_MISMATCHED, &message);
    if (!status) status = add_lines(load, REEL_MISFIT_MISSING, &message);
    if (!status) status = add_lines(load, REEL_MISFIT_UNEXPECTED, &message);
    if (!status) status = add_advice(load, &message);
    if (!status)
        status = fail(REEL_ERROR_MISMATCH, "the file does not fit, and nothing was loaded:%s",
                      message.items);
    memory_free(message.items);
    return status;
}

// ---- Reading

static reel_status read_converted(Load *load, const Item *item, reel_dtype dtype, Array *array) {
    Array stored;
    TRY(archive_read_array(load->archive, item, &stored));
    const reel_status status = array_on_host(&stored, dtype, array);
    array_release(&stored);
    return status ? fail_at(item->name) : REEL_OK;
}

static reel_status stage(Load *load, Value *value, int64_t *loaded) {
    const char *name = value->item->name;
    const Array *target = &value->item->tensor->array;
    if (is_skipped(load, name)) return REEL_OK;
    const Renamed *named = renamed_find(&load->names, name);
    if (!*supplied(load, value) && !value->twin && !named && is_batch_counter(name) &&
        atomic_load(&target->storage->unset))
        return array_zeros(snapshot_context(&load->snapshot, REEL_CPU), &target->shape,
                           target->dtype, layout_row_major(), &value->staged);
    if (!named || !fits(&named->item->form, value)) return REEL_OK;
    ++*loaded;
    Array *first = &first_twin(value)->staged;
    if (!first->storage) return read_converted(load, named->item, target->dtype, first);
    TRY(read_converted(load, named->item, target->dtype, &value->staged));
    if (arrays_are_identical(first, &value->staged)) return REEL_OK;
    return fail(REEL_ERROR_MISMATCH, "%s is tied to %s here, but they differ in the file", name,
                first_twin(value)->item->name);
}

static reel_status load_module(Load *load, const char *path, reel_module module) {
    TRY(snapshot_open_module(&load->snapshot, module));
    TRY(weights_open(path, &load->config, &load->archive, &load->names));
    TRY(match(load));
    TRY(check_fit(load));
    int64_t loaded = 0;
    for (size_t i = 0; i < load->snapshot.values.count; i++)
        TRY(stage(load, &load->snapshot.values.items[i], &loaded));
    TRY(snapshot_restore(&load->snapshot));
    load->report.loaded = loaded;
    return REEL_OK;
}

static void report_misfits(void *user) {
    const Load *load = user;
    for (size_t i = 0; i < load->misfits.count; i++) {
        const Misfit *misfit = &load->misfits.items[i];
        load->config.on_misfit(misfit->kind, misfit->name, misfit->line, load->config.user);
    }
}

reel_status reel_weights_load(const char *path, reel_module module,
                              const reel_weights_config *config, reel_weights_report *report) {
    Load load = {.config = config ? *config : (reel_weights_config){0}};
    reel_status status = CHECK_RESERVED(&load.config);
    if (!status) status = load_module(&load, path, module);
    if (status) error_locate_file(__func__, path);
    if (report) *report = load.report;
    // The callback may make calls that fail, and the message must outlast them.
    if (load.config.on_misfit) call_release(report_misfits, &load);

    for (size_t i = 0; i < load.misfits.count; i++) memory_free(load.misfits.items[i].line);
    memory_free(load.misfits.items);
    memory_free(load.supplied);
    renamed_free(&load.names);
    object_release(load.archive);
    snapshot_close(&load.snapshot);
    return status;
}

// Scopes, and what follows from knowing which module is running: the places in messages and the
// streams of random numbers.
#include "autograd/record.h"

#include "autograd/trace.h"
#include "core/random.h"

#include <stdio.h>
#include <string.h>

enum { PLACE_BYTES = 400, LOWER_CASE = 'a' - 'A' }; // tolower() would follow the locale

static const Scope *module_at(const Scope *scope) {
    while (scope && !scope->type) scope = scope->outer;
    return scope;
}

// Writes "model.3 (Dense)" backwards from the end of `room`, and cuts a long path at its start.
static const char *format_place(const Scope *module, char room[PLACE_BYTES]) {
    char part[PLACE_BYTES / 4];
    char *start = &room[PLACE_BYTES - 1];
    *start = '\0';
    snprintf(part, sizeof part, " (%s)", module->type);
    for (;;) {
        const size_t length = strlen(part);
        if (length > (size_t)(start - room)) break;
        start -= length;
        memcpy(start, part, length); // NOLINT(bugprone-not-null-terminated-result)
        if (!module) break;
        const Scope *parent = module_at(module->outer);
        const char *fallback = parent ? "?" : "model";
        snprintf(part, sizeof part, "%s%s", parent ? "." : "",
                 module->name ? module->name : fallback);
        module = parent;
    }
    return start;
}

// Whether "reel_batch_norm" adds nothing to "BatchNorm".
static bool says_the_same(const char *operation, const char *type) {
    if (strncmp(operation, "reel_", strlen("reel_")) == 0) operation += strlen("reel_");
    for (; *operation; operation++) {
        if (*operation != '_' && *operation != (*type++ | LOWER_CASE)) return false;
    }
    return !*type;
}

static void locate(const Tape *tape, const char *operation) {
    const Node *node = tape ? tape->differentiating : NULL;
    if (node) {
        error_locate("%s%sbackward of %s", node->place ? node->place : "", node->place ? ": " : "",
                     node->operation->name);
        return;
    }
    const Scope *scope = tape ? tape->scope : NULL;
    for (; scope && !scope->type; scope = scope->outer) {
        if (scope->operation) operation = scope->operation;
    }
    char room[PLACE_BYTES];
    if (scope && operation && !says_the_same(operation, scope->type))
        error_locate("%s: %s", format_place(scope, room), operation);
    else if (scope || operation)
        error_locate("%s", scope ? format_place(scope, room) : operation);
}

reel_status tape_fail(Tape *tape, const char *operation) {
    locate(tape, operation);
    if (tape && tape->failure) error_renew(tape->failure);
    if (tape && !tape->failure) tape->failure = error_id();
    return last_failure();
}

reel_status tape_place(Tape *tape, const char **place) {
    const Scope *module = module_at(tape->scope);
    *place = tape->differentiating ? tape->differentiating->place : NULL;
    if (!module || tape->differentiating) return REEL_OK;
    uint64_t key = random_derive_text(0, module->type);
    for (const Scope *scope = module; scope; scope = module_at(scope->outer))
        key = random_derive_text(key, scope->name ? scope->name : "");
    const int64_t *known = map_find(&tape->place_numbers, key);
    if (known) {
        *place = tape->places.items[*known];
        return REEL_OK;
    }
    char room[PLACE_BYTES];
    TRY(VECTOR_RESERVE(tape->places, 1));
    char *text = memory_copy_text(format_place(module, room));
    if (!text) return REEL_ERROR_MEMORY;
    VECTOR_PUSH(tape->places, text);
    *place = text;
    return map_put(&tape->place_numbers, key, (int64_t)tape->places.count - 1);
}

void tape_forget_places(Tape *tape) {
    while (tape->places.count) memory_free(tape->places.items[--tape->places.count]);
    map_clear(&tape->place_numbers);
}

reel_status tape_count_draw(Tape *tape, uint64_t stream, int64_t *use) {
    const int64_t *known = map_find(&tape->draws, stream);
    *use = known ? *known : 0;
    TRY(map_put(&tape->draws, stream, *use + 1));
    tape->draws_digest += random_scramble(stream);
    // Only a step that draws counts, so that a spare reset cannot set two runs apart.
    tape->next_step = tape->step + 1;
    return REEL_OK;
}

reel_status tape_random_key(Tape *tape, const char *name, RandomKey *key) {
    TRY(trace_random_draw());
    if (tape->rerunning) return region_repeat_key(tape->region, key);
    uint64_t stream = random_derive_text(tape->settings.seed, name ? name : "");
    for (const Scope *scope = module_at(tape->scope); scope; scope = module_at(scope->outer)) {
        if (scope->name) stream = random_derive_text(stream, scope->name);
    }
    const Share *share = tape_share(tape);
    if (share && share->rank) stream = random_derive(stream, (uint64_t)share->rank);
    int64_t use;
    TRY(tape_count_draw(tape, stream, &use));
    TRY(tape_note_draw(tape, stream));
    *key = (RandomKey){random_derive(stream, (uint64_t)use), (uint64_t)tape->step};
    return tape->region ? region_note_key(tape->region, *key) : REEL_OK;
}

void tape_begin(Tape *tape, Scope *scope) {
    scope->outer = tape->scope;
    scope->first_result = tape->results.count;
    scope->first_update = tape->deferred.count;
    tape->scope = scope;
}

// Searching the results for each of more outputs would take quadratic time.
enum { SEARCHED_OUTPUTS = 64 };

// Moves an output, or a new handle to it, to place `kept` among the results, where it outlasts the
// scope.
static reel_status keep_output(Tape *tape, reel_tensor *output, size_t index, size_t kept) {
    Tensor *tensor = object_find(output->id, KIND_TENSOR);
    object_release(tensor);
    if (!tensor) {
        char role[40];
        snprintf(role, sizeof role, "output %zu", index);
        object_release(tensor_acquire(*output, role));
        return last_failure();
    }
    size_t at = index < SEARCHED_OUTPUTS ? tape->results.count : kept;
    while (at > kept && tape->results.items[at - 1] != output->id) at--;
    if (at == kept) {
        *output = run_identity(tape_handle(tape), NULL, *output);
        if (id_is_failed(output->id)) return error_raise(output->id);
        at = tape->results.count;
    }
    tape->results.items[at - 1] = tape->results.items[kept];
    tape->results.items[kept] = output->id;
    return REEL_OK;
}

reel_status tape_end(Tape *tape, Scope *scope, reel_status status, reel_tensor *outputs,
                     size_t count) {
    for (size_t i = 0; i < count && !status; i++)
        status = keep_output(tape, &outputs[i], i, scope->first_result + i);
    if (status)
        tape_finish_deferred(tape, scope->first_update, false);
    else if (!scope->outer)
        status = tape_finish_deferred(tape, 0, true);
    if (status) {
        status = tape_fail(tape, NULL);
        fill_with_failed(outputs, count);
    }
    tape->scope = scope->outer;
    tape_drop_results(tape, scope->first_result + (status ? 0 : count));
    return status;
}

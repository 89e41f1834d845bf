#include "train/metrics.h"

#include "autograd/tape.h"
#include "core/random.h"
#include "tensor/types.h"
#include "train/objective.h"

#include <inttypes.h>
#include <math.h>
#include <reel/reel.h>
#include <string.h>

// Scores come to the host about this many at a time.
enum { SCORES_AT_ONCE = 1 << 20 };

static void destroy(Object *object) {
    Metrics *metrics = (Metrics *)object;
    for (int64_t i = 0; metrics->names && i < metrics->classes; i++)
        memory_free(metrics->names[i].text);
    memory_free(metrics->names);
    memory_free(metrics->counts);
    map_free(&metrics->cells);
}

static reel_status take_names(Metrics *metrics, const reel_metrics_config *config) {
    if (!reel_is_none(config->names_from)) {
        if (config->names) return fail(REEL_ERROR_ARGUMENT, "give names or names_from, not both");
        const char *first = reel_dataset_class_name(config->names_from, 0);
        if (!first) return last_failure();
        if (!*first) return REEL_OK;
    } else if (!config->names) {
        return REEL_OK;
    }
    metrics->names = ALLOCATE(Name, (size_t)metrics->classes);
    if (!metrics->names) return REEL_ERROR_MEMORY;
    for (int64_t i = 0; i < metrics->classes; i++) {
        const char *name =
            config->names ? config->names[i] : reel_dataset_class_name(config->names_from, i);
        if (!name && !config->names) return last_failure();
        TRY(name_new(name, &metrics->names[i]));
    }
    return REEL_OK;
}

static reel_status set_up(Metrics *metrics, int64_t classes, const reel_metrics_config *config) {
    TRY(CHECK_RESERVED(config));
    if (classes < 1 || classes > INT32_MAX)
        return fail(REEL_ERROR_ARGUMENT, "there are %" PRId64 " classes, not from 1 to 2^31 - 1",
                    classes);
    if (config->ignore_index && !config->ignore)
        return fail(REEL_ERROR_ARGUMENT, "ignore_index needs `ignore`");
    metrics->classes = classes;
    metrics->ignored = config->ignore ? config->ignore_index : -1;
    metrics->counts = ALLOCATE(ClassCounts, (size_t)classes);
    return metrics->counts ? take_names(metrics, config) : REEL_ERROR_MEMORY;
}

reel_metrics reel_metrics_new(int64_t classes, const reel_metrics_config *config) {
    static const ObjectType type = {.kind = KIND_METRICS, .destroy = destroy};
    Metrics *metrics = object_new(&type, sizeof *metrics);
    if (metrics && !set_up(metrics, classes, config ? config : &(reel_metrics_config){0}))
        return (reel_metrics){object_publish(metrics)};
    object_release(metrics);
    error_locate("%s", __func__);
    return FAILED(reel_metrics);
}

reel_status reel_metrics_free(reel_metrics metrics) {
    return object_free(metrics.id, KIND_METRICS, __func__);
}

Metrics *metrics_lock(reel_metrics handle, const char *function) {
    Metrics *metrics = object_lock(handle.id, KIND_METRICS, "the set of metrics");
    if (!metrics) error_locate("%s", function);
    return metrics;
}

reel_status reel_metrics_reset(reel_metrics handle) {
    Metrics *metrics = metrics_lock(handle, __func__);
    if (!metrics) return last_failure();
    metrics->total = 0;
    memset(metrics->counts, 0, (size_t)metrics->classes * sizeof *metrics->counts);
    map_clear(&metrics->cells);
    object_unlock(metrics);
    return REEL_OK;
}

// ---- Counting

// One label, and what the scores made of it.
typedef struct {
    int64_t label, guess, rank;
} Verdict;

static uint64_t cell_key(int64_t label, int64_t guess) {
    return (uint64_t)label << 32 | (uint64_t)guess;
}

// The order of reel_argmax(): a NaN beats any number, and of equals the first wins.
static bool beats(const double *scores, int64_t step, int64_t one, int64_t other) {
    const double a = scores[one * step], b = scores[other * step];
    if (isnan(a) || isnan(b)) return isnan(a) && (!isnan(b) || one < other);
    return a > b || (a == b && one < other);
}

static Verdict judge(const double *scores, int64_t classes, int64_t step, int64_t label) {
    Verdict verdict = {label};
    for (int64_t i = 0; i < classes; i++) {
        if (beats(scores, step, i, verdict.guess)) verdict.guess = i;
        verdict.rank += beats(scores, step, i, label);
    }
    return verdict;
}

static reel_status read_rows(reel_tape tape, reel_tensor tensor, int64_t first, int64_t count,
                             reel_dtype dtype, void *data) {
    const reel_tensor rows = reel_slice(tape, tensor, 0, first, first + count, 1);
    const reel_tensor wide = reel_cast(tape, rows, dtype);
    TRY(reel_check(wide));
    TRY(reel_read(wide, data, (size_t)reel_tensor_count(wide) * reel_dtype_size(dtype)));
    reel_release(tape, wide);
    return reel_release(tape, rows);
}

typedef struct {
    reel_tape tape;
    reel_tensor scores, labels;
    int64_t rows, places; // a row has a label for each place
    double *score_room;
    int64_t *label_room;
    VECTOR(Verdict) verdicts;
} Batch;

static reel_status judge_rows(const Metrics *metrics, Batch *batch, int64_t first, int64_t count) {
    TRY(read_rows(batch->tape, batch->scores, first, count, REEL_FLOAT64, batch->score_room));
    TRY(read_rows(batch->tape, batch->labels, first, count, REEL_INT64, batch->label_room));
    const int64_t classes = metrics->classes, places = batch->places;
    for (int64_t i = 0; i < count * places; i++) {
        const int64_t label = batch->label_room[i];
        if (label < 0 || label == metrics->ignored) continue;
        if (label >= classes)
            return fail(REEL_ERROR_ARGUMENT,
                        "a label is %" PRId64 ", but there are %" PRId64 " classes", label,
                        classes);
        const double *scores = batch->score_room + i / places * classes * places + i % places;
        VECTOR_PUSH(batch->verdicts, judge(scores, classes, places, label));
    }
    return REEL_OK;
}

static reel_status judge_batch(const Metrics *metrics, Batch *batch) {
    const int64_t labels = reel_tensor_count(batch->labels);
    if (labels <= 0) return labels ? last_failure() : REEL_OK;
    const int64_t places = batch->places = labels / batch->rows;
    const int64_t most = min64(divide_up(SCORES_AT_ONCE, places * metrics->classes), batch->rows);
    TRY(VECTOR_RESERVE(batch->verdicts, (size_t)labels));
    batch->score_room = ALLOCATE(double, (size_t)(most * places * metrics->classes));
    batch->label_room = ALLOCATE(int64_t, (size_t)(most * places));
    if (!batch->score_room || !batch->label_room) return REEL_ERROR_MEMORY;
    for (int64_t first = 0; first < batch->rows; first += most)
        TRY(judge_rows(metrics, batch, first, min64(most, batch->rows - first)));
    return REEL_OK;
}

// The cells are made first, so that the counting cannot fail half way.
static reel_status count(Metrics *metrics, const Verdict *verdicts, size_t length) {
    for (size_t i = 0; i < length; i++) {
        const uint64_t key = cell_key(verdicts[i].label, verdicts[i].guess);
        if (!map_find(&metrics->cells, key)) TRY(map_put(&metrics->cells, key, 0));
    }
    for (size_t i = 0; i < length; i++) {
        ++*map_find(&metrics->cells, cell_key(verdicts[i].label, verdicts[i].guess));
        metrics->counts[verdicts[i].label].labelled++;
        metrics->counts[verdicts[i].guess].guessed++;
        metrics->counts[verdicts[i].rank].ranked++;
    }
    metrics->total += (int64_t)length;
    return REEL_OK;
}

// Every rank counts the verdicts of all, so their metrics stay the same.
static reel_status count_with_group(Metrics *metrics, Batch *batch, ProcessGroup *group,
                                    uint64_t which) {
    const size_t own = batch->verdicts.count, ranks = (size_t)group->ranks;
    TRY(group_meet(group, MEET_FOR_METRICS, random_derive(which, (uint64_t)metrics->classes),
                   (int64_t)own));
    size_t most = 1;
    for (size_t rank = 0; rank < ranks; rank++)
        most = (size_t)max64((int64_t)most, group->greetings[rank].value);
    TRY(VECTOR_RESERVE(batch->verdicts, most - own));
    memset(batch->verdicts.items + own, 0, (most - own) * sizeof(Verdict));
    Verdict *all = ALLOCATE(Verdict, ranks * most);
    reel_status status =
        all ? group->collectives->gather(group, batch->verdicts.items, all, most * sizeof *all)
            : REEL_ERROR_MEMORY;
    for (size_t rank = 0; rank < ranks && !status; rank++)
        status = count(metrics, all + rank * most, (size_t)group->greetings[rank].value);
    memory_free(all);
    return status;
}

static reel_status count_batch(Metrics *metrics, Batch *batch) {
    Tape *tape = tape_enter(batch->tape);
    if (!tape) return last_failure();
    const Share *found = tape_share(tape), share = found ? *found : (Share){0};
    tape_leave(tape);
    if (!share.group) return count(metrics, batch->verdicts.items, batch->verdicts.count);
    ProcessGroup *group = group_enter(share.group);
    return group ? group_leave(group, count_with_group(metrics, batch, group, share.batch))
                 : last_failure();
}

static reel_status open_batch(const Metrics *metrics, reel_tensor scores, reel_tensor targets,
                              Batch *batch) {
    TRY(reel_check(scores));
    TRY(reel_check(targets));
    const reel_shape shape = reel_tensor_shape(scores), given = reel_tensor_shape(targets);
    const bool soft = dtype_is_float(reel_tensor_dtype(targets)) && shape_equal(&shape, &given);
    if (shape.rank < 2 || shape.size[1] != metrics->classes ||
        !(soft || are_labels_of(scores, targets)))
        return fail(REEL_ERROR_SHAPE,
                    "the scores are %s and the targets %s %s, but it takes scores [batch, %" PRId64
                    ", ...] with integer labels [batch, ...] or as many probabilities",
                    SHAPE_TEXT(&shape), reel_dtype_name(reel_tensor_dtype(targets)),
                    SHAPE_TEXT(&given), metrics->classes);
    batch->rows = shape.size[0];
    batch->scores = reel_detach(batch->tape, scores);
    batch->labels = soft ? reel_argmax(batch->tape, targets, 1, false) : targets;
    return reel_check(batch->scores);
}

reel_status reel_metrics_add(reel_metrics handle, reel_tape tape, reel_tensor scores,
                             reel_tensor targets) {
    Metrics *metrics = metrics_lock(handle, __func__);
    if (!metrics) return last_failure();
    Batch batch = {tape};
    reel_status status = open_batch(metrics, scores, targets, &batch);
    if (!status) status = judge_batch(metrics, &batch);
    if (!status) status = count_batch(metrics, &batch);
    memory_free(batch.score_room);
    memory_free(batch.label_room);
    memory_free(batch.verdicts.items);
    object_unlock(metrics);
    return status ? error_locate("%s", __func__) : REEL_OK;
}

// ---- Results

int64_t metrics_cell(const Metrics *metrics, int64_t label, int64_t guess) {
    const int64_t *cell = map_find(&metrics->cells, cell_key(label, guess));
    return cell ? *cell : 0;
}

double metrics_top_k(const Metrics *metrics, int64_t k) {
    int64_t hits = 0;
    for (int64_t i = 0; i < min64(k, metrics->classes); i++) hits += metrics->counts[i].ranked;
    return metrics->total ? (double)hits / (double)metrics->total : NAN;
}

static double top_k(reel_metrics handle, int64_t k, const char *function) {
    Metrics *metrics = metrics_lock(handle, function);
    const double share = metrics && k >= 1 ? metrics_top_k(metrics, k) : NAN;
    if (metrics && k < 1) {
        reel_fail(REEL_ERROR_ARGUMENT, "k is %" PRId64 ", but must be at least 1", k);
        error_locate("%s", function);
    }
    object_unlock(metrics);
    return share;
}

double reel_metrics_accuracy(reel_metrics metrics) {
    return top_k(metrics, 1, __func__);
}

double reel_metrics_top_k(reel_metrics metrics, int64_t k) {
    return top_k(metrics, k, __func__);
}

int64_t reel_metrics_confusion(reel_metrics handle, int64_t label, int64_t guess) {
    Metrics *metrics = metrics_lock(handle, __func__);
    if (!metrics) return -1;
    int64_t cell = -1;
    if (min64(label, guess) >= 0 && max64(label, guess) < metrics->classes) {
        cell = metrics_cell(metrics, label, guess);
    } else {
        reel_fail(REEL_ERROR_ARGUMENT,
                  "%" PRId64 " and %" PRId64 " are not both among the %" PRId64 " classes", label,
                  guess, metrics->classes);
        error_locate("%s", __func__);
    }
    object_unlock(metrics);
    return cell;
}

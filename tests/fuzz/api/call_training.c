// The fit loop, metrics, logs, progress, and groups of one process.
#include "call_tape.h"
#include "tensors.h"

// ---- Metrics

static uint64_t make_metrics(void) {
    Known *record = remember(KIND_METRICS, reel_metrics_new(USUAL_SIZE, NULL).id);
    record->size = USUAL_SIZE;
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    const reel_tensor scores =
        reel_full(tape, REEL_SHAPE(1, USUAL_SIZE), 1, REEL_FLOAT32, REEL_CPU);
    reel_metrics_add((reel_metrics){record->id}, tape, scores, scores);
    reel_tape_free(tape);
    return record->id;
}

static reel_metrics some_metrics(void) {
    return (reel_metrics){a_handle(KIND_METRICS, make_metrics)};
}

FUZZ(reel_metrics_new) {
    const int64_t classes = a_size(USUAL_SIZE);
    reel_metrics_config config = {.ignore = a_flag(), .ignore_index = an_amount()};
    if (rarely()) config.names_from = a_dataset();
    if (a_flag() && classes >= 0 && classes < 100) config.names = some_texts((size_t)classes);
    KEEP(reel_metrics_new(classes, CONFIG(config)))->size = classes;
}

FUZZ(reel_metrics_add) {
    const reel_metrics metrics = some_metrics();
    const int64_t classes = known(metrics.id)->size;
    const reel_shape shape = with_size(a_shape(2 + one_of(3)), 1, classes);
    KEEP(reel_metrics_add(metrics, a_tape(), tensor_of(shape, a_float_dtype()),
                          rarely() ? tensor_of(shape, a_float_dtype())
                                   : indices_of(without_axis(shape, 1), classes)));
}

CALL(reel_metrics_free, TO_FREE(some_metrics()))
CALL(reel_metrics_reset, some_metrics())
CALL(reel_metrics_accuracy, some_metrics())
CALL(reel_metrics_top_k, some_metrics(), a_size(2))
CALL(reel_metrics_confusion, some_metrics(), an_index(USUAL_SIZE), an_index(USUAL_SIZE))
CALL(reel_metrics_print, some_metrics(), a_stream())
CALL(reel_metrics_write_csv, some_metrics(), a_path("a.csv"))
CALL(reel_metrics_write_svg, some_metrics(), a_path("a.svg"))

// ---- Logs and progress

static uint64_t make_logger(void) {
    Known *record =
        remember(KIND_LOG, reel_logger_new(NULL, (const char *[]){"step", "loss"}, 2, NULL).id);
    record->size = 2;
    return record->id;
}

static reel_logger a_logger(void) {
    return (reel_logger){a_handle(KIND_LOG, make_logger)};
}

FUZZ(reel_logger_new) {
    const size_t count = (size_t)(2 + one_of(5)) % 5;
    reel_logger_config config = {a_factor(0), a_flag()};
    KEEP(reel_logger_new(a_path("log.csv"), OR_NULL(some_texts(count)), counted(count),
                         CONFIG(config)))
        ->size = (int64_t)count;
}

FUZZ(reel_logger_add) {
    const reel_logger logger = a_logger();
    const size_t count = (size_t)just(known(logger.id)->size) % 8;
    double *values = scratch(count * sizeof *values);
    for (int rows = 1 + one_of(3); rows; rows--) {
        for (size_t i = 0; i < count; i++) values[i] = a_factor(1);
        KEEP(reel_logger_add(logger, OR_NULL(values), counted(count)));
    }
}

FUZZ(reel_logger_write_svg) {
    const size_t count = (size_t)one_of(3);
    KEEP(reel_logger_write_svg(a_logger(), a_path("a.svg"), OR_NULL(some_texts(count + 1) + 1),
                               counted(count)));
}

CALL(reel_logger_free, TO_FREE(a_logger()))

static uint64_t make_progress(void) {
    return remember(KIND_PROGRESS, reel_progress_new(a_stream(), 2, 3, NULL).id)->id;
}

static reel_progress some_progress(void) {
    return (reel_progress){a_handle(KIND_PROGRESS, make_progress)};
}

FUZZ(reel_progress_new) {
    reel_progress_config config = {an_amount(), an_amount()};
    KEEP(reel_progress_new(a_stream(), a_size(2), a_size(3), CONFIG(config)));
}

CALL(reel_progress_free, TO_FREE(some_progress()))

FUZZ(reel_progress_step) {
    const reel_progress progress = some_progress();
    const reel_tensor loss = a_flag() ? REEL_NONE : tensor_of(REEL_SCALAR, a_float_dtype());
    pardon_call(); // the loss is read only when it is shown
    for (int steps = 1 + one_of(12); steps; steps--) KEEP(reel_progress_step(progress, loss));
}

// ---- The fit loop

static reel_tensor loss_function(reel_tape tape, reel_tensor output, reel_tensor target,
                                 void *user) {
    (void)target, (void)user;
    return an_answer(reel_mean(tape, output, REEL_ALL_AXES, false));
}

// A run may be asked to go on for ever, so this stops it.
static reel_status on_event(reel_fit_report *report, void *events) {
    report->stop = ++*(int *)events > 6 || rarely();
    report->save = rarely();
    return a_verdict();
}

// One whose epoch is short, since a data set may be vast.
static reel_loader a_short_loader(void) {
    const reel_loader loader = a_loader();
    return reel_loader_batches(loader) > 16 ? (reel_loader){0} : loader;
}

FUZZ(reel_evaluate) {
    reel_evaluate_config config = {a_flag() ? loss_function : NULL, .tape = a_tape_config()};
    if (a_flag()) config.metrics = some_metrics();
    KEEP(reel_evaluate(a_module(), a_short_loader(), CONFIG(config), OR_NULL(&(reel_score){0})));
}

FUZZ(reel_fit) {
    const reel_optimizer optimizer = an_optimizer();
    const reel_module model = is_wild() ? a_module() : known(optimizer.id)->model;
    reel_fit_config config = {
        .epochs = an_amount(),
        .max_steps = an_amount(),
        .loss = a_flag() ? loss_function : NULL,
        .callback = on_event,
        .user = &(int){0},
        .tape = a_tape_config(),
        .accumulate = an_amount(),
        .clip_norm = a_real(0),
        .patience = an_amount(),
        .min_gain = a_real(0),
        .monitor = (reel_monitor)an_enum(2),
    };
    if (rarely()) config.schedule = a_schedule(), config.schedule_by_epoch = a_flag();
    if (rarely()) config.plateau = a_schedule();
    if (rarely()) config.validation = a_short_loader();
    if (rarely()) {
        config.checkpoint = a_path("a.h5"), config.resume = a_flag(),
        config.save_every = an_amount();
        if (rarely()) config.entries = some_entries(&config.entry_count);
    }
    if (rarely()) config.best = a_path("b.h5");
    if (rarely()) config.log = a_path("log.csv");
    if (rarely()) config.curves = a_path("a.svg");
    if (a_flag()) config.progress = a_stream();
    KEEP(reel_fit(model, optimizer, a_short_loader(), CONFIG(config),
                  OR_NULL(&(reel_fit_report){0})));
}

// ---- Groups

static uint64_t make_group(void) {
    return remember(KIND_GROUP, reel_group_new(NULL).id)->id;
}

static reel_group a_group(void) {
    return (reel_group){a_handle(KIND_GROUP, make_group)};
}

FUZZ(reel_group_new) {
    reel_group_config config = {NULL, an_amount(), a_flag(), a_flag()};
    KEEP(reel_group_new(CONFIG(config)));
}

FUZZ(reel_group_abort) {
    reel_group_abort(TO_FREE(a_group()), a_text("stop"));
    note_outcome(true);
}

CALL(reel_group_free, TO_FREE(a_group()))
CALL(reel_group_rank, a_group())
CALL(reel_group_size, a_group())
CALL(reel_group_bytes, a_group())
CALL(reel_group_device, a_group(), OR_NULL(&(reel_device){a_device()}))
CALL(reel_group_wait, a_group())
CALL(reel_distribute, a_group(), a_module(), a_loader())
CALL(reel_distribute_model, a_group(), a_module())
CALL(reel_distribute_loader, a_group(), a_loader())
CALL(reel_distribute_tape, a_group(), a_tape(), a_size(2), a_size(2))

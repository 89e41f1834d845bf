// Trains a small GPT to predict the next character of a text, and prints what it writes.
#include "common/checkpoint.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <reel/gpt.h>
#include <reel/reel.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum { CODE_POINTS = 0x110000, BYTE_ORDER_MARK = 0xFEFF, REPORTS = 5, HELD_OUT_BATCHES = 20 };

typedef struct {
    const char *path;
    int64_t steps, batch, context, sample, seed, threads;
    reel_gpt_config model;
    reel_device device;
    bool bf16;
    Saving saving;
} Options;

typedef struct {
    int64_t *tokens, length;
    wint_t *characters; // by token
    int64_t vocabulary;
} Text;

static Options parse_options(int argc, char **argv) {
    Options o = {.steps = 1000, .batch = 32, .context = 64, .sample = 300};
    const Flag flags[] = {
        {"steps", "N", "default 1000", .integer = &o.steps, .min = 1, .max = INT32_MAX},
        {"batch", "N", "windows in a step (default 32)", .integer = &o.batch, .min = 1,
         .max = INT32_MAX},
        {"context", "N", "characters in a window (default 64)", .integer = &o.context, .min = 1,
         .max = INT32_MAX},
        {"layers", "N", "default 4", .integer = &o.model.layers, .min = 1, .max = INT32_MAX},
        {"width", "N", "default 128", .integer = &o.model.width, .min = 1, .max = INT32_MAX},
        {"heads", "N", "default 4", .integer = &o.model.heads, .min = 1, .max = INT32_MAX},
        {"dropout", "RATE", "default 0; try 0.2 on a short text", .real = &o.model.dropout,
         .max = 1},
        {"sample", "N", "characters in each sample (default 300)", .integer = &o.sample,
         .max = INT32_MAX},
        {"seed", "N", "for the weights, the order and the samples (default 0)", .integer = &o.seed,
         .max = INT64_MAX},
        {"threads", "N", "default: one per core", .integer = &o.threads, .min = 1,
         .max = INT32_MAX},
        {"device", "DEVICE", "cpu (the default), cuda or cuda:N", .device = &o.device},
        {"bf16", NULL, "mixed precision: products in bfloat16", .on = &o.bf16},
        SAVING_FLAGS(o.saving),
    };
    const char *about = "Trains a character-level GPT on a UTF-8 text file, and prints samples.";
    o.path = parse_command(argc, argv, &(Command){about, "FILE", flags, REEL_COUNT(flags)});
    check_saving(&o.saving);
    return o;
}

static void *resize(void *block, int64_t count, size_t item_bytes) {
    block = reallocarray(block, (size_t)count, item_bytes);
    if (!block) die("out of memory");
    return block;
}

// Each distinct character becomes a token. What editors add unseen is left out.
static Text read_text(const char *path) {
    static int32_t numbers[CODE_POINTS]; // one more than the token, once there is one
    FILE *file = fopen(path, "r");
    if (!file) die("cannot open %s: %s", path, strerror(errno));
    Text text = {.characters = resize(NULL, CODE_POINTS, sizeof(wint_t))};
    int64_t capacity = 0;
    wint_t c, previous = 0;
    for (errno = 0; (c = fgetwc(file)) != WEOF && c && c < CODE_POINTS;) {
        const bool skipped = c == BYTE_ORDER_MARK || (previous == L'\r' && c == L'\n');
        previous = c;
        if (skipped) continue;
        if (c == L'\r') c = L'\n';
        if (!numbers[c]) {
            text.characters[text.vocabulary++] = c;
            numbers[c] = (int32_t)text.vocabulary;
        }
        if (text.length == capacity) {
            capacity = 2 * capacity + 4096;
            text.tokens = resize(text.tokens, capacity, sizeof *text.tokens);
        }
        text.tokens[text.length++] = numbers[c] - 1;
    }
    if (c != WEOF || errno == EILSEQ)
        die("%s is not UTF-8 text after %" PRId64 " characters: save it as UTF-8", path,
            text.length);
    if (ferror(file)) die("cannot read %s: %s", path, strerror(errno));
    fclose(file);
    return text;
}

// Every window of some tokens, with the same window one token later as its target.
static reel_loader windows_of(const int64_t *tokens, int64_t count, const Options *o) {
    reel_tensor tensor = reel_tensor_from(tokens, (size_t)count * sizeof *tokens, REEL_SHAPE(count),
                                          REEL_INT64, REEL_CPU);
    reel_dataset series = reel_dataset_new(tensor, REEL_NONE, NULL);
    reel_dataset windows =
        reel_dataset_windows(series, o->context, 1, &(reel_windows_config){.shift = 1});
    const reel_loader_config order = {
        .seed = (uint64_t)o->seed, .device = o->device, .shuffle = true};
    reel_loader loader = reel_loader_new(windows, o->batch, &order);
    must(reel_check(loader));
    reel_dataset_free(windows);
    reel_dataset_free(series);
    reel_tensor_free(tensor);
    return loader;
}

// Of the loader's next batch, going on into the next epoch if need be.
static reel_tensor next_loss(reel_tape tape, reel_module model, reel_loader loader) {
    reel_batch batch;
    while (!reel_loader_next(loader, tape, &batch)) continue;
    reel_tensor logits = reel_forward(tape, model, batch.input);
    logits = reel_reshape(tape, logits, REEL_SHAPE(-1, reel_tensor_size(logits, -1)));
    return reel_cross_entropy(tape, logits, reel_flatten(tape, batch.target, 0), NULL);
}

static double number_in(reel_tensor tensor) {
    double value;
    must(reel_item(tensor, &value));
    return value;
}

static double held_out_loss(reel_tape tape, reel_module model, reel_loader loader) {
    must(reel_loader_seek(loader, 0));
    double total = 0;
    for (int i = 0; i < HELD_OUT_BATCHES; i++) {
        total += number_in(next_loss(tape, model, loader));
        must(reel_tape_reset(tape));
    }
    return total / HELD_OUT_BATCHES;
}

// Goes on from the text's first character. The largest logit after adding Gumbel noise is a draw
// from the softmax, at a temperature that is the noise's scale.
static void print_sample(reel_tape tape, reel_module model, const Text *text, const Options *o) {
    const double temperature = 0.8;
    int64_t *tokens = resize(NULL, o->sample + 1, sizeof *tokens);
    tokens[0] = text->tokens[0];
    for (int64_t end = 1; end <= o->sample; end++) {
        printf("%lc", text->characters[tokens[end - 1]]);
        const int64_t count = end < o->context ? end : o->context;
        reel_tensor x = reel_constant(tape, tokens + end - count, (size_t)count * sizeof *tokens,
                                      REEL_SHAPE(1, count), REEL_INT64, o->device);
        reel_tensor logits = reel_select(tape, reel_forward(tape, model, x), 1, -1);
        reel_tensor noise = reel_random_uniform(tape, "sample", REEL_SHAPE(text->vocabulary),
                                                REEL_FLOAT32, o->device);
        noise = reel_log(tape, reel_neg(tape, reel_log(tape, noise)));
        logits = reel_sub(tape, logits, reel_mul_scalar(tape, noise, temperature));
        tokens[end] = (int64_t)number_in(reel_argmax(tape, logits, -1, false));
        must(reel_tape_reset(tape));
    }
    printf("\n\n");
    fflush(stdout);
    free(tokens);
}

int main(int argc, char **argv) {
    const Options o = parse_options(argc, argv);
    if (!setlocale(LC_CTYPE, "C.UTF-8")) die("this system lacks the locale C.UTF-8");
    const Text text = read_text(o.path);
    const int64_t window = o.context + 1;
    if (text.length == 0) die("%s is empty", o.path);
    if (text.length < 2 * window)
        die("%s has %" PRId64 " characters, but a context of %" PRId64 " needs %" PRId64
            ": give a longer text or a smaller --context",
            o.path, text.length, o.context, 2 * window);
    const int64_t held = text.length / 10 > window ? text.length / 10 : window;
    reel_loader training = windows_of(text.tokens, text.length - held, &o);
    reel_loader held_out = windows_of(text.tokens + text.length - held, held, &o);

    reel_module model = reel_gpt_new(text.vocabulary, o.context, &o.model);
    must(reel_module_init(model, (uint64_t)o.seed));
    must(reel_module_to(model, o.device));
    printf("%" PRId64 " characters, %" PRId64 " distinct; %" PRId64 " parameters\n\n", text.length,
           text.vocabulary, reel_module_parameter_count(model));
    reel_optimizer adamw = reel_adamw_new(model, 3e-3, NULL);
    reel_schedule schedule = reel_cosine_schedule_new(
        adamw, o.steps, &(reel_schedule_config){.warmup = o.steps / 10, .floor = 3e-4});
    must(reel_schedule_allow_changes(schedule)); // so that a run can resume with more --steps
    const reel_tape_config config = {.seed = (uint64_t)o.seed,
                                     .threads = (int32_t)o.threads,
                                     .precision =
                                         o.bf16 ? REEL_MIXED_BFLOAT16 : REEL_FULL_PRECISION};
    reel_tape tape = reel_tape_new(REEL_TRAIN, &config), eval = reel_tape_new(REEL_EVAL, &config);

    int64_t step = 0;
    const reel_entry state[] = {reel_module_entry("model", model),
                                reel_optimizer_entry("optimizer", adamw),
                                reel_schedule_entry("schedule", schedule),
                                reel_loader_entry("loader", training),
                                reel_tape_entry("random", tape),
                                reel_tape_entry("sampling", eval),
                                reel_int_entry("step", &step)};
    const Checkpoint checkpoint = {o.saving, state, REEL_COUNT(state)};
    open_checkpoint(&checkpoint);
    while (step < o.steps) {
        reel_tensor loss = next_loss(tape, model, training);
        must(reel_backward(tape, loss));
        reel_clip_gradient_norm(tape, model, 1);
        must(reel_optimizer_step(adamw, tape));
        must(reel_schedule_step(schedule));
        if (++step * REPORTS % o.steps < REPORTS) {
            printf("step %" PRId64 ": loss %.3f, held-out loss %.3f\n", step, number_in(loss),
                   held_out_loss(eval, model, held_out));
            print_sample(eval, model, &text, &o);
        }
        must(reel_tape_reset(tape));
        checkpoint_step(&checkpoint, step);
    }
    close_checkpoint(&checkpoint, step);

    reel_tape_free(eval);
    reel_tape_free(tape);
    reel_schedule_free(schedule);
    reel_optimizer_free(adamw);
    reel_module_free(model);
    reel_loader_free(held_out);
    reel_loader_free(training);
    free(text.characters);
    free(text.tokens);
    return 0;
}

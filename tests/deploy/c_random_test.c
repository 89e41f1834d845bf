// Exports random graphs, and runs them under AddressSanitizer with arenas of exactly the stated
// size. REEL_TEST_GRAPHS sets how many. They go into one program, so the kernels are compiled once.
#include "core/checked.h"
#include "deploy/c_graphs.h"
#include "support/files.h"

#include <math.h>
#include <reel/export.h>
#include <stdlib.h>

enum { USUAL_GRAPHS = 40, SAMPLES = 3 };

// The arena starts as NaNs, so that a read of what no step wrote shows in the output.
static const char harness[] =
    "#include \"reel_files.h\"\n"
    "#include <stdlib.h>\n"
    "typedef struct {\n"
    "    void (*run)(const float *, float *, void *);\n"
    "    size_t in, out, arena;\n"
    "    char *words[3];\n"
    "} Case;\n"
    "#define CASE(m, M) {m##_run, 4 * M##_INPUT_COUNT, 4 * M##_OUTPUT_COUNT, M##_ARENA_BYTES, \\\n"
    "                    {\"run\", #m \".in\", #m \".out\"}},\n"
    "extern Case cases[];\n"
    "int main(void) {\n"
    "    for (Case *c = cases; c->run; c++) {\n"
    "        const FileModel model = {c->run, malloc(c->in), malloc(c->out), c->in, c->out,\n"
    "                                 memset(malloc(c->arena), 255, c->arena)};\n"
    "        if (map_files(&model, 3, c->words)) return 1;\n"
    "        free(model.input), free(model.output), free(model.arena);\n"
    "    }\n"
    "}\n";

// With its checks as calls, the last compiles in half the time.
static const char *const builds[] = {
    "-O0 -fsanitize=address,undefined -DREEL_PLAIN_C", "-O0 -fsanitize=address,undefined",
    "-O3 -fsanitize=address -march=native --param asan-instrumentation-with-call-threshold=0"};

typedef struct {
    reel_tensor wanted;
    reel_export_report report;
} Exported;

static bool is_int8(int number) {
    return number % 2;
}

static Exported export_graph(reel_tape tape, int number) {
    GraphRecipe recipe = {(uint64_t)number, is_int8(number)};
    const reel_module module = random_graph(&recipe);
    Draws draws = {recipe.seed, 1000000};
    reel_tensor inputs[SAMPLES], outputs[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        inputs[i] = drawn_tensor(tape, &draws, REEL_FLOAT32, random_graph_input(&recipe));
        outputs[i] = reel_forward(tape, module, inputs[i]);
    }
    const reel_tensor samples = reel_concat(tape, inputs, SAMPLES, 0);
    Exported made = {reel_concat(tape, outputs, SAMPLES, 0)};
    ASSERT_OK(reel_check(made.wanted));

    char name[32];
    snprintf(name, sizeof name, "m%d", number);
    const reel_export_config config = {name, recipe.smooth ? &samples : NULL,
                                       .int8 = recipe.smooth};
    ASSERT_OK(reel_export_c(".", module, inputs, 1, &config, &made.report));
    ck_assert_int_ge(made.report.arena_bytes, made.report.live_bytes);
    ck_assert_msg(made.report.arena_bytes * 10 <= made.report.live_bytes * 11, "%s wastes memory",
                  name);
    snprintf(name, sizeof name, "m%d.in", number);
    write_floats(name, samples);
    reel_module_free(module);
    return made;
}

static void write_program(int count) {
    FILE *source = fopen("all.c", "w");
    ck_assert_ptr_nonnull(source);
    fputs(harness, source);
    for (int i = 0; i < count; i++)
        fprintf(source, "#include \"m%d.c\"\n#include \"m%d_weights.c\"\n", i, i);
    fputs("Case cases[] = {\n", source);
    for (int i = 0; i < count; i++) fprintf(source, "    CASE(m%d, M%d)\n", i, i);
    fputs("    {0}};\n", source);
    ck_assert_int_eq(fclose(source), 0);
}

static double norm(reel_tape tape, reel_tensor x) {
    return value_of(reel_vector_norm(tape, x, 2, REEL_ALL_AXES, false));
}

// int8's error must be small, and also what the report said.
static void check_output(reel_tape tape, int number, const Exported *made, const char *build) {
    char path[32];
    snprintf(path, sizeof path, "m%d.out", number);
    const reel_tensor got = read_floats(tape, path, reel_tensor_shape(made->wanted));
    const double distance = distance_between(got, made->wanted);
    ck_assert_msg(distance < (is_int8(number) ? 0.1 : 1e-5), "%s is off by %g with %s", path,
                  distance, build);
    if (!is_int8(number)) return;
    const double size = norm(tape, made->wanted),
                 error = norm(tape, reel_sub(tape, got, made->wanted));
    const double reported = made->report.relative_error * size;
    ck_assert_msg(fabs(error - reported) <= 0.25 * reported + 1e-5 * size,
                  "%s has an error of %g with %s, but %g was reported", path, error, build,
                  reported);
}

START_TEST(random_graphs_stay_in_their_arenas_and_give_the_librarys_output) {
    const char *asked = getenv("REEL_TEST_GRAPHS");
    const int count = asked ? (int)max64(strtol(asked, NULL, 10), 1) : USUAL_GRAPHS;
    const reel_tape tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 1});
    Exported *made = calloc((size_t)count, sizeof *made);
    for (int i = 0; i < count; i++) made[i] = export_graph(tape, i);
    write_program(count);
    for (size_t b = 0; b < REEL_COUNT(builds); b++) {
        char command[512];
        snprintf(
            command, sizeof command,
            "rm -f *.out && cc -std=c99 -pedantic -Wall -Wextra -Werror -fno-sanitize-recover=all "
            "-Wno-unused-command-line-argument %s all.c -lm -o all && ./all",
            builds[b]);
        assert_shell(command, 0, "");
        for (int i = 0; i < count; i++) check_output(tape, i, &made[i], builds[b]);
    }
    free(made);
    reel_tape_free(tape);
}
END_TEST

TESTS {
    if (getenv("REEL_TEST_GRAPHS")) tcase_set_timeout(tests, 0);
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, random_graphs_stay_in_their_arenas_and_give_the_librarys_output);
}

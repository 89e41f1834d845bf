// Writing a program out as C. No text of the model's goes into it: only numbers, and the name.
#include "deploy/c/formulas.h"
#include "deploy/c/program.h"
#include "deploy/c/source.h"
#include "io/file.h"
#include "io/folder.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

static const struct {
    const char *name, *text;
} runtime[] = {
#include "runtime_files.inc"
};

#define KERNEL_NAME(kind, name) [kind] = #name,
static const char *const kernel_names[] = {STEP_KINDS(KERNEL_NAME)};

typedef struct {
    const CProgram *program;
    const Graph *graph;
    const char *name;
    char *macro; // the name in capitals
} Model;

// ---- NAME.h

static int64_t describe_port(SourceText *s, const GraphValue *value, int64_t start) {
    source_print(s, "//   from %" PRId64 ": %s %s\n", start, reel_dtype_name(value->dtype),
                 SHAPE_TEXT(&value->shape));
    return start + shape_count(&value->shape);
}

static void write_header(SourceText *s, const Model *m) {
    const Graph *graph = m->graph;
    source_print(s,
                 "// A model exported by Reel.\n#ifndef %s_EXPORTED_H\n#define %s_EXPORTED_H\n\n",
                 m->macro, m->macro);
    source_print(s, "// A sample is these tensors, each in row-major order and as floats:\n");
    int64_t start = 0;
    for (size_t i = 0; i < graph->input_count; i++)
        start = describe_port(s, &graph->values.items[i], start);
    source_print(s, "#define %s_INPUT_COUNT %" PRId64 "\n\n// Its result is these:\n", m->macro,
                 start);
    start = 0;
    for (size_t i = 0; i < graph->outputs.count; i++)
        start = describe_port(s, &graph->values.items[graph->outputs.items[i]], start);
    source_print(
        s,
        "#define %s_OUTPUT_COUNT %" PRId64 "\n\n"
        "// Working memory, aligned for floats:\n"
        "//     static float arena[%s_ARENA_BYTES / sizeof(float)];\n"
        "#define %s_ARENA_BYTES %" PRId64 "\n\n"
        "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
        "// Evaluates one sample. The three must not overlap. Nothing is kept between calls,\n"
        "// so threads with an arena each may call it at once.\n"
        "void %s_run(const float *input, float *output, void *arena);\n\n"
        "#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
        m->macro, start, m->macro, m->macro, m->program->arena_bytes, m->name);
}

// ---- NAME_weights.c

// Compilers take strings over ten times faster than lists of numbers, and C99 promises strings of
// 4095 characters. The union aligns them, and lets them be read as floats.
static void write_weights(SourceText *s, const Model *m) {
    const int64_t bytes = (int64_t)m->program->weights.count, rows = divide_up(bytes, 4000);
    const int64_t width = round_up(divide_up(bytes, rows), sizeof(float));
    source_print(s,
                 "// The weights, packed for the kernels. Floats are little-endian IEEE 754.\n"
                 "#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__\n"
                 "#error \"these weights are for little-endian processors\"\n#endif\n\n"
                 "static const union {\n"
                 "    unsigned char rows[%" PRId64 "][%" PRId64 "];\n"
                 "    float floats[%" PRId64 "];\n} %s_packed = {{",
                 rows, width, rows * width / (int64_t)sizeof(float), m->name);
    for (int64_t start = 0; start < bytes; start += width) {
        source_bytes(s, m->program->weights.items + start, (size_t)min64(width, bytes - start));
        source_print(s, ",");
    }
    source_print(s, "\n}};\n\nconst float *const %s_weights = %s_packed.floats;\n", m->name,
                 m->name);
}

// ---- NAME.c

static bool uses_formula(const CProgram *program, Formula *formula) {
    for (size_t i = 0; i < program->steps.count; i++) {
        const Step *step = &program->steps.items[i];
        const Nest *nest = &step->geometry.nest;
        if (step_sweeps(step) ? step->geometry.sweep.activation == formula
                              : nest->formula == formula || nest->activation == formula)
            return true;
    }
    return false;
}

static bool uses_kernel(const CProgram *program, size_t kind) {
    for (size_t i = 0; i < program->steps.count; i++) {
        if (program->steps.items[i].kind == kind) return true;
    }
    return false;
}

static void write_formula(SourceText *s, const Model *m, Formula *formula) {
    const FormulaSource *source = formula_sources;
    while (source->function && source->function != formula) source++;
    if (formula)
        source_print(s, ", %s_%s", m->name, source->name);
    else
        source_print(s, ", NULL");
}

static void write_nest(SourceText *s, const Model *m, const Nest *nest) {
    source_print(s, "%" PRId32 ", ", nest->rank);
    source_integers(s, nest->size, nest->rank);
    for (int i = 0; i < NEST_PLACES; i++) {
        source_print(s, i ? ", " : ", {");
        source_integers(s, nest->stride[i], nest->rank);
    }
    source_print(s, "}, %" PRId32 ", ", nest->length);
    source_integers(s, nest->along, NEST_PLACES);
    source_print(s, ", %d", (int)nest->fold);
    write_formula(s, m, nest->formula);
    write_formula(s, m, nest->activation);
}

static void write_sweep(SourceText *s, const Model *m, const Sweep *w) {
    source_print(s, "%d, %" PRId32 ", %" PRId32 ", %" PRId32 ", %" PRId32, (int)w->kind, w->batch,
                 w->groups, w->inputs, w->outputs);
    const int32_t *const lists[] = {w->in,       w->out,    w->kernel, w->stride,
                                    w->dilation, w->pad_lo, w->pad_hi};
    for (size_t i = 0; i < REEL_COUNT(lists); i++) {
        source_print(s, ", ");
        source_integers(s, lists[i], 3);
    }
    write_formula(s, m, w->activation);
}

static void write_step(SourceText *s, const Model *m, const Step *step) {
    static const char *const spaces[] = {"NOWHERE", "IN_ARENA", "IN_WEIGHTS", "IN_INPUT",
                                         "IN_OUTPUT"};
    const bool sweeps = step_sweeps(step);
    source_print(s, "    {run_%s,\n     (const Place[]){", kernel_names[step->kind]);
    for (int i = 0; i < (sweeps ? SWEEP_PLACES : NEST_PLACES); i++) {
        const Place *place = &step->places[i];
        source_print(s, "%s{%s, %" PRId32 ", %" PRId32 ", ", i ? ", " : "", spaces[place->space],
                     place->offset, place->zero);
        source_float(s, place->scale);
        source_print(s, "}");
    }
    source_print(s, "},\n     &(const %s){", sweeps ? "Sweep" : "Nest");
    if (sweeps)
        write_sweep(s, m, &step->geometry.sweep);
    else
        write_nest(s, m, &step->geometry.nest);
    source_print(s, ", ");
    source_float(s, sweeps ? step->geometry.sweep.parameter : step->geometry.nest.parameter);
    source_print(s, "}},\n");
}

static void write_steps(SourceText *s, const Model *m) {
    const CProgram *program = m->program;
    source_print(
        s, "// The model's steps. reel_kernel.h explains their fields.\n#include \"%s.h\"\n\n",
        m->name);
    for (size_t kind = 0; kind < REEL_COUNT(kernel_names); kind++) {
        if (uses_kernel(program, kind))
            source_print(s, "#include \"reel_%s.h\"\n", kernel_names[kind]);
    }
    source_print(s, "\n#include <math.h>\n\nextern const float *const %s_weights;\n\n", m->name);
    for (const FormulaSource *formula = formula_sources; formula->function; formula++) {
        if (uses_formula(program, formula->function))
            source_print(s, "FORMULA(%s_%s, %s)\n", m->name, formula->name, formula->text);
    }
    source_print(s, "\nstatic const KernelCall %s_steps[] = {\n", m->name);
    for (size_t i = 0; i < program->steps.count; i++) write_step(s, m, &program->steps.items[i]);
    source_print(s,
                 "};\n\nvoid %s_run(const float *input, float *output, void *arena) {\n"
                 "    const Spaces spaces = {{[IN_ARENA] = arena, [IN_WEIGHTS] = %s_weights, "
                 "[IN_INPUT] = input},\n"
                 "                           {[IN_ARENA] = arena, [IN_OUTPUT] = output}};\n"
                 "    for (const KernelCall *step = %s_steps; step < %s_steps + %zu; step++)\n"
                 "        step->kernel(&spaces, step->places, step->geometry);\n}\n",
                 m->name, m->name, m->name, m->name, program->steps.count);
}

// ---- run.c and the Makefile

static void write_driver(SourceText *s, const Model *m) {
    source_print(
        s,
        "#include \"%s.h\"\n#include \"reel_files.h\"\n\n"
        "static float input[%s_INPUT_COUNT], output[%s_OUTPUT_COUNT];\n"
        "static float arena[%s_ARENA_BYTES / sizeof(float)];\n\n"
        "int main(int argc, char **argv) {\n"
        "    const FileModel files = {%s_run, input, output, sizeof input, sizeof output, arena};\n"
        "    return map_files(&files, argc, argv);\n}\n",
        m->name, m->macro, m->macro, m->macro, m->name);
}

static void write_makefile(SourceText *s, const Model *m) {
    source_print(
        s,
        "# Builds `run IN OUT`. Without CFLAGS, it is for this processor if CC can tell which that "
        "is.\n"
        "NATIVE = $(shell $(CC) -march=native -E -x c /dev/null >/dev/null 2>&1 && echo "
        "-march=native)\n"
        "CFLAGS ?= -O2 $(NATIVE)\n"
        "SOURCES = run.c %s.c %s_weights.c\n\n"
        "run: $(SOURCES) %s.h $(wildcard reel_*.h)\n"
        "\t$(CC) -std=c99 $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(SOURCES) $(LDLIBS) -lm\n\n"
        "clean:\n\trm -f run\n\n.PHONY: clean\n",
        m->name, m->name, m->name);
}

// ---- The folder

static const struct {
    bool named; // whether the model's name comes before `ending`
    const char *ending;
    void (*write)(SourceText *, const Model *);
} generated[] = {{true, ".h", write_header},
                 {true, ".c", write_steps},
                 {true, "_weights.c", write_weights},
                 {false, "run.c", write_driver},
                 {false, "Makefile", write_makefile}};

// Marks the runtime's files that a text includes, and those that they do.
static void mark_included(const char *text, bool *included) {
    static const char directive[] = "#include \"";
    for (; (text = strstr(text, directive)); text++) {
        for (size_t i = 0; i < REEL_COUNT(runtime); i++) {
            if (included[i] ||
                strncmp(text + strlen(directive), runtime[i].name, strlen(runtime[i].name)) != 0)
                continue;
            included[i] = true;
            mark_included(runtime[i].text, included);
        }
    }
}

static reel_status make_folders(const char *folder) {
    char *path = memory_format("%s/", folder);
    reel_status status = path ? REEL_OK : REEL_ERROR_MEMORY;
    for (char *end = path; !status && (end = strchr(end + 1, '/')); *end = '/') {
        *end = '\0';
        if (mkdir(path, ACCESSPERMS) && errno != EEXIST) status = fail_system("make the folder");
    }
    memory_free(path);
    return status;
}

static reel_status save(const char *folder, const char *name, const char *ending, const char *text,
                        size_t bytes) {
    char *path = memory_format("%s/%s%s", folder, name, ending);
    const reel_status status =
        path ? blame_file(path_name(path), file_replace(path, text, bytes)) : REEL_ERROR_MEMORY;
    memory_free(path);
    return status;
}

static reel_status write_folder(const Model *m, SourceText *texts, const char *folder) {
    bool included[REEL_COUNT(runtime)] = {false};
    for (size_t i = 0; i < REEL_COUNT(generated); i++) {
        generated[i].write(&texts[i], m);
        TRY(texts[i].status);
        mark_included(texts[i].text.items, included);
    }
    TRY(make_folders(folder));
    for (size_t i = 0; i < REEL_COUNT(runtime); i++) {
        if (included[i])
            TRY(save(folder, runtime[i].name, "", runtime[i].text, strlen(runtime[i].text)));
    }
    for (size_t i = 0; i < REEL_COUNT(generated); i++)
        TRY(save(folder, generated[i].named ? m->name : "", generated[i].ending,
                 texts[i].text.items, texts[i].text.count));
    return REEL_OK;
}

reel_status c_program_emit(const CProgram *program, const Graph *graph, const char *name,
                           const char *folder) {
    const Model model = {program, graph, name, memory_copy_text(name)};
    if (!model.macro) return REEL_ERROR_MEMORY;
    for (char *c = model.macro; *c; c++) *c = (char)(*c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c);
    SourceText texts[REEL_COUNT(generated)] = {0};
    const reel_status status = write_folder(&model, texts, folder);
    for (size_t i = 0; i < REEL_COUNT(texts); i++) memory_free(texts[i].text.items);
    memory_free(model.macro);
    return status;
}

// RNN, LSTM and GRU, and their cells.
#include "ops/recurrent.h"

#include "core/memory.h"
#include "layers/call.h"
#include "layers/counts.h"

#include <inttypes.h>
#include <math.h>
#include <reel/create.h>
#include <reel/shape.h>
#include <reel/tensor.h>
#include <stdio.h>

// More would be a mistake, and declaring their parameters would take minutes.
enum { MAX_LAYERS = 1024 };

typedef reel_tensor (*RecurrentFunction)(reel_tape tape, reel_tensor x,
                                         const reel_recurrent_tensors *tensors,
                                         reel_recurrent_state *state,
                                         const reel_recurrent_config *config);

typedef struct {
    ModuleType type;
    CellKind kind;
    RecurrentFunction function;
} Family;

typedef struct {
    const Family *family;
    reel_recurrent_config config; // with `layers` filled in
    int64_t hidden;
} Settings;

static int directions(const Settings *settings) {
    return settings->config.bidirectional ? 2 : 1;
}

// A pass is one layer in one direction, and they are numbered as the states' first axis is.
static int passes(const Settings *settings) {
    return settings->config.layers * directions(settings);
}

static size_t state_parts(const Settings *settings) {
    return settings->family->kind == CELL_LSTM ? 2 : 1;
}

// ---- Parameters

enum { WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, PASS_PARAMETERS };

typedef struct {
    char text[32];
} Name;

static reel_status run_cell(const ModuleCall *call);

static Name parameter_name(const Settings *settings, int pass, int parameter) {
    static const char *const stems[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    Name name;
    if (settings->family->type.forward == run_cell)
        snprintf(name.text, sizeof name.text, "%s", stems[parameter]);
    else
        snprintf(name.text, sizeof name.text, "%s_l%d%s", stems[parameter],
                 pass / directions(settings), pass % directions(settings) ? "_reverse" : "");
    return name;
}

static reel_status declare_parameters(Module *layer, int64_t inputs) {
    const Settings *settings = module_settings(layer);
    const int64_t hidden = settings->hidden, width = cell_gates(settings->family->kind) * hidden;
    const reel_tensor_config uniform = {REEL_INIT_UNIFORM, .value = 1 / sqrt((double)hidden)};
    for (int pass = 0; pass < passes(settings); pass++) {
        const int64_t features =
            pass < directions(settings) ? inputs : directions(settings) * hidden;
        const reel_shape shapes[] = {REEL_SHAPE(width, features), REEL_SHAPE(width, hidden),
                                     REEL_SHAPE(width), REEL_SHAPE(width)};
        for (int i = 0; i < (settings->config.no_bias ? BIAS_IH : PASS_PARAMETERS); i++) {
            const Name name = parameter_name(settings, pass, i);
            TRY(module_declare(layer, name.text, REEL_PARAMETER, &shapes[i], layout_row_major(),
                               &uniform));
        }
    }
    return REEL_OK;
}

// ---- Running

static reel_tensor input_at(const ModuleCall *call, size_t index) {
    return index < call->input_count ? call->inputs[index] : REEL_NONE;
}

static reel_status check_counts(const ModuleCall *call, size_t inputs, size_t outputs) {
    if (call->input_count < 1 || call->input_count > inputs)
        return fail(REEL_ERROR_ARGUMENT, "it takes from 1 to %zu inputs, but the call has %zu",
                    inputs, call->input_count);
    if (call->output_count < 1 || call->output_count > outputs)
        return fail(REEL_ERROR_ARGUMENT, "it gives at most %zu output%s, but the call has %zu",
                    outputs, outputs == 1 ? "" : "s", call->output_count);
    return REEL_OK;
}

static reel_tensor run_pass(const ModuleCall *call, int pass, reel_tensor x, reel_tensor lengths,
                            reel_recurrent_state *state) {
    const Settings *settings = module_settings(call->self);
    reel_tensor own[PASS_PARAMETERS];
    for (int i = 0; i < PASS_PARAMETERS; i++) {
        const Name name = parameter_name(settings, pass, i);
        own[i] = own_tensor(call->self, name.text);
    }
    const reel_recurrent_tensors tensors = {own[WEIGHT_IH], own[WEIGHT_HH], own[BIAS_IH],
                                            own[BIAS_HH], lengths};
    const reel_recurrent_config config = {.reverse = settings->config.reverse ||
                                                     pass % directions(settings),
                                          .relu = settings->config.relu};
    return settings->family->function(call->tape, x, &tensors, state, &config);
}

static reel_status run_cell(const ModuleCall *call) {
    const size_t parts = state_parts(module_settings(call->self));
    TRY(check_counts(call, 1 + parts, parts));
    reel_recurrent_state state = {input_at(call, 1), input_at(call, 2)};
    call->outputs[0] = run_pass(call, 0, call->inputs[0], REEL_NONE, &state);
    if (call->output_count > 1) call->outputs[1] = state.cell;
    return REEL_OK;
}

static reel_status check_state(const Settings *settings, reel_tensor state, const char *role) {
    if (!state.id) return REEL_OK;
    const reel_shape shape = reel_tensor_shape(state);
    TRY(check_rank(&shape));
    if (shape.rank == 3 && shape.size[0] == passes(settings) && shape.size[2] == settings->hidden)
        return REEL_OK;
    return fail(REEL_ERROR_SHAPE,
                "%s must be [layers * directions, batch, hidden], here [%d, batch, %" PRId64
                "], not %s",
                role, passes(settings), settings->hidden, SHAPE_TEXT(&shape));
}

static reel_tensor state_for(reel_tape tape, reel_tensor states, int pass) {
    return states.id ? reel_select(tape, states, 0, pass) : REEL_NONE;
}

// Fills in each pass's final states.
static reel_status run_passes(const ModuleCall *call, reel_recurrent_state start,
                              reel_tensor *hidden, reel_tensor *cell) {
    const Settings *settings = module_settings(call->self);
    const reel_tape tape = call->tape;
    const int ways = directions(settings), count = passes(settings);
    const reel_tensor lengths = input_at(call, 1 + state_parts(settings));
    reel_tensor x = call->inputs[0];
    for (int pass = 0; pass < count;) {
        if (pass) x = reel_dropout(tape, "between layers", x, settings->config.dropout);
        reel_tensor y[2] = {{0}};
        for (int way = 0; way < ways; way++, pass++) {
            reel_recurrent_state state = {state_for(tape, start.hidden, pass)};
            state.cell = state_for(tape, start.cell, pass);
            y[way] = run_pass(call, pass, x, lengths, &state);
            TRY(reel_check(y[way]));
            hidden[pass] = state.hidden;
            cell[pass] = state.cell;
        }
        const reel_tensor *parts =
            pass == count && settings->config.final_only ? hidden + count - ways : y;
        x = ways == 1 ? parts[0] : reel_concat(tape, parts, 2, -1);
    }
    call->outputs[0] = x;
    if (call->output_count > 1) call->outputs[1] = reel_stack(tape, hidden, (size_t)count, 0);
    if (call->output_count > 2) call->outputs[2] = reel_stack(tape, cell, (size_t)count, 0);
    return REEL_OK;
}

static reel_status run_layers(const ModuleCall *call) {
    const Settings *settings = module_settings(call->self);
    const size_t parts = state_parts(settings), count = (size_t)passes(settings);
    TRY(check_counts(call, 2 + parts, 1 + parts));
    const reel_recurrent_state start = {input_at(call, 1),
                                        parts > 1 ? input_at(call, 2) : REEL_NONE};
    TRY(check_state(settings, start.hidden, "the hidden state"));
    TRY(check_state(settings, start.cell, "the cell state"));
    reel_tensor *finals = ALLOCATE(reel_tensor, 2 * count);
    if (!finals) return REEL_ERROR_MEMORY;
    const reel_status status = run_passes(call, start, finals, finals + count);
    memory_free(finals);
    return status;
}

// ---- Constructors

static reel_status check_settings(const Settings *settings, int64_t inputs) {
    const reel_recurrent_config *config = &settings->config;
    TRY(recurrent_attributes(settings->family->kind, config, &(RecurrentAttributes){0}));
    if (settings->family->type.forward == run_cell) TRY(check_single_layer(config));
    TRY(check_positive(inputs, "inputs"));
    TRY(check_positive(settings->hidden, "hidden units"));
    TRY(check_shape(
        &REEL_SHAPE(cell_gates(settings->family->kind), settings->hidden, settings->hidden)));
    if (config->layers < 1 || config->layers > MAX_LAYERS)
        return fail(REEL_ERROR_ARGUMENT, "`layers` must be from 1 to %d, not %d", MAX_LAYERS,
                    config->layers);
    if (!(config->dropout >= 0 && config->dropout <= 1))
        return fail(REEL_ERROR_ARGUMENT, "`dropout` must be from 0 to 1, not %g", config->dropout);
    if (config->dropout > 0 && config->layers == 1)
        return fail(REEL_ERROR_ARGUMENT,
                    "`dropout` acts between layers, and there is only one: put "
                    "reel_dropout_new after it instead");
    if (config->reverse && config->bidirectional)
        return fail(REEL_ERROR_ARGUMENT, "`reverse` and `bidirectional` exclude each other");
    return REEL_OK;
}

static reel_module recurrent_new(const char *function, const Family *family, int64_t inputs,
                                 int64_t hidden, const reel_recurrent_config *config) {
    Settings settings = {family, config ? *config : (reel_recurrent_config){0}, hidden};
    if (!settings.config.layers) settings.config.layers = 1;
    Module *layer = check_settings(&settings, inputs)
                        ? NULL
                        : module_new(&family->type, &settings, sizeof settings);
    return module_publish(layer, layer ? declare_parameters(layer, inputs) : last_failure(),
                          function);
}

#define TYPE(name, run)                                                                            \
    { name, NULL, run, REEL_ANY_COUNT, REEL_ANY_COUNT }

reel_module reel_rnn_new(int64_t inputs, int64_t hidden, const reel_recurrent_config *config) {
    static const Family family = {TYPE("RNN", run_layers), CELL_TANH, reel_rnn};
    return recurrent_new(__func__, &family, inputs, hidden, config);
}

reel_module reel_lstm_new(int64_t inputs, int64_t hidden, const reel_recurrent_config *config) {
    static const Family family = {TYPE("LSTM", run_layers), CELL_LSTM, reel_lstm};
    return recurrent_new(__func__, &family, inputs, hidden, config);
}

reel_module reel_gru_new(int64_t inputs, int64_t hidden, const reel_recurrent_config *config) {
    static const Family family = {TYPE("GRU", run_layers), CELL_GRU, reel_gru};
    return recurrent_new(__func__, &family, inputs, hidden, config);
}

reel_module reel_rnn_cell_new(int64_t inputs, int64_t hidden, const reel_recurrent_config *config) {
    static const Family family = {TYPE("RNNCell", run_cell), CELL_TANH, reel_rnn_cell};
    return recurrent_new(__func__, &family, inputs, hidden, config);
}

reel_module reel_lstm_cell_new(int64_t inputs, int64_t hidden,
                               const reel_recurrent_config *config) {
    static const Family family = {TYPE("LSTMCell", run_cell), CELL_LSTM, reel_lstm_cell};
    return recurrent_new(__func__, &family, inputs, hidden, config);
}

reel_module reel_gru_cell_new(int64_t inputs, int64_t hidden, const reel_recurrent_config *config) {
    static const Family family = {TYPE("GRUCell", run_cell), CELL_GRU, reel_gru_cell};
    return recurrent_new(__func__, &family, inputs, hidden, config);
}

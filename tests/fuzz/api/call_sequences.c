// Attention and recurrent networks: the operations and their layers.
#include "tensors.h"

FUZZ(reel_attention) {
    const reel_tape tape = a_tape();
    const reel_tensor query = a_tensor(4 - one_of(3));
    const reel_shape shape = shape_of(query);
    const int64_t keys = a_size(3);
    const reel_shape key = with_size(rarely() ? with_size(shape, -3, 1) : shape, -2, keys);
    const reel_shape weights = with_size(shape, -1, keys);
    reel_attention_config config = {a_flag(), .scale = a_real(0), .dropout = a_real(0),
                                    .name = a_text(NULL)};
    if (a_flag())
        config.padding =
            tensor_of(last_axes(REEL_SHAPE(shape.size[0], keys), 2 - one_of(2)), REEL_BOOL);
    if (a_flag()) config.mask = tensor_of(last_axes(weights, one_of(5)), REEL_BOOL);
    if (a_flag()) config.bias = operand_for(query, last_axes(weights, one_of(5)));
    KEEP(reel_attention(tape, query, operand_for(query, key),
                        operand_for(query, with_size(key, -1, a_size(3))), CONFIG(config)));
}

FUZZ(reel_multihead_attention_new) {
    const int64_t heads = a_size(2), features = just(heads * a_size(2));
    const int64_t others = rarely() ? a_size(3) : 0;
    reel_multihead_attention_config config = {others, just(others), a_real(0), a_flag(), a_flag()};
    keep_layer(reel_multihead_attention_new(features, heads, CONFIG(config)),
               REEL_SHAPE(USUAL_BATCH, USUAL_SIZE, features))
        ->inputs[1] = REEL_SHAPE(USUAL_BATCH, 3, others ? others : features);
}

typedef enum { RNN = 1, GRU = 3, LSTM = 4 } Gates;

typedef reel_tensor Recurrence(reel_tape, reel_tensor, const reel_recurrent_tensors *,
                               reel_recurrent_state *, const reel_recurrent_config *);

static void recur(Recurrence *function, Gates gates, bool one_step) {
    const reel_tape tape = a_tape();
    const reel_tensor x = a_tensor(one_step ? 2 : 3);
    const reel_shape shape = shape_of(x);
    const int64_t batch = size_along(shape, 0), hidden = a_size(3), rows = gates * hidden;
    reel_recurrent_tensors tensors = {operand_for(x, REEL_SHAPE(rows, size_along(shape, -1))),
                                      operand_for(x, REEL_SHAPE(rows, hidden)),
                                      optional_operand(x, REEL_SHAPE(rows)),
                                      optional_operand(x, REEL_SHAPE(rows))};
    if (one_step ? is_wild() : a_flag())
        tensors.lengths = indices_of(REEL_SHAPE(batch), size_along(shape, 1) + 1);
    reel_recurrent_config config = {.reverse = one_step ? is_wild() : a_flag(),
                                    .relu = gates == RNN ? a_flag() : is_wild()};
    reel_recurrent_state state = {0};
    const bool has_state = !rarely();
    if (has_state) state.hidden = optional_operand(x, REEL_SHAPE(batch, hidden));
    if (has_state && (gates == LSTM || is_wild()))
        state.cell = optional_operand(x, REEL_SHAPE(batch, hidden));
    KEEP(function(tape, x, CONFIG(tensors), has_state ? &state : NULL, CONFIG(config)));
    if (a_flag()) inspect(state.hidden), inspect(state.cell);
}

static void recurrent_layer(reel_module function(int64_t, int64_t, const reel_recurrent_config *),
                            Gates gates, bool one_step) {
    const int64_t inputs = a_size(USUAL_SIZE), hidden = a_size(USUAL_SIZE);
    reel_recurrent_config config = {.no_bias = a_flag(),
                                    .relu = gates == RNN ? a_flag() : is_wild()};
    if (!one_step || is_wild()) {
        config.layers = as_int32(1 + an_amount());
        config.dropout = config.layers > 1 ? a_real(0) : 0;
        config.bidirectional = a_flag();
        config.final_only = a_flag();
        config.reverse = rarely();
    }
    const reel_shape x = REEL_SHAPE(USUAL_BATCH, USUAL_SIZE, inputs);
    const reel_shape state =
        REEL_SHAPE((int64_t)config.layers * (1 + config.bidirectional), USUAL_BATCH, hidden);
    keep_layer(function(inputs, hidden, CONFIG(config)), one_step ? without_axis(x, 1) : x)
        ->inputs[1] = one_step ? without_axis(state, 0) : state;
}

#define RECURRENT(operation, layer, gates, one_step)                                               \
    FUZZ(operation) {                                                                              \
        recur(operation, gates, one_step);                                                         \
    }                                                                                              \
    FUZZ(layer) {                                                                                  \
        recurrent_layer(layer, gates, one_step);                                                   \
    }

RECURRENT(reel_rnn, reel_rnn_new, RNN, false)
RECURRENT(reel_gru, reel_gru_new, GRU, false)
RECURRENT(reel_lstm, reel_lstm_new, LSTM, false)
RECURRENT(reel_rnn_cell, reel_rnn_cell_new, RNN, true)
RECURRENT(reel_gru_cell, reel_gru_cell_new, GRU, true)
RECURRENT(reel_lstm_cell, reel_lstm_cell_new, LSTM, true)

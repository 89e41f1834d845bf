// Recurrent networks, with PyTorch's formulas and order of gates. Sequences are batch first:
// [batch, time, features].
//
// With a = weight_ih * x + bias_ih and b = weight_hh * h + bias_hh, each cut into one part a gate:
//     RNN   h' = tanh(a + b), or relu(a + b)
//     LSTM  i, f, g, o = a + b
//           c' = sigmoid(f) * c + sigmoid(i) * tanh(g)
//           h' = sigmoid(o) * tanh(c')
//     GRU   r = sigmoid(a[0] + b[0]), z = sigmoid(a[1] + b[1])
//           h' = (1 - z) * tanh(a[2] + r * b[2]) + z * h
#ifndef REEL_RECURRENT_H
#define REEL_RECURRENT_H

#include <reel/types.h>

// An option that the call has no use for is an error.
typedef struct reel_recurrent_config {
    double dropout;     // for layers: the rate on the output of each but the last
    int32_t layers;     // for layers: how many are stacked, default 1
    bool bidirectional; // for layers: run both ways and join the features, the forward ones first
    bool final_only;    // for layers: give the final hidden state in place of the sequence
    bool no_bias;       // for layers and cell layers: make no bias parameters
    bool reverse;       // run from the last step to the first; the output keeps the input's order
    bool relu;          // for an RNN: in place of tanh
    uint8_t reserved[47];
} reel_recurrent_config;
REEL_FIXED_SIZE(reel_recurrent_config, 64);

// ---- Operations: one layer in one direction

// An RNN has 1 gate, a GRU 3 and an LSTM 4.
typedef struct reel_recurrent_tensors {
    reel_tensor weight_ih;        // [gates * hidden, features]
    reel_tensor weight_hh;        // [gates * hidden, hidden]
    reel_tensor bias_ih, bias_hh; // [gates * hidden]; either may be none
    // For a padded batch: int64 [batch], from 0 to time. Steps from a sample's length on are
    // skipped, whatever x holds there, and their output is zero.
    reel_tensor lengths;
    uint64_t reserved[3];
} reel_recurrent_tensors;
REEL_FIXED_SIZE(reel_recurrent_tensors, 64);

// Both are [batch, hidden], or none for zeros. Only an LSTM has a cell state.
typedef struct reel_recurrent_state {
    reel_tensor hidden, cell;
} reel_recurrent_state;
REEL_FIXED_SIZE(reel_recurrent_state, 16);

// The hidden state after every step, [batch, time, hidden]. Unless `state` is NULL, it holds the
// initial state, and is given the final one as results of the tape, or failed handles.
REEL_API reel_tensor reel_rnn(reel_tape tape, reel_tensor x, const reel_recurrent_tensors *tensors,
                              reel_recurrent_state *state, const reel_recurrent_config *config);
REEL_API reel_tensor reel_lstm(reel_tape tape, reel_tensor x, const reel_recurrent_tensors *tensors,
                               reel_recurrent_state *state, const reel_recurrent_config *config);
REEL_API reel_tensor reel_gru(reel_tape tape, reel_tensor x, const reel_recurrent_tensors *tensors,
                              reel_recurrent_state *state, const reel_recurrent_config *config);

// One step, for x [batch, features]: the next hidden state. `state` is as above.
REEL_API reel_tensor reel_rnn_cell(reel_tape tape, reel_tensor x,
                                   const reel_recurrent_tensors *tensors,
                                   reel_recurrent_state *state,
                                   const reel_recurrent_config *config);
REEL_API reel_tensor reel_lstm_cell(reel_tape tape, reel_tensor x,
                                    const reel_recurrent_tensors *tensors,
                                    reel_recurrent_state *state,
                                    const reel_recurrent_config *config);
REEL_API reel_tensor reel_gru_cell(reel_tape tape, reel_tensor x,
                                   const reel_recurrent_tensors *tensors,
                                   reel_recurrent_state *state,
                                   const reel_recurrent_config *config);

// ---- Layers. Every parameter starts uniform within 1 / sqrt(hidden) of zero.

// reel_forward() takes x and gives y, from a state of zeros. For reel_module_call(), either list
// may stop early, and any input but x may be REEL_NONE:
//     RNN, GRU  x, hidden, lengths        ->  y, hidden
//     LSTM      x, hidden, cell, lengths  ->  y, hidden, cell
// y is [batch, time, directions * hidden], or with `final_only` [batch, directions * hidden].
// States are [layers * directions, batch, hidden]. The parameters are "weight_ih_l0",
// "weight_hh_l0", "bias_ih_l0", "bias_hh_l0", then "weight_ih_l0_reverse" and so on if the layer is
// bidirectional, then "weight_ih_l1" and so on.
REEL_API reel_module reel_rnn_new(int64_t inputs, int64_t hidden,
                                  const reel_recurrent_config *config);
REEL_API reel_module reel_lstm_new(int64_t inputs, int64_t hidden,
                                   const reel_recurrent_config *config);
REEL_API reel_module reel_gru_new(int64_t inputs, int64_t hidden,
                                  const reel_recurrent_config *config);

// One step, with states [batch, hidden], and parameters "weight_ih", "weight_hh", "bias_ih" and
// "bias_hh". Again either list may stop early:
//     RNN, GRU  x, hidden        ->  hidden
//     LSTM      x, hidden, cell  ->  hidden, cell
REEL_API reel_module reel_rnn_cell_new(int64_t inputs, int64_t hidden,
                                       const reel_recurrent_config *config);
REEL_API reel_module reel_lstm_cell_new(int64_t inputs, int64_t hidden,
                                        const reel_recurrent_config *config);
REEL_API reel_module reel_gru_cell_new(int64_t inputs, int64_t hidden,
                                       const reel_recurrent_config *config);

#endif

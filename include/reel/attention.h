// Attention (Vaswani et al., 2017).
#ifndef REEL_ATTENTION_H
#define REEL_ATTENTION_H

#include <reel/types.h>

// A query sees a key unless `causal`, `padding` or `mask` hides it, or its bias is minus infinity.
typedef struct reel_attention_config {
    bool causal;         // query i sees the keys up to i, whatever the two lengths are
    reel_tensor padding; // bool [batch, keys], or [keys]: true where a key is padding
    reel_tensor mask;    // bool, broadcast to [..., queries, keys]: true where the key is seen
    reel_tensor bias;    // floating, broadcast likewise: added to the scaled scores
    double scale;        // of the scores; default 1 / sqrt(features)
    double dropout;      // the rate for the weights, on a tape that drops out
    const char *name;    // for the dropout, as in <reel/create.h>; may be NULL
    uint64_t reserved[9];
} reel_attention_config;
REEL_FIXED_SIZE(reel_attention_config, 128);

// softmax(query * transpose(key) * scale + bias) * value, for
//     query [..., queries, features], key [..., keys, features] and value [..., keys, outputs].
// The leading axes, usually [batch, heads], broadcast, so heads can share keys and values. A query
// that sees no key gives zeros.
//
// The weights are made a block at a time and never stored, so memory grows in step with the
// lengths, forward and backward. Two things do take memory for all the weights: a backward pass
// that is recorded, for second derivatives, and one that needs the gradient of `bias`.
//
// Views whose last axis is dense, such as the thirds of a packed projection, are read in place. The
// result has the query's layout, so joining the heads again copies nothing.
REEL_API reel_tensor reel_attention(reel_tape tape, reel_tensor query, reel_tensor key,
                                    reel_tensor value, const reel_attention_config *config);

typedef struct reel_multihead_attention_config {
    int64_t key_features;   // of the key input; default: the query's
    int64_t value_features; // of the value input, likewise
    double dropout;         // as above
    bool causal;            // as above
    bool no_bias;           // make no bias parameters
    uint8_t reserved[102];
} reel_multihead_attention_config;
REEL_FIXED_SIZE(reel_multihead_attention_config, 128);

// PyTorch's MultiheadAttention with batch_first, and with its parameters: "in_proj_weight",
// "in_proj_bias" and the Dense "out_proj". If the key or the value has features of its own,
// "q_proj_weight", "k_proj_weight" and "v_proj_weight" replace the first.
//
// reel_forward() is self-attention over [batch, length, features]. reel_module_call() takes up to
// six inputs, of which any but the first may be REEL_NONE or left off the end:
//     query    [batch, queries, features]
//     key      [batch, keys, key_features]; default: the query
//     value    [batch, keys, value_features]; default: the key
//     padding, mask, bias, as above, for weights [batch, heads, queries, keys]
// So the mask is true where a key is seen, the opposite of that class's attn_mask. The one output
// has the query's shape.
REEL_API reel_module reel_multihead_attention_new(int64_t features, int64_t heads,
                                                  const reel_multihead_attention_config *config);

#endif

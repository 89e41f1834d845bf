// A small GPT: a causal transformer that predicts each next token.
#ifndef REEL_GPT_H
#define REEL_GPT_H

#include <reel/base.h>

typedef struct reel_gpt_config {
    int64_t layers; // default 4
    int64_t width;  // default 128
    int64_t heads;  // default 4; they must divide the width
    int64_t hidden; // the width inside each block's perceptron; default 4 * width
    double dropout; // of the embeddings, the attention weights, and what each half of a block adds
    uint64_t reserved[11];
} reel_gpt_config;
REEL_FIXED_SIZE(reel_gpt_config, 128);

// Takes int64 tokens [batch, length], with a length of at most `context`, and gives logits
// [batch, length, vocabulary]. For reel_cross_entropy(), merge the first two axes.
//
// It has GPT-2's design and initialisation: learnt positions, blocks that normalise first, the tanh
// form of GELU, and a head that shares the tokens' weight. Its children are "token_embedding",
// "position_embedding", "layers", "norm" and "head". Each of "layers.0" and so on has the names of
// PyTorch's TransformerEncoderLayer: "self_attn", "linear1", "linear2", "norm1" and "norm2".
REEL_API reel_module reel_gpt_new(int64_t vocabulary, int64_t context,
                                  const reel_gpt_config *config);

#endif

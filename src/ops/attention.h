// What a trace of the "attention" operation holds.
#ifndef OPS_ATTENTION_H
#define OPS_ATTENTION_H

#include "autograd/operation.h"

#include <reel/attention.h>

// The operands. The last three may be absent.
enum {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_BIAS,
    ATTENTION_MASK,
    ATTENTION_PADDING,
    ATTENTION_OPERANDS
};

// Forward fills in the rest and the config's scale, and zeroes its dropout if the tape has none.
typedef struct {
    reel_attention_config config;
    reel_shape weights; // [..., queries, keys]
    reel_shape padding; // the padding's shape, with ones put in to give it the weights' rank
    RandomKey random;
} Attention;

reel_status check_attention_dropout(double rate);

#endif

// reel convert: weights from one format to another, or an edited checkpoint to a sealed one.
#include "tool.h"

#include <reel/weights.h>
#include <stdlib.h>
#include <string.h>

static reel_weights_config config;
static const char *dtype_name;
static bool reseal;

static reel_dtype floating_dtype(const char *name) {
    const reel_dtype dtypes[] = {REEL_FLOAT16, REEL_BFLOAT16, REEL_FLOAT32, REEL_FLOAT64};
    for (size_t i = 0; i < REEL_COUNT(dtypes); i++) {
        if (strcmp(name, reel_dtype_name(dtypes[i])) == 0) return dtypes[i];
    }
    usage_error("--dtype takes float16, bfloat16, float32 or float64, not \"%s\"", name);
}

static int convert(char **operands) {
    config.cast = dtype_name != NULL;
    if (config.cast) config.dtype = floating_dtype(dtype_name);
    if (reseal && (config.cast || config.entry || config.strip_prefix || config.add_prefix))
        usage_error("--reseal copies every entry as it is, so it takes no other option");
    const reel_status status = reseal ? reel_checkpoint_reseal(operands[0], operands[1])
                                      : reel_weights_convert(operands[0], operands[1], &config);
    return status ? complain(reel_last_error()) : EXIT_SUCCESS;
}

const Subcommand convert_command = {
    .name = "convert",
    .operands = "IN OUT",
    .operand_count = 2,
    .summary = "write a file's weights as safetensors or plain HDF5",
    .about = "Writes the weights in IN, which is safetensors, HDF5 or a checkpoint, to OUT, whose\n"
             "name ends in .safetensors, .h5 or .hdf5. Of a checkpoint it takes the model.",
    .options = {{"entry", "NAME", "the checkpoint's entry, or HDF5 group, to take",
                 .text = &config.entry},
                {"dtype", "DTYPE", "for floating tensors: float16, bfloat16, float32 or float64",
                 .text = &dtype_name},
                {"strip-prefix", "TEXT", "take this off the names that start with it",
                 .text = &config.strip_prefix},
                {"add-prefix", "TEXT", "put this before every name", .text = &config.add_prefix},
                {"unsealed", NULL, "accept a checkpoint that has been edited", &config.unsealed},
                {"reseal", NULL, "instead, write all of such a checkpoint, sealed again", &reseal}},
    .run = convert};

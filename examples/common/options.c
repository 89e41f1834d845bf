#include "options.h"

Options parse_options(int argc, char **argv, const char *about, Flag model_flag) {
    Options o = {.epochs = 5, .max_steps = INT64_MAX};
    reel_group_config job = {0};
    const Flag flags[] = {
        model_flag,
        {"data", "DIR",
         "class folders, IDX, CIFAR, CSV, .npy or HDF5 (default: Debian's Fashion-MNIST)",
         .text = &o.data},
        {"size", "N", "the side of the square that picture files are scaled to (default 32)",
         .integer = &o.size, .min = 1, .max = 16384},
        {"epochs", "N", "passes over the training set (default 5)", .integer = &o.epochs, .min = 1,
         .max = 1000000},
        {"max-steps", "N", "stop at this step, counted from the start of the whole run",
         .integer = &o.max_steps, .max = INT64_MAX},
        {"batch", "N", "samples in a step, over all processes (default: the model's own)",
         .integer = &o.batch, .min = 1, .max = INT32_MAX},
        {"seed", "N", "for the first weights and the order of samples (default 0)",
         .integer = &o.seed, .max = INT64_MAX},
        {"threads", "N", "results do not depend on it (default: one per core)",
         .integer = &o.threads, .min = 1, .max = INT32_MAX},
        {"device", "DEVICE", "cpu, cuda or cuda:N (default cpu)", .device = &o.device},
        {"bf16", NULL, "mixed precision: products and convolutions in bfloat16", .on = &o.bf16},
        {"sync-bn", NULL, "under mpirun, BatchNorm sees the whole batch",
         .on = &job.sync_batch_norm},
        SAVING_FLAGS(o.saving),
    };
    parse_command(argc, argv, &(Command){about, NULL, flags, REEL_COUNT(flags)});
    check_saving(&o.saving);
    o.group = join_job(&job, &o.device);
    return o;
}

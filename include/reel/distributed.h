// Data parallelism: several processes, the ranks, each train the same model on a share of every
// batch. Open MPI starts them and carries host memory, and NCCL carries the GPUs'.
//
//     reel_group group = reel_group_new(NULL);
//     if (reel_distribute(group, model, loader)) ...
//     ... the usual loop, or reel_fit() ...
//     reel_group_free(group);
//
// A program that no launcher has started is a group of one, for which none of this does anything.
//
// Every rank must make the calls marked "collective" in the same order, from one thread at a time.
// On a tape that has a share, these are collective too: reel_backward(), the first use of its
// gradients, a synchronised BatchNorm and reel_metrics_add(). A rank that is at another call than
// the rest gives them all an error. After that, or any failure during an exchange, the group is
// broken, and the job should end.
#ifndef REEL_DISTRIBUTED_H
#define REEL_DISTRIBUTED_H

#include <reel/types.h>

typedef struct reel_group {
    uint64_t id;
} reel_group;

typedef struct reel_group_config {
    // The address of an Open MPI MPI_Comm, of which the group uses copies, from a program that has
    // initialised MPI itself. The default is every process of the job.
    const void *communicator;
    int64_t bucket_bytes; // gradients are sent in pieces of about this size; default 8 MiB
    bool sync_batch_norm; // BatchNorm takes its statistics over every rank's samples
    bool no_nccl;         // GPUs exchange through host memory, which lets ranks share one
    uint8_t reserved[110];
} reel_group_config;
REEL_FIXED_SIZE(reel_group_config, 128);

// Collective. If it has to initialise MPI, then MPI is finalised when the program exits with 0.
// From now on, ranks on one machine divide its cores between them for their default threads.
REEL_API reel_group reel_group_new(const reel_group_config *config);

// Collective. What was distributed goes back to working alone.
REEL_API reel_status reel_group_free(reel_group group);

// Prints `cause`, or the latest failure if that is NULL, and ends every rank with status 1. Any one
// rank may call it. With no launcher, or no group, it does nothing and returns.
REEL_API void reel_group_abort(reel_group group, const char *cause);

// This process's number, from 0, and how many there are; or -1 with an error.
REEL_API int reel_group_rank(reel_group group);
REEL_API int reel_group_size(reel_group group);

// The bytes of tensors that this rank has put into sums over the group so far; or -1 with an error.
REEL_API int64_t reel_group_bytes(reel_group group);

// Replaces a GPU by this rank's own: the ranks of a machine take its GPUs in turn, from that one
// on. The CPU stays the CPU.
REEL_API REEL_MUST_CHECK reel_status reel_group_device(reel_group group, reel_device *device);

// Collective. Returns once every rank has called it.
REEL_API REEL_MUST_CHECK reel_status reel_group_wait(reel_group group);

// Collective. Both of the next two.
REEL_API REEL_MUST_CHECK reel_status reel_distribute(reel_group group, reel_module model,
                                                     reel_loader loader);

// Collective. Gives every rank the parameters and buffers of rank 0. If their layers, or their
// tensors' names, shapes, dtypes or freezing differ, all get REEL_ERROR_MISMATCH. From then on:
// - A parameter's gradient is the mean over the ranks, weighted by their samples. It is summed once
//   however many backward passes have added to it. One that no rank has used has none.
// - Buffers that have changed take rank 0's values when the gradients are first used.
// - Only rank 0 writes a checkpoint or weights file that holds the model. On the others those calls
//   return at once. Every rank loads.
REEL_API REEL_MUST_CHECK reel_status reel_distribute_model(reel_group group, reel_module model);

// Collective. The loader now gives each rank its part of every batch, which may be empty, and gives
// the tape that share. Loaders that differ are REEL_ERROR_MISMATCH.
REEL_API REEL_MUST_CHECK reel_status reel_distribute_loader(reel_group group, reel_loader loader);

// For batches that no loader gives: says that this rank has `samples` of each one's `total`. A
// tape's share stands until this or a loader replaces it. With a share, a loss is taken to be a
// mean over the rank's samples, random numbers differ between ranks, and steps are not captured.
REEL_API REEL_MUST_CHECK reel_status reel_distribute_tape(reel_group group, reel_tape tape,
                                                          int64_t samples, int64_t total);

// Collective. The sum of every rank's x; and the mean, weighted by their samples, which turns a
// share's loss into the whole batch's. Each is x itself on a tape that has no share.
REEL_API reel_tensor reel_sum_over_ranks(reel_tape tape, reel_tensor x);
REEL_API reel_tensor reel_mean_over_ranks(reel_tape tape, reel_tensor x);

#endif

// A program that runs MPI itself. Its even and its odd ranks each make a group, and sum over it.
#include <mpi.h>
#include <reel/distributed.h>
#include <reel/reel.h>

int main(void) {
    int rank;
    MPI_Comm half;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    const reel_group group = reel_group_new(&(reel_group_config){.communicator = &half});
    MPI_Comm_free(&half);

    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    const reel_tensor own = reel_full(tape, REEL_SCALAR, 10 + rank, REEL_FLOAT32, REEL_CPU);
    double sum = 0;
    if (reel_distribute_tape(group, tape, 1, 1) || reel_item(reel_sum_over_ranks(tape, own), &sum))
        reel_group_abort(group, NULL);
    printf("%d is rank %d of %d, and has %g\n", rank, reel_group_rank(group),
           reel_group_size(group), sum);
    reel_tape_free(tape);
    return reel_group_free(group) || MPI_Finalize();
}

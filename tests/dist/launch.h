// Tests that run under mpirun. A suite here starts reel-tests again as several ranks, and adds its
// real tests only in those.
#ifndef DIST_LAUNCH_H
#define DIST_LAUNCH_H

#include "programs/program.h"

#include <reel/distributed.h>

// Whether this process is one of those ranks.
bool is_a_rank(void);

// False, with a message, in a build without MPI.
bool can_launch(void);

// Runs a program from the tests' folder as that many ranks.
Outcome launch(int ranks, const char *format, ...) REEL_PRINTF(2, 3);

// What that puts before the program's name.
const char *launcher(int ranks);

// Runs a suite so, and fails unless it passes on every rank.
void launch_suite(int ranks, const char *suite);

// For ranks. The group is made for one test, and with the device that is this rank's.
typedef struct {
    reel_group group;
    int rank, ranks;
    reel_device device;
} Place;

Place join(reel_group_config config);
void leave(Place place);

// Seeded pictures [3, side, side] with labels below 10, in a shuffled loader on the device.
reel_loader pictures(int64_t samples, int64_t side, int64_t batch, reel_device device);

// The module, initialised and on the device.
reel_module placed(reel_module module, uint64_t seed, reel_device device);

// The distance between all the tensors of two like modules, over the second's size.
double modules_apart(reel_module got, reel_module wanted);

// Fails unless every rank has the same number.
void assert_ranks_agree(Place place, uint64_t number);

#endif

// A short run through the library, which trains, and reads and writes every kind of file.
#ifndef HOST_TOUR_H
#define HOST_TOUR_H

#include "support/files.h"

// Writes what tours read into "in", under the working folder.
void tour_prepare(void);

// Writes into a new folder. `midway`, unless NULL, is called while the most is open: files, a
// child process, and the threads of a tape and a loader. Any failure fails the test.
void tour(const char *folder, void (*midway)(void));

// Two tours have written the same bytes.
void assert_same_tours(const char *a, const char *b);

// Small, with BatchNorm and dropout, for inputs [batch, 1, 6, 6]; initialised.
reel_module tour_model(uint64_t seed);

#endif

// Reading cases from an HDF5 file.
#ifndef REPLAY_FILE_H
#define REPLAY_FILE_H

#include "case.h"

typedef struct {
    int64_t id;
    int64_t case_count; // at least 1
} CaseFile;

// Exits with a message if the file cannot be read or has no cases.
CaseFile case_file_open(const char *path);
void case_file_close(CaseFile file);

// Fills a cleared case. One that cannot be read has failed.
void case_file_read(CaseFile file, int64_t index, Case *c);

#endif

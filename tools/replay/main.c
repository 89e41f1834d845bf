// reel-replay runs a file of reference cases through the public API.
#include "common/command.h"
#include "file.h"
#include "judge.h"

#include <inttypes.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    static Case c;
    int64_t threads = 0;
    const Flag flags[] = {
        {"device", "DEVICE", "cpu, cuda or cuda:N (default cpu)", .device = &c.device},
        {"threads", "N", "default: one per core", .integer = &threads, .min = 1, .max = INT32_MAX},
    };
    const Command command = {"Checks Reel against the reference cases in an HDF5 file. Prints a\n"
                             "line for each case that fails, and exits with 0 only if none does.",
                             "FILE", flags, REEL_COUNT(flags)};
    const CaseFile file = case_file_open(parse_command(argc, argv, &command));
    c.tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = (int32_t)threads});
    must(reel_check(c.tape));

    int64_t failed = 0;
    for (int64_t i = 0; i < file.case_count; i++) {
        case_file_read(file, i, &c);
        if (!case_failed(&c)) judge_case(&c);
        if (case_failed(&c)) {
            printf("FAIL %s: %s\n", c.name, c.failure);
            fflush(stdout);
            failed++;
        }
        must(reel_tape_reset(c.tape));
        case_clear(&c);
    }
    printf("%" PRId64 " passed, %" PRId64 " failed\n", file.case_count - failed, failed);

    reel_tape_free(c.tape);
    case_file_close(file);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

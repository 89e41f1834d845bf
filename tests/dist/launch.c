#include "dist/launch.h"

#include "support/modules.h"
#include "tensor/process_group.h"

#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

bool is_a_rank(void) {
    return getenv("OMPI_COMM_WORLD_SIZE");
}

bool can_launch(void) {
    if (!*MPIRUN) puts("Reel was built without MPI, so a test that needs mpirun is skipped.");
    return *MPIRUN;
}

// The ranks may share cores, and reach each other through shared memory and the loopback alone.
// Open MPI leaves memory behind, so leaks are left to the tests' own count of objects.
const char *launcher(int ranks) {
    static const char *const settings[][2] = {{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                                              {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                                              {"OMPI_MCA_pml", "ob1"},
                                              {"OMPI_MCA_btl", "self,vader"},
                                              {"OMPI_MCA_oob_tcp_if_include", "lo"},
                                              {"OMPI_MCA_mpi_yield_when_idle", "1"},
                                              {"OMPI_MCA_plm", "isolated"},
                                              {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
                                              {"LSAN_OPTIONS", "detect_leaks=0"},
                                              {"CK_FORK", "no"}};
    for (size_t i = 0; i < REEL_COUNT(settings); i++) setenv(settings[i][0], settings[i][1], 1);
    static char start[PATH_MAX];
    snprintf(start, sizeof start, "%s --oversubscribe --bind-to none --timeout 280 -n %d %s/",
             MPIRUN, ranks, programs_folder());
    return start;
}

Outcome launch(int ranks, const char *format, ...) {
    char line[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return run_program("%s%s", launcher(ranks), line);
}

void launch_suite(int ranks, const char *suite) {
    if (!can_launch()) return;
    const Outcome outcome = launch(ranks, "reel-tests %s", suite);
    int passed = 0;
    for (const char *at = outcome.out; (at = strstr(at, "100%: Checks")); at++) passed++;
    ck_assert_msg(outcome.status == 0 && passed == ranks, "%.2500s%.1000s", outcome.out,
                  outcome.err);
    if (test_device() != REEL_CPU) fputs(outcome.err, stderr); // an emulator says that it is one
}

Place join(reel_group_config config) {
    const char *ranks = getenv("OMPI_COMM_WORLD_SIZE");
    if (ranks && test_device() != REEL_CPU) // NCCL needs a GPU for each
        config.no_nccl = reel_device_status(REEL_CUDA + (int)strtol(ranks, NULL, 10) - 1);
    Place place = {reel_group_new(&config), .device = test_device()};
    ASSERT_OK(reel_group_device(place.group, &place.device));
    place.rank = reel_group_rank(place.group);
    place.ranks = reel_group_size(place.group);
    return place;
}

void leave(Place place) {
    ASSERT_OK(reel_group_free(place.group));
}

reel_loader pictures(int64_t samples, int64_t side, int64_t batch, reel_device device) {
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    const reel_dataset data = reel_dataset_new(
        reel_random_normal(tape, "x", REEL_SHAPE(samples, 3, side, side), REEL_FLOAT32, REEL_CPU),
        reel_random_integers(tape, "y", REEL_SHAPE(samples), 10, REEL_CPU), NULL);
    const reel_loader loader =
        reel_loader_new(data, batch, &(reel_loader_config){.shuffle = true, .device = device});
    ASSERT_OK(reel_check(loader));
    reel_dataset_free(data);
    reel_tape_free(tape);
    return loader;
}

reel_module placed(reel_module module, uint64_t seed, reel_device device) {
    ASSERT_OK(reel_module_init(module, seed));
    ASSERT_OK(reel_module_to(module, device));
    return module;
}

typedef struct {
    reel_module other;
    double gap, size;
} Distance;

static reel_status add_distance(const char *path, reel_tensor wanted, reel_role role, void *user) {
    (void)role;
    Distance *distance = user;
    double *a = values_of(reel_module_tensor(distance->other, path)), *b = values_of(wanted);
    const bool is_count = reel_tensor_dtype(wanted) == REEL_INT64;
    for (int64_t i = reel_tensor_count(wanted); i-- > 0;) {
        distance->gap += (a[i] - b[i]) * (a[i] - b[i]);
        if (!is_count) distance->size += b[i] * b[i];
    }
    free(a);
    free(b);
    return REEL_OK;
}

double modules_apart(reel_module got, reel_module wanted) {
    Distance distance = {got};
    ASSERT_OK(reel_module_visit(wanted, add_distance, &distance));
    return sqrt(distance.gap / distance.size);
}

void assert_ranks_agree(Place place, uint64_t number) {
    ProcessGroup *group = group_enter(place.group.id);
    ck_assert_ptr_nonnull(group);
    if (group->collectives) ASSERT_OK(group_meet(group, MEET_TO_SUM, number, 0));
    group_leave(group, REEL_OK);
}

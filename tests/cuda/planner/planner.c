// cuda-planner [--every-precision] < LOG
//
// Has the real cuDNN plan each convolution in an emulator's log, through the module's own planning
// code, for an H100 that is only described. It needs no GPU and runs nothing.
#include "cuda/plan.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const HostServices *services = &(HostServices){.fail = reel_fail};

static const char h100[] =
    "{\"deviceVer\":900,\"multiProcessorCount\":132,\"warpSize\":32,"
    "\"maxSharedMemoryPerBlock\":49152,\"maxSharedMemoryPerBlockOptin\":232448,"
    "\"reservedSharedMemoryPerBlock\":1024,\"maxRegistersPerSM\":65536,\"maxCtasPerSM\":32,"
    "\"maxThreadsPerBlock\":1024,\"maxBlockSize\":[1024,1024,64],\"maxThreadsPerSM\":2048,"
    "\"regsPerBlock\":65536,\"totalGlobalMem\":85029158912,\"smClockRateKHz\":1980000,"
    "\"l2CacheSize\":52428800,\"maxGridSize\":[2147483647,65535,65535],"
    "\"memClockRateKHz\":2619000,\"supportCoopLaunch\":1,\"pciDeviceId\":0,\"isTccDriver\":0,"
    "\"cudaDeviceId\":0,\"driverVer\":13000,\"deviceName\":\"NVIDIA H100 80GB HBM3\"}";

static const struct {
    reel_dtype dtype;
    bool tf32;
} precisions[] = {
    {REEL_FLOAT32}, {REEL_FLOAT32, true}, {REEL_FLOAT64}, {REEL_BFLOAT16}, {REEL_FLOAT16}};

static reel_status describe_device(cudnnBackendDescriptor_t *device) {
    cudnnStatus_t status =
        cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, device);
    if (!status)
        status = cudnnBackendSetAttribute(*device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                          CUDNN_TYPE_CHAR, sizeof h100 - 1, h100);
    if (!status) status = cudnnBackendFinalize(*device);
    return dnn_check(status, "take a device's description");
}

static bool parse(const char *line, ConvProblem *problem) {
    int64_t fields[sizeof *problem / sizeof(int64_t)];
    char *end = NULL;
    for (size_t i = 0; i < REEL_COUNT(fields); i++, line = end) {
        fields[i] = strtoll(line, &end, 10);
        if (end == line) return false;
    }
    memcpy(problem, fields, sizeof fields);
    return *end == '\n';
}

typedef struct {
    int planned, failed;
    int64_t largest_workspace;
} Tally;

static void plan_one(const PlanTarget *target, const ConvProblem *problem, const char *line,
                     Tally *tally) {
    Plan plan;
    const reel_status status = plan_make(target, problem, 0, &plan);
    if (plan.executable) {
        tally->planned++;
        tally->largest_workspace = max64(tally->largest_workspace, plan.workspace_bytes);
    } else {
        tally->failed++;
        printf("%s, in %s%s: %s", status ? reel_last_error() : "no engine",
               reel_dtype_name((reel_dtype)problem->dtype), problem->tf32 ? " with TF32" : "",
               line);
    }
    plan_free(&plan);
}

int main(int argc, char **argv) {
    const bool every_precision = argc == 2 && strcmp(argv[1], "--every-precision") == 0;
    PlanTarget target = {0};
    if (argc != 1 + every_precision || describe_device(&target.description)) {
        fprintf(stderr, "%s\n",
                reel_last_status() ? reel_last_error()
                                   : "usage: cuda-planner [--every-precision] < LOG");
        return EXIT_FAILURE;
    }
    Tally tally = {0};
    ConvProblem problem;
    for (char line[1024]; fgets(line, sizeof line, stdin);) {
        if (!parse(line, &problem)) {
            fprintf(stderr, "this is not a line of the emulator's log: %s", line);
            return EXIT_FAILURE;
        }
        if (!every_precision) plan_one(&target, &problem, line, &tally);
        for (size_t i = 0; i < REEL_COUNT(precisions) && every_precision; i++) {
            problem.dtype = precisions[i].dtype;
            problem.tf32 = precisions[i].tf32;
            plan_one(&target, &problem, line, &tally);
        }
    }
    printf("%d convolutions planned, %d not; the largest workspace is %" PRId64 " MiB\n",
           tally.planned, tally.failed, divide_up(tally.largest_workspace, 1 << 20));
    cudnnBackendDestroyDescriptor(target.description);
    return tally.planned && !tally.failed ? EXIT_SUCCESS : EXIT_FAILURE;
}

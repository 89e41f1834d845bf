#include "cuda/plan.h"

typedef cudnnBackendDescriptor_t Descriptor;

enum { MAX_DIMENSIONS = 2 + SPATIAL_AXES, MAX_CONFIGS = 64 };

static const int64_t tensor_ids[CONV_TENSORS] = {'x', 'w', 'y'};

bool dnn_declined(cudnnStatus_t status) {
    const int category = CUDNN_STATUS_CATEGORY((int)status);
    return category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
}

static bool is_out_of_memory(cudnnStatus_t status) {
    return status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
           status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
}

reel_status dnn_check(cudnnStatus_t status, const char *action) {
    if (status == CUDNN_STATUS_SUCCESS) return REEL_OK;
    if (is_out_of_memory(status))
        return fail(REEL_ERROR_MEMORY, "out of memory: cuDNN cannot %s", action);
    char detail[256] = "";
    cudnnGetLastErrorString(detail, sizeof detail);
    return fail(REEL_ERROR_DEVICE, "cuDNN cannot %s: %s %s", action, cudnnGetErrorString(status),
                detail);
}

typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count; // 0 to leave it out
    const void *values;
} Attribute;

static Attribute numbers(cudnnBackendAttributeName_t name, int64_t count, const int64_t *values) {
    return (Attribute){name, CUDNN_TYPE_INT64, count, values};
}

static Attribute part(cudnnBackendAttributeName_t name, const Descriptor *descriptor) {
    return (Attribute){name, CUDNN_TYPE_BACKEND_DESCRIPTOR, *descriptor != NULL, descriptor};
}

static Attribute handle_of(cudnnBackendAttributeName_t name, const PlanTarget *target) {
    return (Attribute){name, CUDNN_TYPE_HANDLE, target->handle != NULL, &target->handle};
}

static void destroy(Descriptor *descriptor) {
    if (*descriptor) cudnnBackendDestroyDescriptor(*descriptor);
    *descriptor = NULL;
}

// Leaves a finalised descriptor, or none.
static cudnnStatus_t build(cudnnBackendDescriptorType_t type, const Attribute *attributes,
                           size_t count, Descriptor *made) {
    *made = NULL;
    cudnnStatus_t status = cudnnBackendCreateDescriptor(type, made);
    for (const Attribute *a = attributes; a < attributes + count && !status; a++) {
        if (a->count)
            status = cudnnBackendSetAttribute(*made, a->name, a->type, a->count, a->values);
    }
    if (!status) status = cudnnBackendFinalize(*made);
    if (status) destroy(made);
    return status;
}

static cudnnDataType_t dnn_type(reel_dtype dtype) {
    switch (dtype) {
    case REEL_FLOAT64: return CUDNN_DATA_DOUBLE;
    case REEL_BFLOAT16: return CUDNN_DATA_BFLOAT16;
    case REEL_FLOAT16: return CUDNN_DATA_HALF;
    default: return CUDNN_DATA_FLOAT;
    }
}

// cuDNN always orders dimensions N, C, spatial; only the strides say that channels come last.
typedef struct {
    int64_t size[MAX_DIMENSIONS], stride[MAX_DIMENSIONS], count;
} Dimensions;

static Dimensions dimensions_of(const ConvProblem *p, int tensor) {
    const int64_t *const spatial[] = {p->input, p->kernel, p->output};
    const int64_t leading[] = {p->batch, p->out_channels, p->batch};
    const int64_t channels[] = {p->in_channels, p->in_channels / p->groups, p->out_channels};
    Dimensions d = {{leading[tensor], channels[tensor]}, {channels[tensor], 1}};
    for (int64_t i = p->axes - 1; i >= 0; i--) {
        d.size[2 + i] = spatial[tensor][SPATIAL_AXES - p->axes + i];
        d.stride[2 + i] = d.stride[0];
        d.stride[0] *= d.size[2 + i];
    }
    d.count = d.size[0] * d.stride[0];
    return d;
}

static cudnnStatus_t build_tensor(const ConvProblem *problem, int tensor, Descriptor *made) {
    const Dimensions d = dimensions_of(problem, tensor);
    const cudnnDataType_t type = dnn_type((reel_dtype)problem->dtype);
    const int64_t alignment = PACK_BYTES;
    const Attribute attributes[] = {
        {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
        numbers(CUDNN_ATTR_TENSOR_DIMENSIONS, 2 + problem->axes, d.size),
        numbers(CUDNN_ATTR_TENSOR_STRIDES, 2 + problem->axes, d.stride),
        numbers(CUDNN_ATTR_TENSOR_UNIQUE_ID, 1, &tensor_ids[tensor]),
        numbers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 1, &alignment),
    };
    return build(CUDNN_BACKEND_TENSOR_DESCRIPTOR, attributes, REEL_COUNT(attributes), made);
}

static cudnnStatus_t build_convolution(const ConvProblem *p, Descriptor *made) {
    const cudnnDataType_t compute = dnn_type(wide_dtype((reel_dtype)p->dtype));
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const int64_t first = SPATIAL_AXES - p->axes;
    const Attribute attributes[] = {
        {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &compute},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
        numbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 1, &p->axes),
        numbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, p->axes, p->pad_lo + first),
        numbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, p->axes, p->pad_hi + first),
        numbers(CUDNN_ATTR_CONVOLUTION_DILATIONS, p->axes, p->dilation + first),
        numbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, p->axes, p->stride + first),
    };
    return build(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, attributes, REEL_COUNT(attributes), made);
}

#define OPERATION(type, prefix, x, w, y)                                                           \
    {                                                                                              \
        CUDNN_BACKEND_OPERATION_CONVOLUTION_##type##_DESCRIPTOR, prefix##x, prefix##w, prefix##y,  \
            prefix##CONV_DESC, prefix##ALPHA, prefix##BETA                                         \
    }

static const struct {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t x, w, y, convolution, alpha, beta;
} operations[] = {
    [CONV_FORWARD] = OPERATION(FORWARD, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y),
    [CONV_GRAD_DATA] =
        OPERATION(BACKWARD_DATA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DX, W, DY),
    [CONV_GRAD_FILTER] =
        OPERATION(BACKWARD_FILTER, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, X, DW, DY),
};

static Attribute factor(cudnnBackendAttributeName_t name, const ConvProblem *problem, int value) {
    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    return problem->dtype == REEL_FLOAT64 ? (Attribute){name, CUDNN_TYPE_DOUBLE, 1, &doubles[value]}
                                          : (Attribute){name, CUDNN_TYPE_FLOAT, 1, &floats[value]};
}

static cudnnStatus_t build_graph(const PlanTarget *target, const ConvProblem *problem, Plan *plan) {
    cudnnStatus_t status = build_convolution(problem, &plan->convolution);
    for (int i = 0; i < CONV_TENSORS && !status; i++)
        status = build_tensor(problem, i, &plan->tensors[i]);
    if (status) return status;
    const __typeof__(operations[0]) *names = &operations[problem->pass];
    const Attribute operation[] = {
        part(names->x, &plan->tensors[TENSOR_X]), part(names->w, &plan->tensors[TENSOR_W]),
        part(names->y, &plan->tensors[TENSOR_Y]), part(names->convolution, &plan->convolution),
        factor(names->alpha, problem, 1),         factor(names->beta, problem, 0),
    };
    status = build(names->type, operation, REEL_COUNT(operation), &plan->operation);
    if (status) return status;
    const Attribute graph[] = {part(CUDNN_ATTR_OPERATIONGRAPH_OPS, &plan->operation),
                               handle_of(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, target)};
    return build(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, graph, REEL_COUNT(graph), &plan->graph);
}

static bool is_objectionable(cudnnBackendNumericalNote_t note, const ConvProblem *problem) {
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return problem->dtype == REEL_FLOAT32 && !problem->tf32;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    // These lose digits, and spread one NaN far beyond its windows.
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13: return true;
    default: return false;
    }
}

// Engines that compile at run time are left out too: they make a first step slow, and cannot be
// planned without a GPU.
static cudnnStatus_t check_engine(Descriptor config, const ConvProblem *problem) {
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    cudnnBackendBehaviorNote_t habits[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
    int64_t engines = 0, note_count = 0, habit_count = 0;
    Descriptor engine = NULL;
    cudnnStatus_t status = cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);
    if (!status)
        status = cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE,
                                          CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engines, &engine);
    if (!status)
        status = cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                          CUDNN_TYPE_NUMERICAL_NOTE, REEL_COUNT(notes), &note_count,
                                          notes);
    if (!status)
        status = cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                          CUDNN_TYPE_BEHAVIOR_NOTE, REEL_COUNT(habits),
                                          &habit_count, habits);
    destroy(&engine);
    for (int64_t i = 0; i < min64(note_count, REEL_COUNT(notes)) && !status; i++) {
        if (is_objectionable(notes[i], problem)) status = CUDNN_STATUS_NOT_SUPPORTED;
    }
    for (int64_t i = 0; i < min64(habit_count, REEL_COUNT(habits)) && !status; i++) {
        if (habits[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)
            status = CUDNN_STATUS_NOT_SUPPORTED;
    }
    return status;
}

// Room to repack every tensor twice over, and a little. It depends on the shapes and not on the
// memory that is free, so that the choice of engine, and with it the result, repeats.
static int64_t workspace_limit(const ConvProblem *problem) {
    int64_t count = 0;
    for (int i = 0; i < CONV_TENSORS; i++) count += dimensions_of(problem, i).count;
    return 2 * count * element_bytes((reel_dtype)problem->dtype) + (INT64_C(128) << 20);
}

// An engine may fail for any reason of its own, and the next is then tried.
static cudnnStatus_t try_engine(const PlanTarget *target, const ConvProblem *problem,
                                Descriptor config, Plan *plan) {
    const Attribute attributes[] = {
        part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, &config),
        handle_of(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, target),
        part(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, &target->description),
    };
    int64_t count = 0;
    cudnnStatus_t status = check_engine(config, problem);
    if (!status)
        status = build(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes, REEL_COUNT(attributes),
                       &plan->executable);
    if (!status)
        status =
            cudnnBackendGetAttribute(plan->executable, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                     CUDNN_TYPE_INT64, 1, &count, &plan->workspace_bytes);
    if (status || plan->workspace_bytes > workspace_limit(problem)) destroy(&plan->executable);
    return is_out_of_memory(status) ? status : CUDNN_STATUS_SUCCESS;
}

// Goes through the engines that one heuristic offers, counting them in plan->position.
static cudnnStatus_t search(const PlanTarget *target, const ConvProblem *problem,
                            cudnnBackendHeurMode_t mode, int position, Plan *plan) {
    const Attribute attributes[] = {
        part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, &plan->graph),
        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
        part(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, &target->description),
    };
    Descriptor heuristic, configs[MAX_CONFIGS] = {0};
    int64_t count = 0;
    cudnnStatus_t status =
        build(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, attributes, REEL_COUNT(attributes), &heuristic);
    for (int i = 0; i < MAX_CONFIGS && !status; i++)
        status = cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &configs[i]);
    if (!status)
        status =
            cudnnBackendGetAttribute(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                     CUDNN_TYPE_BACKEND_DESCRIPTOR, MAX_CONFIGS, &count, configs);
    for (int i = 0; i < min64(count, MAX_CONFIGS) && !status; i++, plan->position++) {
        if (plan->position >= position) status = try_engine(target, problem, configs[i], plan);
        if (!plan->executable) continue;
        plan->config = configs[i];
        configs[i] = NULL;
        break;
    }
    for (int i = 0; i < MAX_CONFIGS; i++) destroy(&configs[i]);
    destroy(&heuristic);
    return dnn_declined(status) ? CUDNN_STATUS_SUCCESS : status;
}

reel_status plan_make(const PlanTarget *target, const ConvProblem *problem, int position,
                      Plan *plan) {
    *plan = (Plan){0};
    cudnnStatus_t status = build_graph(target, problem, plan);
    if (!status) status = search(target, problem, CUDNN_HEUR_MODE_A, position, plan);
    if (!status && !plan->executable)
        status = search(target, problem, CUDNN_HEUR_MODE_FALLBACK, position, plan);
    const reel_status result =
        dnn_declined(status) ? REEL_OK : dnn_check(status, "plan a convolution");
    if (!plan->executable) plan_free(plan);
    return result;
}

void plan_free(Plan *plan) {
    Descriptor *const parts[] = {&plan->executable, &plan->config, &plan->graph, &plan->operation,
                                 &plan->convolution};
    for (size_t i = 0; i < REEL_COUNT(parts); i++) destroy(parts[i]);
    for (int i = 0; i < CONV_TENSORS; i++) destroy(&plan->tensors[i]);
    *plan = (Plan){0};
}

cudnnStatus_t plan_run(cudnnHandle_t handle, const Plan *plan, const Buffer tensors[CONV_TENSORS],
                       Buffer workspace) {
    void *pointers[CONV_TENSORS], *scratch = device_pointer(workspace);
    for (int i = 0; i < CONV_TENSORS; i++) pointers[i] = device_pointer(tensors[i]);
    const Attribute attributes[] = {
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, CONV_TENSORS, pointers},
        numbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CONV_TENSORS, tensor_ids),
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &scratch},
    };
    Descriptor pack;
    cudnnStatus_t status =
        build(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, attributes, REEL_COUNT(attributes), &pack);
    if (!status) status = cudnnBackendExecute(handle, plan->executable, pack);
    destroy(&pack);
    return status;
}

// Stands in for cuDNN's graph API. Its heuristics offer, ahead of any good engine, one of each kind
// that the module has to pass over.
#include "convolution.h"

#include <cstdlib>
#include <set>

struct cudnnContext {
    int device;
    cudaStream_t stream;
};

namespace {

enum Trait { GOOD, FORBIDDEN, FAILS_TO_PLAN, DECLINES_TO_RUN };

struct Engine {
    cudnnBackendHeurMode_t heuristic;
    Trait trait;
    std::vector<cudnnBackendNumericalNote_t> notes;
    int64_t workspace_bytes;
    double milliseconds;
};

const auto &engines = *new std::vector<Engine>{
    {CUDNN_HEUR_MODE_A, FORBIDDEN, {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, 0, 1},
    {CUDNN_HEUR_MODE_A,
     FORBIDDEN,
     {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS},
     0,
     1},
    {CUDNN_HEUR_MODE_A, FORBIDDEN, {}, INT64_C(1) << 40, 1},
    {CUDNN_HEUR_MODE_A, FAILS_TO_PLAN, {}, 0, 1},
    {CUDNN_HEUR_MODE_A, DECLINES_TO_RUN, {}, 0, 1},
    {CUDNN_HEUR_MODE_A, GOOD, {CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, 0, 3},
    {CUDNN_HEUR_MODE_FALLBACK, GOOD, {}, 1000, 4},
    {CUDNN_HEUR_MODE_FALLBACK, GOOD, {}, 0, 2},
};

auto &alive = *new std::set<const Descriptor *>();

Descriptor &descriptor_at(const void *pointer) {
    const Locked locked;
    require(alive.count(static_cast<const Descriptor *>(pointer)), "a descriptor in use is alive");
    return *static_cast<Descriptor *>(const_cast<void *>(pointer));
}

size_t bytes_of(cudnnBackendAttributeType_t type) {
    const bool wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE ||
                      type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_VOID_PTR ||
                      type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    return wide ? 8 : 4;
}

void require_handle(const Descriptor &descriptor, cudnnBackendAttributeName_t name) {
    require(descriptor.one<cudnnHandle_t>(name, CUDNN_TYPE_HANDLE)->device == current_device(),
            "a handle is used with its own GPU current");
}

const Engine &engine_of(const Descriptor &plan) {
    return engines.at(plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine);
}

void offer_engines(const Descriptor &heuristic, int64_t room, int64_t *count,
                   void *const *configs) {
    const auto mode =
        heuristic.one<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE);
    for (size_t i = 0; i < engines.size() && setting("REEL_EMULATOR_ENGINES", 1); i++) {
        if (engines[i].heuristic != mode || *count == room) continue;
        Descriptor &config = descriptor_at(configs[(*count)++]);
        require(config.type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                "results go into engine configs");
        config = {config.type, true, heuristic.attributes, int(i)};
    }
}

} // namespace

const Descriptor &Descriptor::part(cudnnBackendAttributeName_t name) const {
    const Descriptor &found = descriptor_at(one<void *>(name, CUDNN_TYPE_BACKEND_DESCRIPTOR));
    require(found.finalised, "a descriptor is finalised before it is used");
    return found;
}

const char *cudnnGetErrorString(cudnnStatus_t) {
    return "an emulated failure";
}

void cudnnGetLastErrorString(char *message, size_t) {
    *message = 0;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    require_unsafe_call_allowed();
    *handle = new cudnnContext{current_device(), nullptr};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *made) {
    const Locked locked;
    Descriptor *descriptor = new Descriptor{type};
    alive.insert(descriptor);
    *made = descriptor;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t pointer) {
    const Locked locked;
    const Descriptor *descriptor = &descriptor_at(pointer);
    alive.erase(descriptor);
    delete descriptor;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t pointer,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *values) {
    Descriptor &descriptor = descriptor_at(pointer);
    require(!descriptor.finalised && count > 0, "attributes are set before finalising");
    const char *bytes = static_cast<const char *>(values);
    descriptor.attributes[name] = {type, {bytes, bytes + count * bytes_of(type)}};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t pointer) {
    const Locked locked;
    Descriptor &descriptor = descriptor_at(pointer);
    require(!descriptor.finalised, "a descriptor is finalised once");
    if (descriptor.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
        require_handle(descriptor, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
        const Convolution convolution(descriptor.part(CUDNN_ATTR_OPERATIONGRAPH_OPS));
        if (const char *path = getenv("REEL_EMULATOR_LOG")) convolution.log(path);
    } else if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
        require_handle(descriptor, CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
        if (engine_of(descriptor).trait == FAILS_TO_PLAN) return CUDNN_STATUS_NOT_SUPPORTED;
    }
    descriptor.finalised = true;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const pointer,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t *count, void *values) {
    const Descriptor &descriptor = descriptor_at(pointer);
    require(descriptor.finalised && room > 0, "attributes are read after finalising");
    *count = 0;
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        offer_engines(descriptor, room, count, static_cast<void **>(values));
    } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE && type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        descriptor_at(static_cast<void **>(values)[(*count)++]) = {
            CUDNN_BACKEND_ENGINE_DESCRIPTOR, true, {}, descriptor.engine};
    } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE && type == CUDNN_TYPE_NUMERICAL_NOTE) {
        for (const auto note : engines.at(descriptor.engine).notes) {
            if (*count < room)
                static_cast<cudnnBackendNumericalNote_t *>(values)[(*count)++] = note;
        }
    } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == CUDNN_TYPE_INT64) {
        static_cast<int64_t *>(values)[(*count)++] = engine_of(descriptor).workspace_bytes;
    } else {
        require(name == CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE && type == CUDNN_TYPE_BEHAVIOR_NOTE,
                "an attribute is read with its own type");
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_pointer,
                                  cudnnBackendDescriptor_t pack_pointer) {
    const Locked locked;
    const Descriptor &plan = descriptor_at(plan_pointer), &pack = descriptor_at(pack_pointer);
    require(plan.finalised && pack.finalised, "a descriptor is finalised before it is used");
    require(handle->device == current_device(), "a handle is used with its own GPU current");
    const Engine &engine = engine_of(plan);
    require(engine.trait != FORBIDDEN,
            "an engine is deterministic, precise and modest in its workspace");
    if (engine.trait == DECLINES_TO_RUN) return CUDNN_STATUS_NOT_SUPPORTED;
    const Convolution convolution(plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                                      .part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)
                                      .part(CUDNN_ATTR_OPERATIONGRAPH_OPS));
    const auto ids = pack.numbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto pointers =
        pack.all<void *>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR);
    std::vector<Operand> operands;
    for (const Convolution::Tensor &tensor : convolution.tensors) {
        for (size_t i = 0; i < ids.size(); i++) {
            if (ids[i] == tensor.id)
                operands.emplace_back(pointers.at(i), convolution.dtype, tensor.count,
                                      tensor.alignment);
        }
    }
    require(operands.size() == 3, "a variant pack names each tensor once");
    void *workspace = pack.one<void *>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR);
    enqueue_computation(handle->stream, workspace_user(workspace, engine.workspace_bytes, 16));
    enqueue_computation(handle->stream, [=, &engine] {
        convolution.compute(operands, !engine.notes.empty());
        device_clock += engine.milliseconds;
    });
    return CUDNN_STATUS_SUCCESS;
}

// A convolution as cuDNN's descriptors give it.
#ifndef EMULATOR_CONVOLUTION_H
#define EMULATOR_CONVOLUTION_H

#include "operand.h"

#include <cudnn_graph.h>

#include <cstring>
#include <map>
#include <memory>

// Attributes are kept as they were set. Those that are descriptors refer to the originals, which
// must outlive whatever is built on them.
struct Descriptor {
    struct Attribute {
        cudnnBackendAttributeType_t type;
        std::vector<char> bytes;
    };

    cudnnBackendDescriptorType_t type;
    bool finalised = false;
    std::map<cudnnBackendAttributeName_t, Attribute> attributes = {};
    int engine = -1; // of an engine or its config

    template <class T>
    std::vector<T> all(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t of) const {
        const auto found = attributes.find(name);
        require(found != attributes.end() && found->second.type == of,
                "a descriptor has the attributes that it needs, with the right types");
        std::vector<T> values(found->second.bytes.size() / sizeof(T));
        memcpy(values.data(), found->second.bytes.data(), found->second.bytes.size());
        return values;
    }

    template <class T>
    T one(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t of) const {
        const std::vector<T> values = all<T>(name, of);
        require(values.size() == 1, "an attribute has the right number of values");
        return values[0];
    }

    std::vector<int64_t> numbers(cudnnBackendAttributeName_t name) const {
        return all<int64_t>(name, CUDNN_TYPE_INT64);
    }

    const Descriptor &part(cudnnBackendAttributeName_t name) const;
};

// Its arrays have three spatial axes, of which the leading ones may be trivial.
struct Convolution {
    enum { X, W, Y };

    struct Tensor {
        int64_t id, alignment, leading, channels, count;
        int64_t size[3];
    };

    int result; // X, W or Y
    reel_dtype dtype;
    int64_t axes, groups;
    Tensor tensors[3];
    int64_t stride[3], dilation[3], pad_lo[3], pad_hi[3];

    explicit Convolution(const Descriptor &operation); // checks every rule

    void log(const char *path) const;
    void compute(const std::vector<Operand> &operands, bool tensor_cores) const;
};

#endif

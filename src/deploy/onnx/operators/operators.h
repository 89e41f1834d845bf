// The operators that an imported graph may use. Each family has a file and a table.
#ifndef DEPLOY_ONNX_OPERATORS_OPERATORS_H
#define DEPLOY_ONNX_OPERATORS_OPERATORS_H

#include "deploy/onnx/operators/datum.h"

typedef struct {
    const char *name;
    AttributeType type;
    const char *choices; // for text: what it may be, between bars
    bool required;
    bool positive; // for an integer, where the library would take zero to mean something
} AttributeRule;

#define REAL(name)                                                                                 \
    { name, ATTRIBUTE_REAL }
#define INTEGER(name)                                                                              \
    { name, ATTRIBUTE_INTEGER }
#define POSITIVE(name)                                                                             \
    { name, ATTRIBUTE_INTEGER, .positive = true }
#define INTEGERS(name)                                                                             \
    { name, ATTRIBUTE_INTEGERS }
#define CHOICE(name, choices)                                                                      \
    { name, ATTRIBUTE_TEXT, "|" choices "|" }
#define REQUIRED(name, type)                                                                       \
    { name, type, NULL, true }
#define ATTRIBUTES(...)                                                                            \
    .attributes = (const AttributeRule[]) {                                                        \
        __VA_ARGS__, {                                                                             \
            NULL                                                                                   \
        }                                                                                          \
    }

enum { MANY = INT32_MAX };

// One row serves every opset. Where a later one made an input of an attribute, it takes either.
typedef struct Operator {
    const char *name;
    reel_status (*run)(Run *run);
    int32_t least_inputs, most_inputs; // those up to the least, or all of MANY, must be present
    int variant;                       // for a function that serves several rows
    int32_t extra_outputs;             // that it gives after the first
    uint32_t settings;     // a bit for each input that settles what is done, and is no operand
    bool takes_activation; // it applies Instruction.activation
    const AttributeRule *attributes;
    reel_status (*check)(const Program *program, const Instruction *instruction); // may be NULL
} Operator;

#define SETTINGS_FROM(input) .settings = (~0U << (input))

// Each ends with a row that has no name.
extern const Operator elementwise_operators[], shape_operators[], index_operators[],
    reduce_operators[], layer_operators[], window_operators[], resize_operators[];

enum { FAMILY_COUNT = 7 };
extern const Operator *const operator_families[FAMILY_COUNT];

// ---- While loading

const Operator *find_operator(const char *name);

static inline bool is_setting(const Operator *op, size_t input) {
    return input < 32 && op->settings >> input & 1;
}

// The activation that an operator is, if it takes no parameter; otherwise the identity.
reel_activation_kind plain_activation(const Operator *op);

// These fail with REEL_ERROR_UNSUPPORTED.
reel_status check_instruction(const Program *program, const Instruction *instruction);
reel_status check_tensor_type(int64_t data_type, size_t rank);

// ---- While running, of the instruction that is

// It is absent if the node leaves it out.
Datum input(const Run *run, size_t index);

static inline reel_tensor input_tensor(Run *run, size_t index) {
    return datum_tensor(run, input(run, index));
}

static inline size_t input_count(const Run *run) {
    return run->instruction->node->n_inputs;
}

static inline int variant(const Run *run) {
    return run->instruction->op->variant;
}

static inline reel_dtype output_dtype(const Run *run, reel_dtype in_file) {
    return run_dtype(run, run->instruction->outputs[0], in_file);
}

// Sets an output if the node has it, or raises the failure that the datum carries.
reel_status give_at(Run *run, size_t index, Datum result);

static inline reel_status give(Run *run, Datum result) {
    return give_at(run, 0, result);
}

static inline reel_status give_tensor(Run *run, reel_tensor result) {
    return give(run, datum_of(result));
}

int64_t integer_attribute(const Run *run, const char *name, int64_t usual);
double real_attribute(const Run *run, const char *name, double usual);

// False if the attribute is absent, so the usual choice is the one that is not asked about.
bool attribute_is(const Run *run, const char *name, const char *choice);

// Numbers on the host: of an input, or else of an attribute of integers. Either may be left out, by
// NO_INPUT or NULL. The datum is absent if the node has neither.
#define NO_INPUT SIZE_MAX
reel_status read_setting(Run *run, size_t index, const char *attribute, Datum *setting);

// For a list that stands for an absent one when it is empty.
static inline void drop_if_empty(Datum *setting) {
    if (!datum_count(setting)) setting->host = NULL;
}

// As read_setting(), for one number. Leaves `number` alone if the input is absent.
reel_status read_number(Run *run, size_t index, double *number);

// Within plus and minus 2^53, so that sums of a few cannot overflow.
int64_t whole_number(double number);

static inline int64_t setting_at(const Datum *setting, int64_t index) {
    return whole_number(setting->host[index]);
}

// Turns an axis that may count from the end of `rank` into one that does not.
reel_status read_axis(int64_t given, int rank, int *axis);

// The same for a list, in which none may be twice. One that is absent is every axis in order.
reel_status read_axes(const Datum *setting, int rank, reel_axes *axes);

reel_status read_shape(const Datum *setting, reel_shape *shape);

// ---- For the families

// Fails for more than REEL_MAX_RANK.
reel_status check_axis_count(int64_t count);

// [the elements before `axis`, those from it on].
reel_shape as_matrix(const reel_shape *shape, int axis);

reel_shape without_axes(const reel_shape *shape, const reel_axes *axes);

// Adds `number` before and after each axis, in amounts that are not negative.
Datum pad_with_number(Run *run, Datum x, const int64_t *before, const int64_t *after,
                      double number);

#endif

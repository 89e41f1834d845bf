// Checking a node against its operator's row, and reading it while it runs.
#include "deploy/onnx/operators/operators.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

const Operator *const operator_families[FAMILY_COUNT] = {
    elementwise_operators, shape_operators,  index_operators, reduce_operators,
    layer_operators,       window_operators, resize_operators};

const Operator *find_operator(const char *name) {
    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        for (const Operator *op = operator_families[i]; op->name; op++) {
            if (strcmp(op->name, name) == 0) return op;
        }
    }
    return NULL;
}

#define refuse(...) fail(REEL_ERROR_UNSUPPORTED, __VA_ARGS__)

reel_status check_axis_count(int64_t count) {
    if (count <= REEL_MAX_RANK) return REEL_OK;
    return refuse("%" PRId64 " axes, where a tensor has at most %d", count, REEL_MAX_RANK);
}

reel_status check_tensor_type(int64_t data_type, size_t rank) {
    if (dtype_from_onnx(data_type) == REEL_DTYPE_INVALID)
        return refuse("the data type %s", onnx_type_name(data_type));
    return check_axis_count((int64_t)rank);
}

static bool is_choice(const char *choices, const char *text) {
    const size_t length = strlen(text);
    for (const char *bar = choices; bar[1]; bar = strchr(bar + 1, '|')) {
        if (strcspn(bar + 1, "|") == length && strncmp(bar + 1, text, length) == 0) return true;
    }
    return false;
}

static reel_status check_attribute(const AttributeRule *rule, const Onnx__Attribute *attribute) {
    const char *name = or_empty(attribute->name), *text = or_empty(attribute->text);
    while (rule && rule->name && strcmp(rule->name, name) != 0) rule++;
    if (!rule || !rule->name) return refuse("the attribute %s", name);
    if (attribute->type != (int32_t)rule->type)
        return refuse("the attribute %s is of the wrong type", name);
    if (rule->choices && !is_choice(rule->choices, text)) return refuse("%s \"%s\"", name, text);
    if (rule->positive && attribute->integer < 1)
        return refuse("%" PRId64 " as its %s", attribute->integer, name);
    return REEL_OK;
}

static reel_status check_connections(const Program *program, const Instruction *instruction) {
    const Operator *op = instruction->op;
    const Onnx__Node *node = instruction->node;
    if (node->n_inputs < (size_t)op->least_inputs || node->n_inputs > (size_t)op->most_inputs)
        return refuse("it has %zu inputs", node->n_inputs);
    for (size_t i = 0; i < (op->most_inputs == MANY ? node->n_inputs : (size_t)op->least_inputs);
         i++) {
        if (instruction->inputs[i] == NO_SLOT) return refuse("it leaves out input %zu", i);
    }
    if (!node->n_outputs) return refuse("it has no outputs");
    for (size_t i = (size_t)op->extra_outputs + 1; i < node->n_outputs; i++) {
        const SlotId id = instruction->outputs[i];
        if (id != NO_SLOT && program->slots.items[id].uses)
            return refuse("the use of its output %zu, \"%s\"", i, node->outputs[i]);
    }
    return REEL_OK;
}

reel_status check_instruction(const Program *program, const Instruction *instruction) {
    const Operator *op = instruction->op;
    const Onnx__Node *node = instruction->node;
    if (!op) return refuse("no such operator in Reel");
    for (size_t i = 0; i < node->n_attributes; i++) {
        const Onnx__Attribute *attribute = node->attributes[i];
        TRY(check_attribute(op->attributes, attribute));
        if (find_attribute(node, attribute->name) != attribute)
            return refuse("it has the attribute %s twice", attribute->name);
    }
    for (const AttributeRule *rule = op->attributes; rule && rule->name; rule++) {
        if (rule->required && !find_attribute(node, rule->name))
            return refuse("it lacks the attribute %s", rule->name);
    }
    TRY(check_connections(program, instruction));
    return op->check ? op->check(program, instruction) : REEL_OK;
}

// ---- While running

Datum input(const Run *run, size_t index) {
    const SlotId id = index < input_count(run) ? run->instruction->inputs[index] : NO_SLOT;
    return id == NO_SLOT ? (Datum){0} : run->values[id];
}

reel_status give_at(Run *run, size_t index, Datum result) {
    if (datum_failed(&result)) return error_raise(result.tensor.id);
    const Instruction *instruction = run->instruction;
    if (index < instruction->node->n_outputs && instruction->outputs[index] != NO_SLOT)
        run->values[instruction->outputs[index]] = result;
    return REEL_OK;
}

int64_t integer_attribute(const Run *run, const char *name, int64_t usual) {
    const Onnx__Attribute *attribute = find_attribute(run->instruction->node, name);
    return attribute ? attribute->integer : usual;
}

double real_attribute(const Run *run, const char *name, double usual) {
    const Onnx__Attribute *attribute = find_attribute(run->instruction->node, name);
    return attribute ? attribute->real : usual;
}

bool attribute_is(const Run *run, const char *name, const char *choice) {
    const Onnx__Attribute *attribute = find_attribute(run->instruction->node, name);
    return attribute && strcmp(or_empty(attribute->text), choice) == 0;
}

reel_status read_setting(Run *run, size_t index, const char *attribute, Datum *setting) {
    *setting = datum_on_host(run, input(run, index));
    const Onnx__Attribute *list =
        attribute ? find_attribute(run->instruction->node, attribute) : NULL;
    if (list && !datum_present(setting)) {
        double *numbers;
        *setting = datum_new(run, REEL_INT64, REEL_SHAPE((int64_t)list->n_integers), &numbers);
        for (size_t i = 0; numbers && i < list->n_integers; i++)
            numbers[i] = (double)list->integers[i];
    }
    return datum_failed(setting) ? error_raise(setting->tensor.id) : REEL_OK;
}

reel_status read_number(Run *run, size_t index, double *number) {
    Datum setting;
    TRY(read_setting(run, index, NULL, &setting));
    if (!setting.host) return REEL_OK;
    if (datum_count(&setting) != 1)
        return fail(REEL_ERROR_SHAPE, "input %zu is %s, not one number", index,
                    SHAPE_TEXT(&setting.shape));
    *number = *setting.host;
    return REEL_OK;
}

int64_t whole_number(double number) {
    return (int64_t)fmax(-0x1p53, fmin(number, 0x1p53));
}

reel_status read_axis(int64_t given, int rank, int *axis) {
    if (given < -rank || given >= rank)
        return fail(REEL_ERROR_SHAPE, "there is no axis %" PRId64 " among %d", given, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return REEL_OK;
}

reel_status read_axes(const Datum *setting, int rank, reel_axes *axes) {
    *axes = (reel_axes){0};
    unsigned seen = 0;
    for (int64_t i = 0; i < (setting->host ? datum_count(setting) : rank); i++) {
        int axis;
        TRY(read_axis(setting->host ? setting_at(setting, i) : i, rank, &axis));
        if (seen >> axis & 1) return fail(REEL_ERROR_ARGUMENT, "axis %d is listed twice", axis);
        seen |= 1U << axis;
        axes->axis[axes->count++] = axis;
    }
    return REEL_OK;
}

reel_status read_shape(const Datum *setting, reel_shape *shape) {
    TRY(check_axis_count(datum_count(setting)));
    *shape = (reel_shape){(int32_t)datum_count(setting)};
    for (int axis = 0; axis < shape->rank; axis++) shape->size[axis] = setting_at(setting, axis);
    return REEL_OK;
}

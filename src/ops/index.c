// Gathering and scattering, of single elements or of whole slices. Each is the other's gradient.
#include "ops/index.h"

#include "tensor/transfer.h"

#include <inttypes.h>

enum { VALUES, INDEX, BASE };

Lanes lanes_along(const reel_shape *shape, Layout layout, int axis) {
    Lanes lanes = {1, shape->size[axis], 1};
    int64_t *side = &lanes.outer;
    for (int i = 0; i < shape->rank; i++) {
        if (layout.axis[i] == axis)
            side = &lanes.inner;
        else
            *side *= shape->size[layout.axis[i]];
    }
    return lanes;
}

reel_status call_check_indices(Call *call, size_t operand, const IndexNames *names, int64_t limit) {
    const Array *index = &call->operands[operand].array;
    TRY(call_densify(call, operand, layout_row_major()));
    if (array_count(index) == 0) return REEL_OK;
    return call->context->backend->indexing->check_indices(
        call->context, names, array_buffer(index), array_count(index), limit);
}

// What a call works on: the part, and as much of the whole as the index reaches.
typedef struct {
    reel_shape part, reached;
    Layout layout; // the part's
    Selection selection;
} Plan;

// The index's axes, in row-major order, stand where the indexed one did.
static reel_status plan_slices(const Indexing *indexing, const reel_shape *index, Plan *plan) {
    const reel_shape *whole = &indexing->whole;
    const int axis = indexing->axis, added = index->rank - 1;
    if (whole->rank + added > REEL_MAX_RANK)
        return fail(REEL_ERROR_SHAPE, "the index %s would give %s more than %d axes",
                    SHAPE_TEXT(index), SHAPE_TEXT(whole), REEL_MAX_RANK);
    plan->layout = layout_row_major();
    for (int i = 0; i < whole->rank; i++) {
        const int old = (unsigned char)indexing->layout.axis[i];
        for (int k = 0; k < (old == axis ? index->rank : 1); k++) {
            const int place = old + k + (old > axis ? added : 0);
            plan->part.size[place] = old == axis ? index->size[k] : whole->size[old];
            plan->layout.axis[plan->part.rank++] = (int8_t)place;
        }
    }
    plan->selection.count = shape_count(index);
    return REEL_OK;
}

static reel_status plan_elements(const Indexing *indexing, const reel_shape *index, Plan *plan) {
    const reel_shape *whole = &indexing->whole;
    bool fits = index->rank == whole->rank;
    for (int axis = 0; fits && axis < whole->rank; axis++) {
        if (axis != indexing->axis) plan->reached.size[axis] = index->size[axis];
        fits = plan->reached.size[axis] <= whole->size[axis];
    }
    if (!fits)
        return fail(REEL_ERROR_SHAPE,
                    "the index %s must have the rank of the input %s, and be no larger but along "
                    "axis %d",
                    SHAPE_TEXT(index), SHAPE_TEXT(whole), indexing->axis);
    plan->part = *index;
    plan->layout = indexing->layout;
    plan->selection.count = index->size[indexing->axis];
    return REEL_OK;
}

// `whole` is absent only in a gradient, whose attributes already describe it.
static reel_status plan_call(Call *call, const Array *whole, Plan *plan) {
    Indexing *indexing = call->attributes;
    const Array *index = &call->operands[INDEX].array;
    if (whole->storage) {
        indexing->whole = whole->shape;
        indexing->layout = layout_of(whole);
    }
    TRY(resolve_axis(indexing->axis, &indexing->whole, &indexing->axis));
    *plan =
        (Plan){.reached = indexing->whole,
               .selection = {
                   .dtype = call->dtype, .shared = indexing->shared, .skipped = indexing->skipped}};
    TRY((indexing->shared ? plan_slices : plan_elements)(indexing, &index->shape, plan));
    plan->selection.lanes = lanes_along(&plan->reached, indexing->layout, indexing->axis);
    TRY(call_check_indices(call, INDEX, indexing->names, plan->selection.lanes.length));
    if (!indexing->shared) TRY(call_densify(call, INDEX, plan->layout));
    plan->selection.index = array_buffer(index);
    call->operands[INDEX].keep = true;
    return REEL_OK;
}

static Array corner_of(const Array *array, const reel_shape *shape) {
    Array corner = *array;
    corner.shape = *shape;
    return corner;
}

static reel_status gather_forward(Call *call) {
    const Indexing *indexing = call->attributes;
    Context *context = call->context;
    const Array *x = &call->operands[VALUES].array;
    Plan plan;
    TRY(plan_call(call, x, &plan));
    TRY(call_output(call, &plan.part, plan.layout));
    if (shape_count(&plan.part) == 0) return REEL_OK;
    const Array reached = corner_of(x, &plan.reached);
    Array dense;
    TRY(array_densify(context, &reached, x->dtype, indexing->layout, &dense));
    // On a GPU a bad index gets this far, and must not look like a result.
    const Scalar fill = {indexing->skipped < 0 ? NAN : 0};
    const reel_status status = context->backend->indexing->gather(
        context, &plan.selection, fill, array_buffer(&call->output), array_buffer(&dense));
    array_release(&dense);
    return status;
}

static reel_status start_from(Context *context, const Array *out, const Array *base) {
    return base->storage ? array_copy(context, out, base) : array_fill(context, out, (Scalar){0});
}

// For an index that reaches only a corner of the output.
static reel_status scatter_into_corner(Call *call, const Plan *plan) {
    Context *context = call->context;
    const Array corner = corner_of(&call->output, &plan->reached);
    Array sums;
    TRY(start_from(context, &call->output, &call->operands[BASE].array));
    TRY(array_new(context, &plan->reached, call->dtype, plan->layout, &sums));
    reel_status status = context->backend->indexing->scatter_add(
        context, &plan->selection, array_buffer(&sums), (Buffer){0},
        array_buffer(&call->operands[VALUES].array));
    if (!status) status = array_combine(context, BINARY_ADD, &corner, &corner, &sums, 0);
    array_release(&sums);
    return status;
}

static reel_status scatter_forward(Call *call) {
    const Indexing *indexing = call->attributes;
    const Array *source = &call->operands[VALUES].array, *base = &call->operands[BASE].array;
    Plan plan;
    if (!base->storage && !indexing->whole.rank)
        return fail(REEL_ERROR_HANDLE, "the input is none (a zero handle)");
    TRY(plan_call(call, base, &plan));
    if (!shape_equal(&source->shape, &plan.part))
        return fail(REEL_ERROR_SHAPE, "the input %s and the index %s take a source %s, not %s",
                    SHAPE_TEXT(&indexing->whole), SHAPE_TEXT(&call->operands[INDEX].array.shape),
                    SHAPE_TEXT(&plan.part), SHAPE_TEXT(&source->shape));
    TRY(call_output(call, &indexing->whole, indexing->layout));
    if (array_count(source) == 0 || array_count(&call->output) == 0)
        return start_from(call->context, &call->output, base);
    TRY(call_densify(call, VALUES, plan.layout));
    if (!shape_equal(&plan.reached, &indexing->whole)) return scatter_into_corner(call, &plan);
    TRY(call_densify(call, BASE, indexing->layout));
    return call->context->backend->indexing->scatter_add(call->context, &plan.selection,
                                                         array_buffer(&call->output),
                                                         array_buffer(base), array_buffer(source));
}

static reel_status gather_backward(Backward *pass);
static reel_status scatter_backward(Backward *pass);

#define GATHERS                                                                                    \
    .operands = {{"the input", OPERAND_ANY}, {"the index", OPERAND_INT64}},                        \
    .precision = PRECISION_MOVE, .attribute_bytes = sizeof(Indexing), .forward = gather_forward,   \
    .backward = gather_backward
#define SCATTERS                                                                                   \
    .operands = {{"the source", OPERAND_FLOAT},                                                    \
                 {"the index", OPERAND_INT64},                                                     \
                 {"the input", OPERAND_FLOAT, true}},                                              \
    .attribute_bytes = sizeof(Indexing), .forward = scatter_forward, .backward = scatter_backward

// By whether the index is shared.
static const Operation gathers[] = {{"gather", GATHERS}, {"index_select", GATHERS}};
static const Operation scatters[] = {{"scatter_add", SCATTERS}, {"index_add", SCATTERS}};

// What the gradient has gathered so far, from an output layer with a tied weight say, is the base.
static reel_status gather_backward(Backward *pass) {
    Indexing indexing = *(const Indexing *)pass->attributes;
    if (indexing.frozen >= 0) indexing.skipped = indexing.frozen;
    reel_tensor earlier;
    TRY(backward_take_earlier(pass, VALUES, &earlier));
    pass->operands[VALUES].gradient = RUN(pass->tape, &scatters[indexing.shared], &indexing,
                                          pass->gradient, pass->operands[INDEX].value, earlier);
    return REEL_OK;
}

static reel_status scatter_backward(Backward *pass) {
    Indexing indexing = *(const Indexing *)pass->attributes;
    pass->operands[BASE].gradient = pass->gradient;
    if (pass->operands[VALUES].needed)
        pass->operands[VALUES].gradient = RUN(pass->tape, &gathers[indexing.shared], &indexing,
                                              pass->gradient, pass->operands[INDEX].value);
    return REEL_OK;
}

reel_tensor reel_gather(reel_tape tape, reel_tensor x, int axis, reel_tensor index) {
    static const IndexNames names = {"gather", "index", "positions"};
    return RUN(tape, &gathers[false], (&(Indexing){axis, false, -1, -1, &names}), x, index);
}

reel_tensor reel_index_select(reel_tape tape, reel_tensor x, int axis, reel_tensor index) {
    static const IndexNames names = {"index_select", "index", "positions"};
    return RUN(tape, &gathers[true], (&(Indexing){axis, true, -1, -1, &names}), x, index);
}

reel_tensor reel_scatter_add(reel_tape tape, reel_tensor x, int axis, reel_tensor index,
                             reel_tensor source) {
    static const IndexNames names = {"scatter_add", "index", "positions"};
    return RUN(tape, &scatters[false], (&(Indexing){axis, false, -1, -1, &names}), source, index,
               x);
}

reel_tensor reel_index_add(reel_tape tape, reel_tensor x, int axis, reel_tensor index,
                           reel_tensor source) {
    static const IndexNames names = {"index_add", "index", "positions"};
    return RUN(tape, &scatters[true], (&(Indexing){axis, true, -1, -1, &names}), source, index, x);
}

reel_status embedding_padding_row(const reel_embedding_config *config, int64_t rows, int64_t *row) {
    *row = -1;
    if (!config) return REEL_OK;
    TRY(CHECK_RESERVED(config));
    const int64_t given = config->padding_index;
    if (given && !config->padding)
        return fail(REEL_ERROR_ARGUMENT, "padding_index is %" PRId64 ", so set `padding` too",
                    given);
    if (!config->padding) return REEL_OK;
    if (given < -rows || given >= rows)
        return fail(REEL_ERROR_ARGUMENT,
                    "padding_index %" PRId64 " is out of range for %" PRId64 " rows", given, rows);
    *row = given < 0 ? given + rows : given;
    return REEL_OK;
}

static reel_tensor compose_embedding(reel_tape tape, const Call *call) {
    static const IndexNames names = {"embedding", "index", "rows"};
    const Operand *weight = &call->operands[VALUES];
    Indexing indexing = {0, true, -1, -1, &names};
    if (weight->array.shape.rank != 2) {
        reel_fail(REEL_ERROR_SHAPE, "the weight must be [rows, features], not %s",
                  SHAPE_TEXT(&weight->array.shape));
        return REEL_NONE;
    }
    if (embedding_padding_row(*(const reel_embedding_config **)call->attributes,
                              weight->array.shape.size[0], &indexing.frozen))
        return REEL_NONE;
    return RUN(tape, &gathers[true], &indexing, weight->handle, call->operands[INDEX].handle);
}

reel_tensor reel_embedding(reel_tape tape, reel_tensor index, reel_tensor weight,
                           const reel_embedding_config *config) {
    static const Operation embedding = {
        .name = "embedding",
        .operands = {{"the weight", OPERAND_FLOAT}, {"the index", OPERAND_INT64}},
        .precision = PRECISION_MOVE,
        .compose = compose_embedding};
    return RUN(tape, &embedding, &config, weight, index);
}

// Views, joining and indexing.
#include "tensors.h"

// A tensor of any dtype, and one of its axes.
typedef struct {
    reel_tape tape;
    reel_tensor x;
    reel_shape shape;
    int axis;
    int64_t size; // along it
} Subject;

static Subject a_subject(void) {
    Subject s = {a_tape(), any_tensor()};
    s.shape = shape_of(s.x);
    s.axis = an_axis(s.shape);
    s.size = size_along(s.shape, s.axis);
    return s;
}

CALL(reel_cast, a_tape(), any_tensor(), a_dtype())
CALL(reel_to, a_tape(), any_tensor(), a_device())
CALL(reel_copy, a_tape(), any_tensor())

FUZZ(reel_reshape) {
    const Subject s = a_subject();
    const reel_shape merged = with_size(without_axis(s.shape, s.axis), -one_of(3), -1);
    KEEP(reel_reshape(s.tape, s.x,
                      just_shape(rarely() ? joined(merged, REEL_SHAPE(a_size(2))) : merged)));
}

FUZZ(reel_squeeze) {
    const Subject s = a_subject();
    KEEP(reel_squeeze(s.tape, a_flag() ? s.x : reel_unsqueeze(s.tape, s.x, s.axis), s.axis));
}

FUZZ(reel_permute) {
    const Subject s = a_subject();
    const int turn = one_of(REEL_MAX_RANK);
    reel_axes order = {s.shape.rank};
    for (int i = 0; i < s.shape.rank; i++) order.axis[i] = (s.shape.rank + turn - i) % s.shape.rank;
    KEEP(reel_permute(s.tape, s.x, is_wild() ? some_axes(s.shape) : order));
}

FUZZ(reel_transpose) {
    const Subject s = a_subject();
    KEEP(reel_transpose(s.tape, s.x, s.axis, an_axis(s.shape)));
}

// Work on a vast view would take as long as its size, so only what has to refuse it is tried.
FUZZ(reel_broadcast) {
    const Subject s = a_subject();
    const reel_tensor view =
        reel_broadcast(s.tape, s.x, just_shape(joined(a_shape(one_of(3)), s.shape)));
    if (!KEEP(view)->aside) return;
    inspect(reel_add(s.tape, view, reel_transpose(s.tape, view, 0, -1)));
    inspect(reel_concat(s.tape, (reel_tensor[]){view, view}, 2, s.axis));
    inspect(reel_reshape(s.tape, view, REEL_SHAPE(-1)));
    inspect(reel_cast(s.tape, view, a_dtype()));
    reel_tensor_print(view, a_stream());
}

FUZZ(reel_slice) {
    const Subject s = a_subject();
    KEEP(reel_slice(s.tape, s.x, s.axis, an_index(s.size), s.size - an_amount(), a_size(1)));
}

FUZZ(reel_select) {
    const Subject s = a_subject();
    KEEP(reel_select(s.tape, s.x, s.axis, an_index(s.size)));
}

FUZZ(reel_flip) {
    const Subject s = a_subject();
    KEEP(reel_flip(s.tape, s.x, some_axes(s.shape)));
}

FUZZ(reel_top_k) {
    const Subject s = a_subject();
    reel_tensor indices = REEL_NONE;
    KEEP(reel_top_k(s.tape, s.x, s.axis, 1 + an_index(s.size), a_flag(), OR_NULL(&indices)));
    inspect(indices);
}

static void join(reel_tensor function(reel_tape, const reel_tensor *, size_t, int)) {
    const Subject s = a_subject();
    const size_t count = is_wild() ? (size_t)one_of(40) : 1 + (size_t)one_of(3);
    reel_tensor *parts = scratch(count * sizeof *parts);
    for (size_t i = 0; i < count; i++) {
        const int64_t size = function == reel_concat ? a_size(s.size) : s.size;
        parts[i] = i ? operand_for(s.x, with_size(s.shape, s.axis, size)) : s.x;
    }
    KEEP(function(s.tape, OR_NULL(parts), counted(count), s.axis));
}

LIKE(join, reel_concat)
LIKE(join, reel_stack)

FUZZ(reel_split_along) {
    const Subject s = a_subject();
    const size_t count = is_wild() ? 0 : 1 + (size_t)one_of(4);
    reel_tensor *parts = scratch(count * sizeof *parts);
    int64_t *sizes = scratch(count * sizeof *sizes), left = s.size;
    for (size_t i = 0; i < count; i++) left -= sizes[i] = i + 1 < count ? an_amount() : left;
    KEEP(reel_split_along(s.tape, s.x, s.axis, a_flag() ? NULL : sizes, OR_NULL(parts),
                          counted(count)));
    for (size_t i = 0; i < count; i++) inspect(parts[i]);
}

// ---- Indexing

FUZZ(reel_index_select) {
    const Subject s = a_subject();
    KEEP(reel_index_select(s.tape, s.x, s.axis, indices_of(a_shape((1 + one_of(3)) % 3), s.size)));
}

FUZZ(reel_index_add) {
    const Subject s = a_subject();
    const int64_t count = a_size(3);
    KEEP(reel_index_add(s.tape, s.x, s.axis, indices_of(REEL_SHAPE(count), s.size),
                        operand_for(s.x, with_size(s.shape, s.axis, count))));
}

static reel_shape an_index_shape(Subject s) {
    const reel_shape shape = rarely() ? with_size(s.shape, one_of(4), 1) : s.shape;
    return with_size(shape, s.axis, a_size(3));
}

FUZZ(reel_gather) {
    const Subject s = a_subject();
    KEEP(reel_gather(s.tape, s.x, s.axis, indices_of(an_index_shape(s), s.size)));
}

FUZZ(reel_scatter_add) {
    const Subject s = a_subject();
    const reel_shape shape = an_index_shape(s);
    KEEP(reel_scatter_add(s.tape, s.x, s.axis, indices_of(shape, s.size), operand_for(s.x, shape)));
}

FUZZ(reel_one_hot) {
    const int64_t classes = a_size(USUAL_SIZE);
    KEEP(reel_one_hot(a_tape(), indices_of(a_shape(ANY_RANK), classes), classes, a_dtype()));
}

static const reel_embedding_config *an_embedding_config(void) {
    reel_embedding_config *config = scratch(sizeof *config);
    config->padding = a_flag();
    config->padding_index = config->padding ? an_index(2) : just(0);
    return CONFIG(*config);
}

FUZZ(reel_embedding) {
    const reel_tape tape = a_tape();
    const reel_tensor weight = a_tensor(2);
    KEEP(reel_embedding(tape, indices_of(a_shape(ANY_RANK), size_along(shape_of(weight), 0)),
                        weight, an_embedding_config()));
}

FUZZ(reel_embedding_new) {
    keep_layer(reel_embedding_new(a_size(USUAL_SIZE), a_size(USUAL_SIZE), an_embedding_config()),
               REEL_SHAPE(USUAL_BATCH, USUAL_SIZE))
        ->input_dtype = REEL_INT64;
}

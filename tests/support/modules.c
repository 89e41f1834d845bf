#include "support/modules.h"

#include "core/random.h"
#include "core/state.h"
#include "tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

reel_module prepared(reel_module module, uint64_t seed) {
    ASSERT_OK(reel_module_to(module, test_device()));
    ASSERT_OK(reel_module_init(module, seed));
    return module;
}

reel_module holder_of(const double *values, size_t count) {
    const reel_module module = reel_module_new("Holder", NULL);
    const reel_tensor value = reel_tensor_from(
        values, count * sizeof *values, REEL_SHAPE((int64_t)count), REEL_FLOAT64, test_device());
    ASSERT_OK(reel_module_add_value(module, "w", REEL_PARAMETER, value));
    ASSERT_OK(reel_tensor_free(value));
    return module;
}

reel_tensor noise(reel_tape tape, reel_shape shape, uint64_t seed) {
    return drawn_tensor(tape, &(Draws){.key = seed}, REEL_FLOAT32, shape);
}

double largest_difference(reel_tensor a, reel_tensor b) {
    ASSERT_SHAPE(a, reel_tensor_shape(b));
    double *first = values_of(a), *second = values_of(b), largest = 0;
    for (int64_t i = reel_tensor_count(a); i-- > 0 && !isnan(largest);) {
        const double difference = fabs(first[i] - second[i]);
        if (!(difference <= largest)) largest = difference;
    }
    free(first);
    free(second);
    return largest;
}

uint64_t tensor_hash(reel_tensor tensor) {
    double *values = values_of(tensor);
    uint64_t hash = 0;
    for (int64_t i = reel_tensor_count(tensor); i-- > 0;) {
        uint64_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        hash = random_derive(hash, bits);
    }
    free(values);
    return hash;
}

static reel_status add_to_hash(const char *path, reel_tensor tensor, reel_role role, void *user) {
    (void)path, (void)role;
    uint64_t *hash = user;
    *hash = random_derive(*hash, tensor_hash(tensor));
    return REEL_OK;
}

uint64_t module_hash(reel_module module) {
    uint64_t hash = 0;
    ASSERT_OK(reel_module_visit(module, add_to_hash, &hash));
    return hash;
}

reel_tensor backward_through(reel_tape tape, reel_module module, reel_tensor x) {
    const reel_tensor y = reel_forward(tape, module, x);
    const reel_tensor loss = reel_mean(tape, reel_square(tape, y), REEL_ALL_AXES, false);
    ASSERT_OK(reel_backward(tape, loss));
    return loss;
}

static void copy_item(const StateItem *to, const StateItem *from) {
    ck_assert_str_eq(to->name, from->name);
    if (to->must_match) {
        ck_assert_str_eq(to->value, from->value);
    } else if (to->type == STATE_TENSOR) {
        object_claim(to->tensor);
        object_claim(from->tensor);
        ASSERT_OK(reel_assign(tensor_handle(to->tensor), tensor_handle(from->tensor)));
        object_unclaim(to->tensor);
        object_unclaim(from->tensor);
    } else {
        memcpy(to->value, from->value, sizeof(double));
    }
}

void copy_state(uint64_t to, uint64_t from, int kind) {
    void *target = object_find(to, (ObjectKind)kind), *source = object_find(from, (ObjectKind)kind);
    StateList targets = {0}, sources = {0};
    ASSERT_OK(state_list(target, &targets));
    ASSERT_OK(state_list(source, &sources));
    ck_assert_uint_eq(targets.items.count, sources.items.count);
    for (size_t i = 0; i < targets.items.count; i++)
        copy_item(&targets.items.items[i], &sources.items.items[i]);
    state_restored(target);
    state_list_free(&targets);
    state_list_free(&sources);
    object_release(target);
    object_release(source);
}

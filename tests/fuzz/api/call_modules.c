// Using, rearranging and writing modules.
#include "call_tape.h"
#include "tensors.h"

#include <string.h>

static uint64_t make_module(void) {
    const reel_conv_config conv = {.kernel = {3, 3}, .same = true};
    const reel_module module =
        reel_chain(reel_conv_new(USUAL_SIZE, USUAL_SIZE, &conv),
                   reel_batch_norm_new(USUAL_SIZE, NULL), reel_dropout_new(0.25),
                   reel_global_mean_pool_new(), reel_dense_new(USUAL_SIZE, USUAL_SIZE, NULL));
    remember(KIND_MODULE, module.id);
    if (!reel_module_to(module, home_device())) reel_module_init(module, 1);
    return module.id;
}

reel_module a_module(void) {
    return (reel_module){a_handle(KIND_MODULE, make_module)};
}

static uint64_t make_child(void) {
    const reel_module child = reel_dense_new(USUAL_SIZE, USUAL_SIZE, NULL);
    remember(KIND_MODULE, child.id);
    if (!reel_module_to(child, home_device())) reel_module_init(child, 2);
    return child.id;
}

reel_module a_child(void) {
    const reel_module child = {a_handle(KIND_MODULE, make_child)};
    if (rarely()) return (reel_module){remember(KIND_MODULE, reel_module_share(child).id)->id};
    known(child.id)->aside = true;
    return child;
}

Known *keep_layer(reel_module module, reel_shape input) {
    Known *record = KEEP(module);
    record->aside = false;
    record->inputs[0] = record->inputs[1] = input;
    const bool slow = reel_module_parameter_count(module) > 100000 && !rarely();
    if (!reel_module_to(module, home_device()) && !is_wild() && !slow)
        reel_module_init_missing(module, 3);
    return record;
}

void make_gradients(reel_tape tape, reel_module module) {
    const reel_tensor y = reel_forward(tape, module, input_for(module, 0));
    reel_backward(tape, reel_mean(tape, y, REEL_ALL_AXES, false));
}

// ---- Paths

typedef struct {
    int left;
    const char *path;
} Search;

static reel_status take_path(const char *path, reel_tensor tensor, reel_role role, void *user) {
    (void)tensor, (void)role;
    Search *search = user;
    if (search->left-- >= 0) search->path = memcpy(scratch(strlen(path) + 1), path, strlen(path));
    return REEL_OK;
}

const char *a_tensor_path(reel_module module) {
    Search search = {one_of(12), "weight"};
    reel_module_visit(module, take_path, &search);
    return a_text(search.path);
}

const char *a_child_path(reel_module module) {
    const char *path = a_tensor_path(module), *dot = path ? strrchr(path, '.') : NULL;
    return dot ? memcpy(scratch((size_t)(dot - path) + 1), path, (size_t)(dot - path))
               : a_text("0");
}

const char *a_pattern(reel_module module) {
    return a_flag() ? a_tensor_path(module)
                    : a_text((const char *[]){"*", "*bias", "[0-3].*"}[one_of(3)]);
}

static const char *a_part(reel_module module) {
    return (int[]){0, 1, 1}[one_of(3)] ? a_flag() ? a_tensor_path(module) : a_child_path(module)
                                       : NULL;
}

// A call that takes a module, called `module`, and then these arguments.
#define ON_MODULE(function, ...)                                                                   \
    FUZZ(function) {                                                                               \
        const reel_module module = a_module();                                                     \
        KEEP(function(module, __VA_ARGS__));                                                       \
    }

// ---- Using

CALL(reel_module_free, TO_FREE(a_module()))
CALL(reel_module_device, a_module())
CALL(reel_module_parameter_count, a_module())
CALL(reel_module_share, a_module())
ON_MODULE(reel_module_init, a_seed())
ON_MODULE(reel_module_init_missing, a_seed())
ON_MODULE(reel_module_init_matching, a_pattern(module), a_seed())
ON_MODULE(reel_module_to, a_device())
ON_MODULE(reel_module_cast, a_flag() ? REEL_FLOAT64 : a_float_dtype())
ON_MODULE(reel_module_freeze, a_part(module))
ON_MODULE(reel_module_unfreeze, a_part(module))
ON_MODULE(reel_module_freeze_statistics, a_part(module))
ON_MODULE(reel_module_unfreeze_statistics, a_part(module))
ON_MODULE(reel_module_recompute, a_part(module), !rarely())
ON_MODULE(reel_module_child, a_child_path(module))
ON_MODULE(reel_module_tensor, a_tensor_path(module))
ON_MODULE(reel_module_replace, a_child_path(module),
          (reel_module){a_flag() ? a_child().id : make_child()})

FUZZ(reel_module_summary) {
    const reel_module module = a_module();
    const reel_shape shape = just_shape(known(module.id)->inputs[0]);
    KEEP(reel_module_summary(module, shape, a_stream()));
}

FUZZ(reel_module_tie) {
    const reel_module module = a_module();
    const char *path = a_tensor_path(module);
    const reel_module other = a_flag() ? a_module() : (reel_module){make_module()};
    const char *other_path = a_flag() ? a_tensor_path(other) : path;
    pardon_call();
    KEEP(reel_module_tie(module, path,
                         is_wild() ? any_tensor() : reel_module_tensor(other, other_path)));
}

FUZZ(reel_module_clone) {
    const reel_module module = a_module();
    const Known original = *known(module.id);
    Known *clone = keep_layer(reel_module_clone(module), original.inputs[0]);
    clone->inputs[1] = original.inputs[1], clone->input_dtype = original.input_dtype;
}

FUZZ(reel_named) {
    const reel_module module = a_module();
    KEEP(reel_named(a_text("net"), module));
}

FUZZ(reel_forward) {
    const reel_tape tape = a_tape();
    const reel_module module = a_module();
    KEEP(reel_forward(tape, module, input_for(module, 0)));
}

reel_tensor *inputs_for(reel_module module, size_t *count) {
    *count = is_wild() ? (size_t)one_of(20) : 1 + (size_t)(one_of(8) / 2);
    reel_tensor *inputs = scratch(*count * sizeof *inputs);
    for (size_t i = 0; i < *count; i++) inputs[i] = input_for(module, i);
    *count = counted(*count);
    return OR_NULL(inputs);
}

FUZZ(reel_module_call) {
    const reel_tape tape = a_tape();
    const reel_module module = a_module();
    size_t input_count;
    reel_tensor *inputs = inputs_for(module, &input_count);
    const size_t output_count = is_wild() ? (size_t)one_of(20) : 1 + (size_t)(one_of(6) / 2);
    reel_tensor *outputs = inputs && input_count == output_count && a_flag()
                               ? inputs
                               : scratch(output_count * sizeof *outputs);
    KEEP(reel_module_call(tape, module, inputs, input_count, OR_NULL(outputs),
                          counted(output_count)));
    for (size_t i = 0; i < output_count; i++) inspect(outputs[i]);
}

FUZZ(reel_module_summary_for) {
    const reel_module module = a_module();
    size_t count;
    const reel_tensor *inputs = inputs_for(module, &count);
    KEEP(reel_module_summary_for(module, inputs, count, (size_t)a_size(1), a_stream()));
}

static reel_status visit(const char *path, reel_tensor tensor, reel_role role, void *user) {
    (void)role, (void)user;
    remember(KIND_TENSOR, tensor.id)->aside = element_count(shape_of(tensor)) > MAX_ELEMENTS;
    const reel_status status = a_verdict();
    FUZZ_REQUIRE(strlen(path) > 0);
    return status;
}

ON_MODULE(reel_module_visit, OR_NULL(visit), NULL)

// ---- Writing

static reel_status forward(const reel_call *call) {
    reel_tensor y = call->input_count ? call->inputs[0] : REEL_NONE;
    const reel_module child = reel_module_child(call->self, "child");
    if (!reel_check(child)) y = reel_forward(call->tape, child, y);
    const reel_tensor weight = reel_module_tensor(call->self, "weight");
    if (!reel_check(weight)) y = reel_mul(call->tape, y, weight);
    for (size_t i = 0; i < call->output_count; i++) call->outputs[i] = an_answer(y);
    return a_verdict();
}

FUZZ(reel_module_new) {
    reel_module_config config = {OR_NULL(forward), NULL, release, as_int32(an_index(4) - a_flag()),
                                 as_int32(an_index(3) - a_flag())};
    const reel_module_config *given = CONFIG(config);
    if (config_is_sound()) config.user = to_release(1);
    keep_layer(reel_module_new(a_text("Mine"), given), USUAL_SHAPE);
}

static const reel_tensor_config *a_tensor_config(void) {
    reel_tensor_config *config = scratch(sizeof *config);
    *config = (reel_tensor_config){(reel_init_kind)an_enum(REEL_INIT_ORTHOGONAL + 1),
                                   a_float_dtype(), a_factor(0)};
    if (rarely()) {
        config->mean = a_real(0);
        config->low = a_real(0);
        config->high = a_factor(0);
        config->fan_out = a_flag();
    }
    return CONFIG(*config);
}

static const char *a_new_name(const char *usual) {
    return a_text((const char *[]){usual, "weight", "child", "other"}[one_of(4)]);
}

CALL(reel_init_gain, an_activation())
ON_MODULE(reel_module_set_init, a_pattern(module), a_tensor_config())
ON_MODULE(reel_module_add_child, a_new_name("child"),
          (reel_module){a_flag() ? a_child().id : make_child()})
ON_MODULE(reel_module_add_parameter, a_new_name("weight"), a_shape(ANY_RANK), a_tensor_config())
ON_MODULE(reel_module_add_buffer, a_new_name("buffer"), a_shape(ANY_RANK), a_tensor_config())
ON_MODULE(reel_module_add_value, a_new_name("weight"), (reel_role)as_int32(1 + an_index(2)),
          any_tensor())

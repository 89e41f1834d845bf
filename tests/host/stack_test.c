// The stack that docs/reliability.md says is enough.
#include "core/sanitizer.h"
#include "host/tour.h"
#include "io/foreign.h"
#include "layers/tree.h"
#include "support/batches.h"
#include "support/modules.h"

#include <pthread.h>
#include <string.h>

enum { STACK_BYTES = (SANITIZED ? 2048 : 256) << 10 };

static reel_status call_inner(const reel_call *call) {
    *call->outputs =
        reel_forward(call->tape, reel_module_child(call->self, "inner"), *call->inputs);
    return REEL_OK;
}

// A callback at every level takes the most, and recomputing puts a backward pass under them all.
static void use_the_deepest_model(void) {
    reel_module model = tour_model(1);
    for (int depth = 2; depth < MAX_DEPTH; depth++) {
        const reel_module outer = reel_module_new("Outer", &(reel_module_config){call_inner});
        ASSERT_OK(reel_module_add_child(outer, "inner", model));
        model = outer;
    }
    const reel_tape tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 1});
    const reel_tensor x = noise(tape, REEL_SHAPE(2, 1, 6, 6), 1);
    ASSERT_OK(reel_onnx_export("deep.onnx", model, &x, 1, NULL));
    ASSERT_OK(reel_weights_save("deep.h5", model, NULL));
    ASSERT_OK(reel_module_recompute(model, NULL, true));
    backward_through(tape, model, x);
    reel_tape_free(tape);
    reel_module_free(model);
}

static void read_the_deepest_data_set(void) {
    const float pixels[2 * 2] = {0};
    reel_dataset dataset =
        dataset_of((Samples){pixels, REEL_SHAPE(1, 1, 2, 2), REEL_FLOAT32}, (Samples){0});
    for (;;) {
        const reel_dataset outer =
            reel_dataset_augment(dataset, &(reel_augment_config){.flip = true});
        if (reel_check(outer)) break;
        reel_dataset_free(dataset);
        dataset = outer;
    }
    const reel_loader loader =
        reel_loader_new(dataset, 1, &(reel_loader_config){.threads = REEL_NO_THREADS});
    free_epoch(read_epoch(loader));
    reel_loader_free(loader);
    reel_dataset_free(dataset);
}

// The parser of safetensors' header recurses.
static void refuse_the_deepest_header(void) {
    static char header[4096] = "{\"a\":";
    memset(header + strlen(header), '[', sizeof header - 1 - strlen(header));
    write_safetensors("deep.safetensors", header, "", 0);
    ASSERT_FAILS(reel_check(reel_archive_open("deep.safetensors", NULL)), REEL_ERROR_FORMAT, "");
}

static void *do_everything(void *unused) {
    tour("out", NULL);
    use_the_deepest_model();
    read_the_deepest_data_set();
    refuse_the_deepest_header();
    return unused;
}

START_TEST(a_small_stack_is_enough) {
    tour_prepare();
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    pthread_attr_setguardsize(&small, STACK_BYTES); // so that no frame can step over it
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, &small, do_everything, NULL), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    pthread_attr_destroy(&small);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, a_small_stack_is_enough);
}

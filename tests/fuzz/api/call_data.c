// Data sets and loaders.
#include "call_tape.h"
#include "tensors.h"

#include <stdatomic.h>
#include <string.h>

enum { USUAL_SAMPLES = 6 };

static uint64_t make_dataset(void) {
    const reel_tensor inputs =
        reel_tensor_new(with_size(USUAL_SHAPE, 0, USUAL_SAMPLES), REEL_FLOAT32, REEL_CPU);
    const int64_t classes[USUAL_SAMPLES] = {0, 1, 2, 3, 0, 1};
    const reel_tensor labels =
        reel_tensor_from(classes, sizeof classes, REEL_SHAPE(USUAL_SAMPLES), REEL_INT64, REEL_CPU);
    remember(KIND_TENSOR, labels.id), remember(KIND_TENSOR, inputs.id);
    return remember(KIND_DATASET, reel_dataset_new(inputs, labels, NULL).id)->id;
}

reel_dataset a_dataset(void) {
    return (reel_dataset){a_handle(KIND_DATASET, make_dataset)};
}

const reel_dataset_config *a_dataset_config(void) {
    reel_dataset_config *config = scratch(sizeof *config);
    config->input_divisor = a_factor(0);
    return CONFIG(*config);
}

FUZZ(reel_dataset_new) {
    const reel_tensor inputs = any_tensor();
    const reel_shape shape = shape_of(inputs), samples = REEL_SHAPE(size_along(shape, 0));
    const reel_shape shapes[] = {samples, without_axis(shape, 1), shape};
    const reel_tensor targets =
        rarely() ? REEL_NONE : tensor_of(shapes[one_of(3)], a_flag() ? a_dtype() : REEL_INT64);
    KEEP(reel_dataset_new(inputs, targets, a_dataset_config()));
}

typedef struct {
    size_t input_bytes, target_bytes;
    bool thread_safe;
    _Atomic int reads;
} Source;

// A data set may be vast, so reading it fails after a while.
static reel_status read_sample(const reel_sample *sample) {
    Source *source = sample->user;
    if (source->reads++ > 500) return reel_fail(REEL_ERROR_IO, "enough has been read");
    memset(sample->input, 1, source->input_bytes);
    if (sample->target) memset(sample->target, 0, source->target_bytes);
    return source->thread_safe ? REEL_OK : a_verdict();
}

FUZZ(reel_dataset_from_callback) {
    reel_callback_config config = {
        .input_shape = just_shape(last_axes(USUAL_SHAPE, 3 - one_of(4))),
        .target_shape = a_shape(one_of(3)),
        .input_dtype = a_dtype(),
        .target_dtype = a_flag() ? a_dtype() : REEL_INT64,
        .classes = an_amount(),
        .release = release,
        .no_targets = rarely(),
        .thread_safe = a_flag(),
    };
    const reel_callback_config *given = CONFIG(config);
    if (!config_is_sound()) {
        KEEP(reel_dataset_from_callback(a_size(1), given ? read_sample : NULL, given));
        return;
    }
    Source *source = config.user = to_release(sizeof *source);
    source->input_bytes =
        (size_t)element_count(config.input_shape) * reel_dtype_size(config.input_dtype);
    source->target_bytes =
        (size_t)element_count(config.target_shape) * reel_dtype_size(config.target_dtype);
    source->thread_safe = config.thread_safe;
    KEEP(reel_dataset_from_callback(a_size(USUAL_SAMPLES), OR_NULL(read_sample), given));
}

CALL(reel_dataset_free, TO_FREE(a_dataset()))
CALL(reel_dataset_size, a_dataset())
CALL(reel_dataset_input_shape, a_dataset())
CALL(reel_dataset_classes, a_dataset())
CALL(reel_dataset_class_name, a_dataset(), an_index(USUAL_SIZE))
CALL(reel_dataset_note, a_dataset())
CALL(reel_dataset_range, a_dataset(), an_amount(), a_size(2))

FUZZ(reel_dataset_subset) {
    const reel_dataset dataset = a_dataset();
    const size_t count = (size_t)(3 + one_of(9)) % 9;
    int64_t *indices = scratch(count * sizeof *indices);
    for (size_t i = 0; i < count; i++) indices[i] = an_index(reel_dataset_size(dataset));
    KEEP(reel_dataset_subset(dataset, OR_NULL(indices), counted(count)));
}

FUZZ(reel_dataset_split) {
    reel_dataset kept = {0}, held_out = {0};
    KEEP(
        reel_dataset_split(a_dataset(), a_real(0.3), a_seed(), OR_NULL(&kept), OR_NULL(&held_out)));
    remember(KIND_DATASET, held_out.id), remember(KIND_DATASET, kept.id);
}

FUZZ(reel_dataset_windows) {
    reel_windows_config config = {an_amount(), an_amount(), a_flag()};
    KEEP(reel_dataset_windows(a_dataset(), a_size(2), a_size(1), CONFIG(config)));
}

FUZZ(reel_dataset_augment) {
    reel_augment_config config = {.crop = (reel_crop)an_enum(4),
                                  .flip = a_flag(),
                                  .flip_vertical = a_flag(),
                                  .mask = rarely(),
                                  .cutout = an_amount()};
    if (a_flag()) config.size[0] = a_size(3), config.size[1] = a_size(3);
    if (rarely()) config.shorter_side = a_size(5);
    if (config.crop == REEL_CROP_RANDOM) config.padding = an_amount();
    if (config.crop == REEL_CROP_RANDOM_RESIZED) config.min_area = a_real(0);
    if (config.mask) config.mask_fill = a_factor(0);
    if (a_flag()) config.mean[one_of(4)] = a_real(0.5), config.std[one_of(4)] = a_real(0.5);
    if (one_of(4) == 3) config.mixup = a_factor(0.2);
    KEEP(reel_dataset_augment(a_dataset(), CONFIG(config)));
}

// ---- Loaders

static uint64_t make_loader(void) {
    const reel_loader_config config = {.device = home_device(), .threads = REEL_NO_THREADS};
    return remember(KIND_LOADER, reel_loader_new(a_dataset(), 3, &config).id)->id;
}

reel_loader a_loader(void) {
    return (reel_loader){a_handle(KIND_LOADER, make_loader)};
}

FUZZ(reel_loader_new) {
    reel_loader_config config = {a_seed(), a_device(),
                                 a_flag(), a_flag(),
                                 rarely(), a_flag() ? as_int32(an_amount()) : REEL_NO_THREADS};
    KEEP(reel_loader_new(a_dataset(), a_size(2), CONFIG(config)));
}

CALL(reel_loader_free, TO_FREE(a_loader()))
CALL(reel_loader_batches, a_loader())
CALL(reel_loader_epoch, a_loader())
CALL(reel_loader_position, a_loader())
CALL(reel_loader_samples, a_loader())
CALL(reel_loader_seek, a_loader(), an_amount())

FUZZ(reel_loader_next) {
    const reel_loader loader = a_loader();
    const reel_tape tape = a_tape();
    pardon_call(); // the end of an epoch is no failure
    for (int batches = 1 + one_of(5); batches; batches--) {
        reel_batch batch = {0};
        if (!reel_loader_next(loader, tape, OR_NULL(&batch))) continue;
        inspect(batch.target);
        KEEP(batch.input);
    }
}

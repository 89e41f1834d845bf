// The data set that frames, normalises and cuts out the pictures of another.
#include "core/memory.h"
#include "core/random.h"
#include "data/framing.h"
#include "data/mixup.h"
#include "tensor/transfer.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

enum { MAX_SIDE = 1 << 20, STATISTICS = 4, MAX_MIXUP = 1000000 };

typedef struct {
    Dataset dataset;
    reel_augment_config config; // with its defaults filled in
    bool from_file;             // whether it starts from the source's whole picture
    bool same_statistics;       // whether the first mean and std serve for every channel
    Scalar mask_fill;
} Augment;

// ---- Making a sample

// The last two axes are a height and a width, and any before them are channels.
static Raster raster_of(const Array *row) {
    const int64_t height = row->shape.size[row->shape.rank - 2];
    const int64_t width = row->shape.size[row->shape.rank - 1];
    return raster_planar(array_host_data(row), row->dtype, array_count(row) / (height * width),
                         height, width);
}

static bool fills(const Framing *framing, const Raster *result) {
    return framing->height == result->height && framing->width == result->width;
}

static reel_status place_mask(const Augment *augment, Context *cpu, uint64_t key, const Array *mask,
                              const Array *row) {
    const Raster from = raster_of(mask), result = raster_of(row);
    const Framing framing = framing_draw(&augment->config, key, from.height, from.width);
    if (!fills(&framing, &result)) TRY(array_fill(cpu, row, augment->mask_fill));
    if (!framing.height || !framing.width) return REEL_OK;
    const Raster to = framing_target(&framing, result);
    resize_nearest(&from, framing.window, &to);
    return REEL_OK;
}

static reel_status place_picture(const Augment *augment, uint64_t key, const Raster *from,
                                 const Array *row) {
    const Raster result = raster_of(row);
    const Framing framing = framing_draw(&augment->config, key, from->height, from->width);
    if (!fills(&framing, &result)) memset(result.data, 0, array_bytes(row));
    if (!framing.height || !framing.width) return REEL_OK;
    const Raster to = framing_target(&framing, result);
    return resize_bilinear(from, framing.window, &to);
}

static reel_status place_file(const Augment *augment, uint64_t key, int64_t index,
                              const Array *row) {
    const Dataset *source = augment->dataset.source;
    Raster picture;
    void *owned = NULL;
    reel_status status =
        source->read_picture(source, index, framing_least_side(&augment->config), &picture, &owned);
    if (!status) status = place_picture(augment, key, &picture, row);
    memory_free(owned);
    return status;
}

static reel_status place_input(const Augment *augment, Context *cpu, uint64_t key,
                               const Array *input, const Array *row) {
    Array pixels;
    TRY(array_densify(cpu, input, input->dtype == REEL_UINT8 ? REEL_UINT8 : REEL_FLOAT32,
                      layout_row_major(), &pixels));
    const Raster picture = raster_of(&pixels);
    const reel_status status = place_picture(augment, key, &picture, row);
    array_release(&pixels);
    return status;
}

static void normalise(const Augment *augment, const Raster *picture) {
    for (int64_t channel = 0; channel < picture->channels; channel++) {
        const int64_t which = augment->same_statistics ? 0 : channel;
        const float mean = (float)augment->config.mean[which],
                    std = (float)augment->config.std[which];
        if (mean == 0 && std == 1) continue;
        float *plane = (float *)picture->data + channel * picture->channel_step;
        for (int64_t i = 0; i < picture->channel_step; i++) plane[i] = (plane[i] - mean) / std;
    }
}

static void cut_out(int64_t side, uint64_t key, const Raster *picture) {
    const int64_t top = random_below(key, 0, picture->height) - side / 2;
    const int64_t left = random_below(key, 1, picture->width) - side / 2;
    const int64_t first = max64(left, 0), count = min64(left + side, picture->width) - first;
    for (int64_t channel = 0; channel < picture->channels; channel++) {
        float *plane = (float *)picture->data + channel * picture->channel_step;
        for (int64_t y = max64(top, 0); y < min64(top + side, picture->height); y++)
            memset(plane + y * picture->row_step + first, 0, (size_t)count * sizeof *plane);
    }
}

// `room` holds a sample of the source. A target that is no mask goes straight to its row.
static reel_status make_sample(const Dataset *dataset, Context *cpu, uint64_t key, int64_t index,
                               const Array room[MAX_FIELDS], const Array row[MAX_FIELDS]) {
    const Augment *augment = (const Augment *)dataset;
    const Dataset *source = dataset->source;
    const Array *input = &row[FIELD_INPUT], *target = &row[FIELD_TARGET];
    const bool masked = augment->config.mask && target->storage;
    Array read[MAX_FIELDS] = {[FIELD_TARGET] = masked ? room[FIELD_TARGET] : *target};
    if (input->storage && !augment->from_file) read[FIELD_INPUT] = room[FIELD_INPUT];
    if (read[FIELD_INPUT].storage || target->storage)
        TRY(source->gather(source, cpu, key, &index, read));

    key = dataset_sample_key(dataset, key, index);
    if (masked) TRY(place_mask(augment, cpu, key, &read[FIELD_TARGET], target));
    if (!input->storage) return REEL_OK;
    TRY(augment->from_file ? place_file(augment, key, index, input)
                           : place_input(augment, cpu, key, &read[FIELD_INPUT], input));
    const Raster picture = raster_of(input);
    normalise(augment, &picture);
    if (augment->config.cutout) cut_out(augment->config.cutout, random_derive(key, 0), &picture);
    return REEL_OK;
}

static reel_status gather(const Dataset *dataset, Context *cpu, uint64_t key,
                          const int64_t *indices, const Array batch[MAX_FIELDS]) {
    return dataset_gather_each(dataset, cpu, key, indices, batch, make_sample, 1);
}

// ---- Checking the config

static reel_status check_pictures(const Field *input) {
    const reel_shape *shape = &input->shape;
    if (shape->rank != 3 || shape_count(shape) == 0 ||
        max64(shape->size[1], shape->size[2]) > MAX_SIDE)
        return fail(REEL_ERROR_SHAPE,
                    "an input is %s, but a picture is [channels, height, width], with sides from 1 "
                    "to %d",
                    SHAPE_TEXT(shape), MAX_SIDE);
    if (input->dtype == REEL_UINT8 || dtype_is_float(input->dtype)) return REEL_OK;
    return fail(REEL_ERROR_DTYPE, "the inputs are %s, but pictures are uint8 or floating",
                reel_dtype_name(input->dtype));
}

static reel_status check_range(const char *name, double value, double low, double high) {
    if (value >= low && value <= high) return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT, "%s is %.10g, but must be from %.10g to %.10g", name, value,
                low, high);
}

static reel_status check_crop(const reel_augment_config *config) {
    TRY(check_range("the height", (double)config->size[0], 1, MAX_SIDE));
    TRY(check_range("the width", (double)config->size[1], 1, MAX_SIDE));
    TRY(check_range("crop", config->crop, REEL_CROP_NONE, REEL_CROP_RANDOM_RESIZED));
    TRY(check_range("shorter_side", (double)config->shorter_side, 0, MAX_SIDE));
    TRY(check_range("padding", (double)config->padding, 0, MAX_SIDE));
    TRY(check_range("min_area", config->min_area, 0, 1));
    if (config->shorter_side && config->crop != REEL_CROP_CENTER &&
        config->crop != REEL_CROP_RANDOM)
        return fail(REEL_ERROR_ARGUMENT, "shorter_side needs REEL_CROP_CENTER or REEL_CROP_RANDOM");
    if (config->padding && config->crop != REEL_CROP_RANDOM)
        return fail(REEL_ERROR_ARGUMENT, "padding needs REEL_CROP_RANDOM");
    if (config->min_area != 0 && config->crop != REEL_CROP_RANDOM_RESIZED)
        return fail(REEL_ERROR_ARGUMENT, "min_area needs REEL_CROP_RANDOM_RESIZED");
    return REEL_OK;
}

static reel_status settle_statistics(Augment *augment, int64_t channels) {
    double *mean = augment->config.mean, *std = augment->config.std;
    int given = 0;
    bool divides = false;
    for (int i = 0; i < STATISTICS; i++) {
        if (mean[i] != 0 || std[i] != 0) given = i + 1;
        divides |= std[i] != 0;
    }
    augment->same_statistics = given <= 1;
    if (given > 1 && given != channels)
        return fail(REEL_ERROR_SHAPE,
                    "mean and std are for %d channels, but the pictures have %" PRId64, given,
                    channels);
    for (int i = 0; i < max64(given, 1); i++) {
        if (!divides) std[i] = 1;
        TRY(check_range("a mean", mean[i], -FLT_MAX, FLT_MAX));
        TRY(check_range("a std", std[i], FLT_MIN, FLT_MAX));
    }
    return REEL_OK;
}

static reel_status settle_mask(Augment *augment) {
    const Dataset *source = augment->dataset.source;
    if (source->field_count == 1)
        return fail(REEL_ERROR_ARGUMENT, "the data set has no targets to be masks");
    Field *mask = &augment->dataset.fields[FIELD_TARGET];
    const reel_shape *picture = &source->fields[FIELD_INPUT].shape;
    int64_t *sides = mask->shape.rank < 2 ? NULL : &mask->shape.size[mask->shape.rank - 2];
    if (!sides || sides[0] != picture->size[1] || sides[1] != picture->size[2])
        return fail(REEL_ERROR_SHAPE, "a mask is %s, but its picture is %s",
                    SHAPE_TEXT(&mask->shape), SHAPE_TEXT(picture));
    memcpy(sides, augment->config.size, sizeof augment->config.size);
    TRY(field_check(mask));
    return scalar_from(augment->config.mask_fill, mask->dtype, &augment->mask_fill);
}

static reel_status settle(Augment *augment) {
    reel_augment_config *config = &augment->config;
    Field *input = &augment->dataset.fields[FIELD_INPUT];
    TRY(CHECK_RESERVED(config));
    TRY(check_pictures(input));
    const bool sized = config->size[0] || config->size[1];
    if (!sized) memcpy(config->size, &input->shape.size[1], sizeof config->size);
    TRY(check_crop(config));
    if (config->min_area == 0) config->min_area = 0.08;
    TRY(settle_statistics(augment, input->shape.size[0]));
    TRY(check_range("cutout", (double)config->cutout, 0, MAX_SIDE));
    if (config->mixup != 0) TRY(check_range("mixup", config->mixup, 1.0 / MAX_MIXUP, MAX_MIXUP));
    if (config->mask) TRY(settle_mask(augment));

    const bool scales = config->crop == REEL_CROP_RANDOM_RESIZED || config->shorter_side ||
                        (config->crop == REEL_CROP_NONE && sized);
    augment->from_file = scales && !config->mask && augment->dataset.source->read_picture;
    augment->dataset.slow = true;
    *input =
        (Field){REEL_FLOAT32, REEL_SHAPE(input->shape.size[0], config->size[0], config->size[1])};
    return field_check(input);
}

reel_dataset reel_dataset_augment(reel_dataset dataset, const reel_augment_config *config) {
    static const ObjectType type = {.kind = KIND_DATASET, .destroy = dataset_destroy_object};
    Dataset *source = dataset_acquire(dataset), *made = NULL;
    Augment *augment = source ? dataset_derive(&type, sizeof *augment, source, gather) : NULL;
    if (augment && config) augment->config = *config;
    if (augment && !settle(augment))
        made = augment->config.mixup == 0 ? object_retain(augment)
                                          : mixup_new(&augment->dataset, augment->config.mixup);
    object_release(augment);
    return dataset_publish(made, source, __func__);
}

#include "data/files/pictures.h"

#include "io/file.h"
#include "io/file_tensor.h"
#include "io/picture.h"

#include <inttypes.h>
#include <string.h>

// The decoder's own shrinking is coarse, so it leaves at least this factor to the resize.
enum { DEFAULT_SIDE = 224, MAX_SIDE = 16384, OVERSIZE = 2 };
#define LEAST_CROP 0.01

// Smaller pictures are quick to decode. A cache's form is a least side, or else the input itself.
enum { LARGE_PIXELS = 1 << 19, DEFAULT_CACHE_BYTES = 1 << 30, PREPARED = 0 };

static reel_status settle_config(const reel_image_config *given, reel_image_config *config) {
    *config = given ? *given : (reel_image_config){0};
    if (!config->height) config->height = DEFAULT_SIDE;
    if (!config->width) config->width = config->height;
    if (!config->channels) config->channels = 3;
    if (config->crop == 0) config->crop = 1;
    if (!config->cache_bytes) config->cache_bytes = DEFAULT_CACHE_BYTES;
    if (min64(config->height, config->width) < 1 || max64(config->height, config->width) > MAX_SIDE)
        return fail(REEL_ERROR_ARGUMENT,
                    "height and width are %" PRId64 " and %" PRId64 ", but must be from 1 to %d",
                    config->height, config->width, MAX_SIDE);
    if (!(config->crop >= LEAST_CROP && config->crop <= 1))
        return fail(REEL_ERROR_ARGUMENT, "crop is %g, but must be from %g to 1", config->crop,
                    LEAST_CROP);
    if (config->cache_bytes < REEL_NO_CACHE)
        return fail(REEL_ERROR_ARGUMENT,
                    "cache_bytes is %" PRId64 ", but must be a size or REEL_NO_CACHE",
                    config->cache_bytes);
    TRY(check_picture_channels(config->channels));
    return CHECK_RESERVED(config);
}

// ---- Preparing one picture

// What a picture must cover once it is scaled.
static PictureSize size_to_cover(const reel_image_config *config) {
    return (PictureSize){(int64_t)((double)config->height / config->crop),
                         (int64_t)((double)config->width / config->crop)};
}

// Rounded to even, as in Python.
static int64_t half_of(int64_t value) {
    return value / 2 + (value % 4 == 3);
}

static Window centre_window(const reel_image_config *config, const Picture *picture) {
    PictureSize scaled = size_to_cover(config);
    const PictureSize full = picture->full;
    scaled = (PictureSize){max64(scaled.height, scaled.width * full.height / full.width),
                           max64(scaled.width, scaled.height * full.width / full.height)};
    const double down = (double)picture->size.height / (double)scaled.height;
    const double across = (double)picture->size.width / (double)scaled.width;
    return (Window){(double)half_of(scaled.height - config->height) * down,
                    (double)half_of(scaled.width - config->width) * across,
                    (double)config->height * down, (double)config->width * across};
}

static Raster raster_of(const Picture *picture) {
    return raster_interleaved(picture->data, REEL_UINT8, picture->channels, picture->size.height,
                              picture->size.width);
}

static reel_status prepare_picture(const reel_image_config *config, const char *path, float *input,
                                   PictureSize *full) {
    const PictureSize cover = size_to_cover(config);
    const PictureRequest request = {config->channels,
                                    .enough = {OVERSIZE * cover.height, OVERSIZE * cover.width}};
    Picture picture;
    TRY(picture_read(path, &request, &picture));
    *full = picture.full;
    const Raster from = raster_of(&picture);
    const Raster to =
        raster_planar(input, REEL_FLOAT32, config->channels, config->height, config->width);
    const reel_status status = resize_bilinear(&from, centre_window(config, &picture), &to);
    memory_free(picture.data);
    return status;
}

// `full` is the size of its picture, or zero if that was not read.
static reel_status prepare_mask(const reel_image_config *config, const char *path, PictureSize full,
                                int64_t *target) {
    Picture mask;
    TRY(picture_read(path, &(PictureRequest){1, .labels = true}, &mask));
    uint8_t *bytes = (uint8_t *)target;
    const Raster from = raster_of(&mask);
    const Raster to = raster_planar(bytes, REEL_UINT8, 1, config->height, config->width);
    resize_nearest(&from, centre_window(config, &mask), &to);
    memory_free(mask.data);
    for (int64_t i = config->height * config->width - 1; i >= 0; i--)
        target[i] = config->binary_masks ? bytes[i] != 0 : bytes[i];
    if (!full.height || (full.height == mask.full.height && full.width == mask.full.width))
        return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "the mask is %" PRId64 " wide and %" PRId64
                " high, but its picture, once upright, is %" PRId64 " and %" PRId64,
                mask.full.width, mask.full.height, full.width, full.height);
}

reel_tensor reel_image_prepare(const char *path, const reel_image_config *config) {
    reel_image_config settings;
    Context cpu = {0};
    Array input = {0};
    if (settle_config(config, &settings) || context_open(&cpu, REEL_CPU) ||
        array_new(&cpu, &REEL_SHAPE(settings.channels, settings.height, settings.width),
                  REEL_FLOAT32, layout_row_major(), &input) ||
        prepare_picture(&settings, path, array_host_data(&input), &(PictureSize){0}))
        array_release(&input);
    context_close(&cpu);
    return file_tensor_publish(__func__, path, &input);
}

// ---- The data set

static bool is_large(PictureSize size) {
    return size.height * size.width >= LARGE_PIXELS;
}

static reel_status make_input(const Pictures *source, int64_t index, const Array *row,
                              PictureSize *full) {
    const CacheKey key = {index, PREPARED};
    const Picture *kept = picture_cache_find(source->cache, key);
    void *input = array_host_data(row);
    if (kept) {
        memcpy(input, kept->data, array_bytes(row));
        *full = kept->full;
        return REEL_OK;
    }
    TRY(prepare_picture(&source->config, source->pictures.items[index], input, full));
    if (is_large(*full))
        picture_cache_offer(source->cache, key, &(Picture){input, .full = *full}, array_bytes(row));
    return REEL_OK;
}

static reel_status gather_one(const Pictures *source, int64_t index, const Array row[MAX_FIELDS]) {
    const char *path = source->pictures.items[index];
    PictureSize full = {0};
    if (row[FIELD_INPUT].storage)
        TRY(blame_file(path, make_input(source, index, &row[FIELD_INPUT], &full)));
    if (!row[FIELD_TARGET].storage) return REEL_OK;
    int64_t *target = array_host_data(&row[FIELD_TARGET]);
    if (source->masks.count) {
        path = source->masks.items[index];
        return blame_file(path, prepare_mask(&source->config, path, full, target));
    }
    *target = source->labels.items[index];
    return REEL_OK;
}

static reel_status gather(const Dataset *dataset, Context *cpu, uint64_t key,
                          const int64_t *indices, const Array batch[MAX_FIELDS]) {
    (void)cpu, (void)key;
    for (int64_t i = 0; i < batch_count(batch); i++) {
        Array row[MAX_FIELDS];
        batch_rows(batch, i, 1, row);
        TRY(gather_one((const Pictures *)dataset, indices[i], row));
    }
    return REEL_OK;
}

// Down to that shorter side, as by torchvision's Resize, if that saves much. After a failure too,
// the picture has data to free.
static reel_status shrink(Picture *picture, int64_t side) {
    const PictureSize size = picture->size, full = picture->full;
    if (4 * min64(size.height, size.width) < 5 * side) return REEL_OK;
    const int64_t shorter = min64(full.height, full.width);
    Picture small = {.full = full};
    TRY(picture_allocate(&small, picture->channels,
                         (PictureSize){side * full.height / shorter, side * full.width / shorter}));
    const Raster from = raster_of(picture), to = raster_of(&small);
    const reel_status status =
        resize_bilinear(&from, (Window){0, 0, (double)size.height, (double)size.width}, &to);
    memory_free(picture->data);
    *picture = small;
    return status;
}

// A large picture is shrunk whether or not it is kept, so that samples do not depend on the cache.
static reel_status read_shrunk(const Pictures *source, CacheKey key, Picture *picture) {
    const PictureRequest request = {source->config.channels, .enough = {key.form, key.form}};
    TRY(picture_read(source->pictures.items[key.index], &request, picture));
    if (!is_large(picture->full)) return REEL_OK;
    TRY(shrink(picture, key.form));
    picture_cache_offer(source->cache, key, picture, picture_bytes(picture));
    return REEL_OK;
}

static reel_status read_picture(const Dataset *dataset, int64_t index, int64_t least_side,
                                Raster *raster, void **owned) {
    const Pictures *source = (const Pictures *)dataset;
    const CacheKey key = {index, least_side};
    const Picture *kept = picture_cache_find(source->cache, key);
    Picture fresh = {0};
    const reel_status status = kept ? REEL_OK : read_shrunk(source, key, &fresh);
    *raster = raster_of(kept ? kept : &fresh);
    *owned = fresh.data;
    return blame_file(source->pictures.items[index], status);
}

static void destroy(Object *object) {
    Pictures *source = (Pictures *)object;
    names_free(&source->pictures);
    names_free(&source->masks);
    memory_free(source->labels.items);
    picture_cache_free(source->cache);
    dataset_destroy(&source->dataset);
}

reel_status pictures_new(const reel_image_config *config, bool with_masks, Pictures **made) {
    static const ObjectType type = {.kind = KIND_DATASET, .destroy = destroy};
    reel_image_config settings;
    TRY(settle_config(config, &settings));
    Pictures *source = *made = object_new(&type, sizeof *source + sizeof(PictureCache));
    if (!source) return last_failure();
    source->cache = (PictureCache *)(source + 1);
    source->cache->limit = settings.cache_bytes;
    source->config = settings;
    Dataset *dataset = &source->dataset;
    dataset->gather = gather;
    dataset->slow = true;
    // A crop from the whole picture would no longer match its mask.
    dataset->read_picture = with_masks ? NULL : read_picture;
    dataset->classes = with_masks && settings.binary_masks ? 2 : 0;
    dataset->field_count = MAX_FIELDS;
    dataset->fields[FIELD_INPUT] =
        (Field){REEL_FLOAT32, REEL_SHAPE(settings.channels, settings.height, settings.width)};
    dataset->fields[FIELD_TARGET] =
        (Field){REEL_INT64, with_masks ? REEL_SHAPE(settings.height, settings.width) : REEL_SCALAR};
    return REEL_OK;
}

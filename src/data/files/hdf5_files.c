// Images in one HDF5 file, or in one for each split.
#include "data/files/source.h"
#include "data/hdf5_dataset.h"
#include "io/file.h"
#include "io/picture.h"

static reel_status gather_reshaped(const Dataset *dataset, Context *cpu, uint64_t key,
                                   const int64_t *indices, const Array batch[MAX_FIELDS]) {
    Array rows[MAX_FIELDS] = {batch[FIELD_INPUT], batch[FIELD_TARGET]};
    Field stack;
    TRY(field_stack(&dataset->source->fields[FIELD_INPUT], batch_count(batch), &stack));
    rows[FIELD_INPUT].shape = stack.shape;
    array_set_dense_strides(&rows[FIELD_INPUT], layout_row_major());
    return dataset->source->gather(dataset->source, cpu, key, indices, rows);
}

// Grey images may come without their axis of channels, or as rows of a square's pixels.
static reel_status shape_as_images(Dataset **made) {
    static const ObjectType type = {.kind = KIND_DATASET, .destroy = dataset_destroy_object};
    const Field *input = &(*made)->fields[FIELD_INPUT];
    const int64_t *size = input->shape.size, side = square_side(size[0]);
    const int rank = input->shape.rank;
    if (input->dtype != REEL_FLOAT32 || !(rank == 3 || rank == 2 || (rank == 1 && side)))
        return fail(REEL_ERROR_SHAPE,
                    "the inputs are %s %s, and no images: use reel_hdf5_dataset_read",
                    reel_dtype_name(input->dtype), SHAPE_TEXT(&input->shape));
    if (rank == 3) return REEL_OK;
    Dataset *images = dataset_derive(&type, sizeof *images, *made, gather_reshaped);
    if (!images) return last_failure();
    images->fields[FIELD_INPUT].shape =
        rank == 2 ? REEL_SHAPE(1, size[0], size[1]) : REEL_SHAPE(1, side, side);
    object_release(*made);
    *made = images;
    return REEL_OK;
}

static reel_status read_split(Context *cpu, const Source *source, int split, Dataset **made) {
    static const reel_split splits[SPLITS] = {REEL_SPLIT_TRAIN, REEL_SPLIT_TEST,
                                              REEL_SPLIT_VALIDATION};
    (void)cpu;
    const char *path = source->paths[split][FIELD_INPUT];
    *made = hdf5_dataset_new(path, splits[split], NULL, true, &(bool){false});
    return blame_file(path, *made ? shape_as_images(made) : last_failure());
}

reel_status find_hdf5(const Folder *folder, const char *set, Source *source) {
    return find_named(folder, set, &(Naming){HDF5_ENDINGS, NULL, read_split}, source);
}

reel_status find_in_hdf5(const char *path, Source *source) {
    bool has_test;
    const reel_hdf5_config load_nothing = {.memory_bytes = 1};
    Dataset *probe = hdf5_dataset_new(path, REEL_SPLIT_TEST, &load_nothing, true, &has_test);
    if (!probe) return blame_file(path, last_failure());
    object_release(probe);
    source->read = read_split;
    for (int split = 0; split < (has_test ? SPLITS : 1); split++) {
        source->paths[split][FIELD_INPUT] = memory_copy_text(path);
        if (!source->paths[split][FIELD_INPUT]) return REEL_ERROR_MEMORY;
    }
    return REEL_OK;
}

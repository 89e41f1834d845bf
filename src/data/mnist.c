// Finding and reading the four files of MNIST, under the names that downloads give them.
#include "core/memory.h"
#include "data/dataset.h"
#include "io/file.h"
#include "io/stored.h"
#include "tensor/transfer.h"

#include <errno.h>
#include <inttypes.h>
#include <reel/data.h>
#include <sys/stat.h>

typedef struct {
    const char *content; // "images" or "labels"
    int rank;
    char *path;
    Array array;
} Part;

typedef struct {
    const char *folder, *split;
    Part images, labels;
} Reading;

// ---- Finding the files

// Sets the part's path if `folder` holds its file. Some archives unpack each file into a folder of
// the same name, which is searched if `descend`.
static reel_status find_part(const char *folder, const char *split, bool descend, Part *part) {
    for (int spelling = 0; spelling < 4 && !part->path; spelling++) {
        char *path = memory_format("%s/%s-%s%cidx%d-ubyte%s", folder, split, part->content,
                                   spelling & 1 ? '.' : '-', part->rank, spelling & 2 ? ".gz" : "");
        if (!path) return REEL_ERROR_MEMORY;
        struct stat facts;
        reel_status status = REEL_OK;
        if (stat(path, &facts)) {
            if (errno != ENOENT && errno != ENOTDIR) status = fail_system("search the folder");
        } else if (S_ISREG(facts.st_mode)) {
            part->path = path;
            break;
        } else if (descend) {
            status = find_part(path, split, false, part);
        }
        memory_free(path);
        TRY(status);
    }
    return REEL_OK;
}

static reel_status fail_to_find(const Reading *reading, const Part *part, const char *where) {
    return fail(REEL_ERROR_NOT_FOUND,
                "found no %s: looked for %s-%s-idx%d-ubyte and %s-%s.idx%d-ubyte, each also with "
                ".gz or inside a folder of such a name, %s",
                part->content, reading->split, part->content, part->rank, reading->split,
                part->content, part->rank, where);
}

// Images and labels come from one place, and images in a second place are not passed over.
static reel_status search(Reading *reading, const char *place) {
    char *folder = memory_format("%s%s", reading->folder, place);
    if (!folder) return REEL_ERROR_MEMORY;
    Part images = {reading->images.content, reading->images.rank};
    reel_status status = find_part(folder, reading->split, true, &images);
    if (images.path && reading->images.path) {
        status =
            fail(REEL_ERROR_ARGUMENT, "found both %s and %s: give the folder of the one wanted",
                 reading->images.path, images.path);
        memory_free(images.path);
    } else if (images.path) {
        reading->images = images;
        status = find_part(folder, reading->split, true, &reading->labels);
        if (!status && !reading->labels.path)
            status = fail_to_find(reading, &reading->labels, "beside the images");
    }
    memory_free(folder);
    return status;
}

static reel_status find_parts(Reading *reading) {
    TRY(check_path(reading->folder));
    struct stat facts;
    if (stat(reading->folder, &facts)) return fail_system("open the folder");
    if (!S_ISDIR(facts.st_mode))
        return fail(REEL_ERROR_ARGUMENT, "this is not a folder: give the one that holds the files");
    TRY(search(reading, ""));
    if (reading->images.path) return REEL_OK;
    static const char *const places[] = {"/raw", "/MNIST/raw", "/FashionMNIST/raw"};
    for (size_t i = 0; i < REEL_COUNT(places); i++) TRY(search(reading, places[i]));
    if (reading->images.path) return REEL_OK;
    return fail_to_find(reading, &reading->images,
                        "here and under raw, MNIST/raw and FashionMNIST/raw");
}

// ---- Reading them

static reel_status read_part(Context *cpu, Part *part, bool takes_int64, const char *expected) {
    const Array *array = &part->array;
    StoredArray stored;
    reel_status status = stored_open(part->path, idx_read_header, &stored);
    if (!status) status = stored_read(cpu, &stored, &part->array);
    stream_close(&stored.stream);
    if (!status && (array->shape.rank != part->rank ||
                    !(array->dtype == REEL_UINT8 || (takes_int64 && array->dtype == REEL_INT64))))
        status =
            fail(REEL_ERROR_FORMAT, "the file holds %s %s, but %s are %s",
                 reel_dtype_name(array->dtype), SHAPE_TEXT(&array->shape), part->content, expected);
    return status ? error_locate_file("reel_mnist_read", part->path) : REEL_OK;
}

static reel_status read_parts(Context *cpu, Reading *reading) {
    Part *images = &reading->images, *labels = &reading->labels;
    TRY(read_part(cpu, images, false, "uint8 [count, height, width]"));
    TRY(read_part(cpu, labels, true, "integers [count]"));
    const int64_t *size = images->array.shape.size;
    if (size[0] != labels->array.shape.size[0])
        return fail(REEL_ERROR_FORMAT, "%s has %" PRId64 " images, but %s has %" PRId64 " labels",
                    images->path, size[0], labels->path, labels->array.shape.size[0]);
    images->array.shape = REEL_SHAPE(size[0], 1, size[1], size[2]);
    array_set_dense_strides(&images->array, layout_row_major());

    Array wide;
    TRY(array_densify(cpu, &labels->array, REEL_INT64, layout_row_major(), &wide));
    array_release(&labels->array);
    labels->array = wide;
    return REEL_OK;
}

reel_dataset reel_mnist_read(const char *folder, reel_split split) {
    Reading reading = {
        folder, split == REEL_SPLIT_TRAIN ? "train" : "t10k", {"images", 3}, {"labels", 1}};
    Context cpu = {0};
    reel_status status = REEL_OK;
    if (split != REEL_SPLIT_TRAIN && split != REEL_SPLIT_TEST)
        status = fail(REEL_ERROR_ARGUMENT,
                      "the split is %d, not REEL_SPLIT_TRAIN or REEL_SPLIT_TEST", (int)split);
    if (!status) status = find_parts(&reading);
    if (!status) status = context_open(&cpu, REEL_CPU);
    if (!status) status = read_parts(&cpu, &reading);
    Dataset *dataset =
        status ? NULL : array_dataset_new(&reading.images.array, &reading.labels.array, UINT8_MAX);
    if (!dataset) error_locate_file(__func__, folder);
    context_close(&cpu);
    array_release(&reading.images.array);
    array_release(&reading.labels.array);
    memory_free(reading.images.path);
    memory_free(reading.labels.path);
    return (reel_dataset){object_publish(dataset)};
}

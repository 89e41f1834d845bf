// Arrays, pictures, tables and data sets in files. The readers' own targets damage the contents;
// here a file is sound, but may be of another kind.
#include "tensors.h"

#include <sys/stat.h>

const char *a_path(const char *usual) {
    static const char *const wild[] = {"",      "none/a.h5", "a.h5",          "a.npy",
                                       "a.png", "a.csv",     "a.onnx",        "a",
                                       "a.svg", "\xff\n",    "a.safetensors", "classes"};
    const unsigned choice = choose();
    if (choice >= 252) return choice % 2 ? NULL : "";
    return fuzz_path(choice < FIRST_WILD ? usual : wild[choice % REEL_COUNT(wild)]);
}

static reel_tensor a_picture(void) {
    const int64_t channels = just((int64_t[]){3, 1, 4}[one_of(3)]);
    return tensor_of(REEL_SHAPE(channels, a_size(5), a_size(6)), a_flag() ? a_dtype() : REEL_UINT8);
}

// Each of these writes a file, and returns its path or another.

static const char *an_npy_file(const char *name, reel_tensor tensor) {
    pardon_call();
    reel_npy_write(fuzz_path(name), tensor);
    return a_path(name);
}

static const char *a_picture_file(const char *name) {
    pardon_call();
    reel_image_write(fuzz_path(name), a_picture());
    return a_path(name);
}

static const char *a_folder(const char *name, const char *picture) {
    mkdir(fuzz_path(name), 0700);
    a_picture_file(picture);
    return a_path(name);
}

static const char *class_folders(void) {
    mkdir(fuzz_path("classes"), 0700);
    a_folder("classes/cat", "classes/cat/1.png"), a_folder("classes/dog", "classes/dog/1.png");
    return a_path("classes");
}

static const char *idx_folder(void) {
    static const uint8_t images[] = {0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0, 2, 1, 2, 3, 4};
    static const uint8_t labels[] = {0, 0, 8, 1, 0, 0, 0, 2, 1, 0};
    mkdir(fuzz_path("idx"), 0700);
    fuzz_file("idx/train-images-idx3-ubyte", images, sizeof images);
    fuzz_file("idx/train-labels-idx1-ubyte", labels, sizeof labels);
    return a_path("idx");
}

static const char *a_table_file(void) {
    static const char table[] = "label,b,c,d,e\n1,0,2,3,4\n0,5,6,7,255\n1,9,8,7,6\n";
    fuzz_file("a.csv", table, sizeof table - 1);
    return a_path("a.csv");
}

static const char *an_hdf5_file(void) {
    const reel_tensor x = tensor_of(REEL_SHAPE(3, a_size(1), a_size(5), a_size(5)), a_dtype());
    const reel_tensor y = rarely() ? any_tensor() : indices_of(REEL_SHAPE(3), 2);
    pardon_call();
    reel_archive_save(fuzz_path("a.h5"), (const char *[]){"x", "y"}, (reel_tensor[]){x, y}, 2);
    return a_path("a.h5");
}

static reel_split a_split(void) {
    return (reel_split)as_int32(1 + (rarely() ? an_index(3) : 0));
}

static reel_csv_config a_csv_config(void) {
    if (!a_flag()) return (reel_csv_config){0};
    return (reel_csv_config){
        .ignore = rarely() ? some_texts((size_t)one_of(5)) : NULL,
        .skip_lines = an_amount(),
        .header = (reel_csv_header)an_enum(3),
        .dtype = a_float_dtype(),
        .separator = (char)(rarely() ? choose() : 0),
        .decimal_mark = (char)(rarely() ? choose() : 0),
        .index_column = rarely(),
        .allow_missing = a_flag(),
        .labels = (reel_csv_labels)an_enum(3),
        .label = rarely() ? a_text("b") : NULL,
        .label_column = an_amount(),
    };
}

// It is always given, since the default size would take most of the program's memory.
static reel_image_config an_image_config(void) {
    return (reel_image_config){a_size(USUAL_SIZE),       an_amount(), a_real(0), an_amount() - 1,
                               as_int32(just(a_flag())), a_flag(),    rarely()};
}

CALL(reel_npy_write, a_path("a.npy"), any_tensor())
CALL(reel_npy_read, an_npy_file("a.npy", any_tensor()))
CALL(reel_image_write, a_path("a.png"), a_picture())
CALL(reel_image_read, a_picture_file("a.png"), as_int32(just(3 - 2 * a_flag())))
CALL(reel_mnist_read, idx_folder(), a_split())

FUZZ(reel_idx_read) {
    idx_folder();
    KEEP(reel_idx_read(a_path("idx/train-images-idx3-ubyte")));
}

// A call that takes these arguments and then a config.
#define WITH_CONFIG(function, type, value, ...)                                                    \
    FUZZ(function) {                                                                               \
        type config = value;                                                                       \
        KEEP(function(__VA_ARGS__, CONFIG(config)));                                               \
    }

WITH_CONFIG(reel_csv_read, reel_csv_config, a_csv_config(), a_table_file())
WITH_CONFIG(reel_csv_dataset_read, reel_csv_config, a_csv_config(), a_table_file())
WITH_CONFIG(reel_image_prepare, reel_image_config, an_image_config(), a_picture_file("a.png"))
WITH_CONFIG(reel_image_folder_read, reel_image_config, an_image_config(), class_folders())

FUZZ(reel_mask_folders_read) {
    const char *images = a_folder("images", "images/1.png");
    mkdir(fuzz_path("masks"), 0700);
    reel_image_write(fuzz_path("masks/1.png"), tensor_of(REEL_SHAPE(5, 6), REEL_UINT8));
    reel_image_config config = an_image_config();
    KEEP(reel_mask_folders_read(images, a_path("masks"), CONFIG(config)));
}

FUZZ(reel_npy_dataset_read) {
    const reel_tensor x = any_tensor(), y = indices_of(REEL_SHAPE(size_along(shape_of(x), 0)), 3);
    KEEP(reel_npy_dataset_read(an_npy_file("a.npy", x), an_npy_file("b.npy", y),
                               a_dataset_config()));
}

FUZZ(reel_hdf5_dataset_read) {
    reel_hdf5_config config = {
        a_text(NULL), a_text(NULL), (reel_channel_axis)an_enum(4), (reel_target_kind)an_enum(4),
        a_factor(0),  an_amount()};
    KEEP(reel_hdf5_dataset_read(an_hdf5_file(), a_split(), CONFIG(config)));
}

FUZZ(reel_dataset_read) {
    const char *(*const sources[])(void) = {idx_folder, class_folders, a_table_file, an_hdf5_file};
    reel_source_config config = {an_image_config(), a_csv_config(), a_real(0), a_seed(), rarely()};
    KEEP(reel_dataset_read(sources[one_of(4)](), a_split(), CONFIG(config)));
}

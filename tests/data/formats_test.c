// Data sets from IDX, CIFAR, .npy and CSV files, and recognising them.
#include "sources.h"
#include "support/caps.h"

#include <reel/archive.h>
#include <stdlib.h>
#include <unistd.h>

#define TRAIN REEL_SPLIT_TRAIN
#define TEST REEL_SPLIT_TEST

// Every form below holds these two images of 2 by 2, labelled 7 and 3.
#define ASSERT_THE_IMAGES(dataset) ASSERT_SAMPLES(dataset, 255, 0, 1, 2, 3, 10, 20, 30, 255, 7, 3)

static void write_images(const char *path) {
    uint8_t file[] = {0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 2, 0, 0, 0, 2, 0, 1, 2, 3, 10, 20, 30, 255};
    if (strstr(path, "emnist")) memcpy(file + 16, (uint8_t[]){0, 2, 1, 3, 10, 30, 20, 255}, 8);
    (strstr(path, ".gz") ? write_gzip : write_bytes)(path, file, sizeof file);
}

static void write_labels(const char *path, uint8_t count) {
    const uint8_t file[] = {0, 0, 8, 1, 0, 0, 0, count, 7, 3, 5};
    const uint8_t wide[] = {0, 0, 12, 2, 0, 0, 0, 2, 0, 0, 0, 2, 0, 0,
                            0, 7, 0,  0, 1, 1, 0, 0, 0, 3, 0, 0, 0, 9};
    if (strstr(path, "idx2"))
        write_bytes(path, wide, sizeof wide);
    else
        (strstr(path, ".gz") ? write_gzip : write_bytes)(path, file, 8U + count);
}

static const char *const layouts[][2] = {
    {"d/train-images-idx3-ubyte", "d/train-labels-idx1-ubyte"},
    {"d/t10k-images-idx3-ubyte.gz", "d/t10k-labels-idx1-ubyte.gz"},
    {"d/train-images.idx3-ubyte", "d/train-labels.idx1-ubyte.gz"},
    {"d/MNIST/raw/t10k-images-idx3-ubyte", "d/MNIST/raw/t10k-labels-idx1-ubyte"},
    {"d/FashionMNIST/raw/train-images-idx3-ubyte.gz", "d/FashionMNIST/raw/train-labels-idx1-ubyte"},
    {"d/train-images-idx3-ubyte/train-images-idx3-ubyte",
     "d/train-labels-idx1-ubyte/train-labels.idx1-ubyte"},
    {"d/gzip/emnist-digits-test-images-idx3-ubyte.gz",
     "d/gzip/emnist-digits-test-labels-idx1-ubyte"},
    {"d/QMNIST/raw/qmnist-train-images-idx3-ubyte", "d/QMNIST/raw/qmnist-train-labels-idx2-int"},
};

START_TEST(every_usual_layout_of_idx_gives_the_same_samples) {
    write_images(layouts[_i][0]);
    write_labels(layouts[_i][1], 2);
    const reel_split split = strstr(layouts[_i][0], "train") ? TRAIN : TEST;
    const reel_dataset dataset = reel_mnist_read("d", split);
    const reel_shape shape = reel_dataset_input_shape(dataset);
    ck_assert(shape.rank == 3 && shape.size[0] == 1 && reel_dataset_classes(dataset) == 8);
    ASSERT_THE_IMAGES(dataset);
    ASSERT_THE_IMAGES(reel_dataset_read("d/", split, NULL));
}
END_TEST

START_TEST(one_of_several_sets_must_be_named) {
    for (int i = 0; i < 2; i++) {
        write_images(i ? "d/emnist-by-class-train-images-idx3-ubyte"
                       : "d/emnist-digits-train-images-idx3-ubyte");
        write_images(i ? "e/MNIST/raw/train-images-idx3-ubyte" : "e/raw/train-images-idx3-ubyte");
        write_text(i ? "f/test.csv" : "f/testing.csv", "");
    }
    write_images("d/emnist-by-class-train-images-idx3-ubyte.gz");
    write_labels("d/emnist-by-class-train-labels-idx1-ubyte", 2);
    ASSERT_UNREAD("d", TRAIN, REEL_ERROR_ARGUMENT, "as in d/emnist-by-class");
    ASSERT_THE_IMAGES(reel_dataset_read("d/emnist-by-class", TRAIN, NULL));
    ASSERT_UNREAD("d/emnist-letters", TRAIN, REEL_ERROR_NOT_FOUND, "no such folder or file");
    ASSERT_UNREAD("e", TRAIN, REEL_ERROR_ARGUMENT, "found both e/raw and e/MNIST/raw");
    ASSERT_UNREAD("f", TRAIN, REEL_ERROR_ARGUMENT, "found both f/test.csv and testing.csv");
}
END_TEST

START_TEST(what_is_missing_or_wrong_is_named) {
    ASSERT_UNREAD("d", TRAIN, REEL_ERROR_NOT_FOUND, "reel_dataset_read: d: there is no such");
    ASSERT_UNREAD(NULL, TRAIN, REEL_ERROR_ARGUMENT, "NULL");
    ASSERT_UNREAD(".", 0, REEL_ERROR_ARGUMENT, "the split is 0");
    write_text("d/set.npz", "");
    ASSERT_UNREAD("d", TRAIN, REEL_ERROR_NOT_FOUND, "looked for a sub-folder of JPEG");
    ASSERT_UNREAD("d", TRAIN, REEL_ERROR_NOT_FOUND, "holds set.npz. An archive");
    remove("d/set.npz");
    write_text("d/cifar-10-batches-py/data_batch_1", "\x80\2");
    ASSERT_UNREAD("d", TRAIN, REEL_ERROR_NOT_FOUND, "binary version");
    write_images(layouts[1][0]);
    ASSERT_UNREAD(layouts[1][0], TRAIN, REEL_ERROR_ARGUMENT, "not a folder");
    ASSERT_UNREAD("d", TRAIN, REEL_ERROR_NOT_FOUND, "no train split, only d/t10k-images");

    const char *images = layouts[0][0], *labels = layouts[0][1];
    write_images(images);
    ASSERT_UNREAD("d", TRAIN, REEL_ERROR_NOT_FOUND, "found no labels");
    write_labels(labels, 3);
    ASSERT_UNREAD("d", TRAIN, REEL_ERROR_FORMAT,
                  "has 2 samples, but d/train-labels-idx1-ubyte has 3");
    write_text(labels, "<html>");
    ASSERT_UNREAD("d", TRAIN, REEL_ERROR_FORMAT,
                  "d/train-labels-idx1-ubyte: this is not an IDX file");
    write_labels(labels, 2);
    write_labels(images, 2);
    ASSERT_UNREAD("d", TRAIN, REEL_ERROR_SHAPE, "the array is [2], but images are");
}
END_TEST

// ---- CSV

static const char *const tables[] = {
    "7,0,1,2,3\n3,10,20,30,255\n",
    "label,1x1,1x2,2x1,2x2\n7,0,1,2,3\n3,10,20,30,255\n",
    "p1,p2,p3,p4,class\n0,1,2,3,7\n10,20,30,255,3\n",
    "label,0,1,2,3\n7,0,1,2,3\n3,10,20,30,255\n",
    "\357\273\277Digits\r\n\r\nid;a;b;c;d;Label\r\n1;0;1;2;3,0;7\r\n2;10;20;30;255;3,0\r\n",
    "7,0,0.00392157,0.00784314,0.0117647\n3,0.0392157,0.0784314,0.117647,1\n",
};

START_TEST(csv_files_give_what_idx_gives) {
    write_text(_i % 2 ? "d/mnist_train.csv.gz" : "d/train.csv", tables[_i]);
    write_text(_i % 2 ? "d/mnist_test.csv" : "d/TEST.CSV", tables[_i]);
    write_text("d/train_log.csv", "step,loss\n");
    ASSERT_THE_IMAGES(reel_dataset_read("d", TRAIN, NULL));
    ASSERT_THE_IMAGES(reel_dataset_read("d", TEST, NULL));
}
END_TEST

START_TEST(rows_that_are_not_labelled_pixels_are_refused) {
    static const char *const cases[][2] = {
        {"1,2,3,4,5\n1,2,3,4,256\n", "t.csv: line 2, column 5: \"256\" is no pixel"},
        {"1,2,3,4,5\n1,2,3,0.4,5\n", "\"0.4\" at line 2, column 4, and \"2\" at line 1, column 2"},
        {"a,b,c,d\n1,2,3,4\n", "pixels with no label"},
        {"1,2,3\n", "not a square's"},
        {"1.5,2\n", "line 1, column 1: the label \"1.5\" is no whole number"},
        {"-1,2\n", "the label \"-1\""},
        {"16777216,2\n", "no whole number from 0 to 16777215"},
        {"1O,2\n3,4\n", "\"3\" and \"1O\" at line 1, column 1, only one is a number"},
        {"cat,2\n,4\n", "line 2, column 1: the label is missing"},
        {"cat,x\ndog,4\ncat,5\n", "the label \"cat\" is also above line 2"},
        {"cat,1\ndog,2\nCat.,3\n", "\"cat\" is spelled in two ways"},
        {"cat,1\ndog,2\nTotal:,3\n", "only the last row has the label \"Total:\""},
        {"cat,1\n\"dog,4\ncat\",5\n", "is a quote missing?"},
    };
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        write_text("t.csv", cases[i][0]);
        ASSERT_UNREAD("t.csv", TRAIN, REEL_ERROR_FORMAT, cases[i][1]);
    }
}
END_TEST

START_TEST(named_labels_keep_their_numbers_across_splits) {
    write_text("train.csv", "dog,1\ncat,2\n\"\"\"ant\"\"\",3\n");
    write_text("val.csv", "dog,4\n");
    write_text("test.csv", "emu,4\n");
    const reel_dataset validation = reel_dataset_read(".", REEL_SPLIT_VALIDATION, NULL);
    ck_assert_str_eq(reel_dataset_class_name(validation, 0), "\"ant\"");
    ASSERT_SAMPLES(validation, 255, 4, 2);
    ASSERT_UNREAD(".", TEST, REEL_ERROR_FORMAT, "\"emu\", which the train split lacks");
}
END_TEST

// Row i has the class numbered (7 * i) % classes, in a name of `digits` digits.
static reel_dataset read_named_rows(int rows, int classes, int digits) {
    FILE *file = fopen("t.csv", "w");
    for (int i = 0; i < rows; i++) fprintf(file, "c%0*d,0\n", digits, 7 * i % classes);
    ck_assert_int_eq(fclose(file), 0);
    return reel_csv_dataset_read("t.csv", NULL);
}

START_TEST(many_named_classes_are_numbered_in_order) {
    enum { ROWS = 6000, CLASSES = 2000 };
    const reel_dataset dataset = read_named_rows(ROWS, CLASSES, 4);
    ck_assert_int_eq(reel_dataset_classes(dataset), CLASSES);
    ck_assert_str_eq(reel_dataset_class_name(dataset, 123), "c0123");
    const Epoch epoch = read_dataset(dataset);
    int wrong = 0;
    for (int i = 0; i < ROWS; i++) wrong += epoch.targets[i] != 7 * i % CLASSES;
    ck_assert_int_eq(wrong, 0);
    free_epoch(epoch);
    reel_dataset_free(dataset);
}
END_TEST

START_TEST(a_name_counts_towards_the_memory_limit_once) {
    caps_impose(MIB);
    const reel_dataset dataset = read_named_rows(2000, 2, 1000);
    ck_assert_int_eq(reel_dataset_classes(dataset), 2);
    reel_dataset_free(dataset);
    ASSERT_FAILS(reel_check(read_named_rows(2000, 2000, 1000)), REEL_ERROR_MEMORY,
                 "reel_memory_set_limit");
    caps_lift();
}
END_TEST

START_TEST(any_column_of_a_table_may_be_its_target) {
    write_text("t.csv", "Flowers\nlength,kind,age\n5.5,rose,2\n-300,iris,1\n");
    const char *const kind[] = {"kind", NULL};
    const reel_dataset named = reel_csv_dataset_read("t.csv", &(reel_csv_config){.label = "kind"});
    ck_assert_str_eq(reel_dataset_note(named), "t.csv: passed over 1 title line");
    ASSERT_SAMPLES(named, 1, 5.5, 2, -300, 1, 1, 0);
    reel_csv_config config = {kind, .label_column = -1};
    ASSERT_SAMPLES(reel_csv_dataset_read("t.csv", &config), 1, 5.5, -300, 2, 1);
    config.labels = REEL_LABELS_NAMES;
    ASSERT_SAMPLES(reel_csv_dataset_read("t.csv", &config), 1, 5.5, -300, 1, 0);
    config = (reel_csv_config){kind, .labels = REEL_LABELS_REAL};
    ASSERT_SAMPLES(reel_csv_dataset_read("t.csv", &config), 1, 2, 1, 5.5, -300);
    config.label_column = 4;
    ASSERT_FAILS(reel_check(reel_csv_dataset_read("t.csv", &config)), REEL_ERROR_ARGUMENT,
                 "has 3 columns");
    config = (reel_csv_config){.label = "Kind"};
    ASSERT_FAILS(reel_check(reel_csv_dataset_read("t.csv", &config)), REEL_ERROR_NOT_FOUND,
                 "line 2 has \"length\", \"kind\", \"age\"");
}
END_TEST

static void write_rows(const char *top, const char *two_rows) {
    char text[512], *end = stpcpy(text, top);
    for (int i = 0; i < 10; i++) end = stpcpy(end, two_rows);
    write_text("t.csv", text);
}

// Once settled, each has 20 rows that alternate between the labels 1 and 0.
static const struct {
    const char *top, *two_rows, *words;
    reel_csv_config config;
} doubts[] = {
    {"age,Target\n", "63,1\n37,0\n", "first column, \"age\", or \"Target\"", {.label = "Target"}},
    {"Id,sold\n", "7,1\n8,0\n", "\"Id\", would be the label", {.label = "sold"}},
    {"", "0,9,1\n0,8,0\n", "every row has the label \"0\" at line 1", {.label_column = -1}},
    {"kind,400,410\n",
     "oak,1,2\nash,3,4\n",
     "only it has the label \"kind\"",
     {.header = REEL_HEADER_PRESENT}},
    {"", "-,1\n+,2\n", "if that is a class, set `labels`", {.labels = REEL_LABELS_NAMES}},
};

START_TEST(a_doubtful_label_is_refused_until_the_config_settles_it) {
    write_rows(doubts[_i].top, doubts[_i].two_rows);
    ASSERT_FAILS(reel_check(reel_csv_dataset_read("t.csv", NULL)), REEL_ERROR_FORMAT,
                 doubts[_i].words);
    const reel_dataset settled = reel_csv_dataset_read("t.csv", &doubts[_i].config);
    const Epoch epoch = read_dataset(settled);
    ck_assert_int_eq(epoch.target_count, 20);
    for (int i = 0; i < 20; i++) ck_assert_double_eq(epoch.targets[i], 1 - i % 2);
    free_epoch(epoch);
    reel_dataset_free(settled);
}
END_TEST

START_TEST(one_class_is_enough_under_a_header_that_names_the_label) {
    write_rows("class,pixel\n", "4,1\n4,2\n");
    const reel_dataset dataset = reel_dataset_read("t.csv", TRAIN, NULL);
    ASSERT_SAMPLES(reel_dataset_range(dataset, 18, 2), 255, 1, 2, 4, 4);
    reel_dataset_free(dataset);
}
END_TEST

START_TEST(a_share_is_held_out_only_without_a_test_split) {
    write_text("train.csv", "0,1\n0,2\n1,3\n1,4\n");
    ASSERT_UNREAD(".", TEST, REEL_ERROR_NOT_FOUND, "set `holdout`");
    const reel_source_config config = {.holdout = 0.5};
    double sum = 0;
    for (reel_split split = TRAIN; split <= TEST; split++) {
        const reel_dataset part = reel_dataset_read(".", split, &config);
        ck_assert(reel_dataset_size(part) == 2 && strstr(reel_dataset_note(part), "50%"));
        const Epoch epoch = read_dataset(part);
        for (int i = 0; i < 2; i++) sum += 1 << (int)(255 * epoch.inputs[i] + 0.5);
        free_epoch(epoch);
        reel_dataset_free(part);
    }
    ck_assert_double_eq(sum, 2 + 4 + 8 + 16);
    write_text("test.csv", "1,9\n");
    ASSERT_SAMPLES(reel_dataset_read(".", TRAIN, &config), 255, 1, 2, 3, 4, 0, 0, 1, 1);
}
END_TEST

// ---- NumPy

static void write_array(const char *path, reel_dtype dtype, reel_shape shape, const double *values,
                        size_t count) {
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    ASSERT_OK(reel_npy_write(path, values_tensor(tape, dtype, shape, values, count)));
    reel_tape_free(tape);
}

START_TEST(arrays_of_any_usual_shape_give_images) {
    const reel_shape shapes[] = {REEL_SHAPE(2, 4), REEL_SHAPE(2, 2, 2), REEL_SHAPE(2, 2, 2, 1)};
    const char *images = (const char *[]){"x.npy", "trainX.npy", "train_images.npy"}[_i];
    const char *labels = (const char *[]){"y.npy", "trainY.npy", "train_labels.npy"}[_i];
    write_array(images, _i ? REEL_UINT8 : REEL_INT64, shapes[_i],
                NUMBERS(0, 1, 2, 3, 10, 20, 30, 255));
    write_array(labels, REEL_FLOAT64, REEL_SHAPE(2, 1), NUMBERS(7, 3));
    ASSERT_THE_IMAGES(reel_dataset_read(".", TRAIN, NULL));
    write_array(labels, REEL_BOOL, REEL_SHAPE(2, 8), (double[16]){[7] = 1, [8 + 3] = 1}, 16);
    ASSERT_THE_IMAGES(reel_dataset_read(".", TRAIN, NULL));
    write_array(labels, REEL_FLOAT32, REEL_SHAPE(2), NUMBERS(7, 3.5));
    ASSERT_UNREAD(".", TRAIN, REEL_ERROR_FORMAT, "label 1, counting from 0, is not a whole number");
    ASSERT_SAMPLES(reel_npy_dataset_read(images, labels, &(reel_dataset_config){2}), 2, 0, 1, 2, 3,
                   10, 20, 30, 255, 7, 3.5);

    write_array(images, REEL_FLOAT64, REEL_SHAPE(1, 2, 1, 3), NUMBERS(1, 2, 3, 4, 5, 6));
    write_array(labels, REEL_INT64, REEL_SHAPE(1), NUMBERS(0));
    ASSERT_SAMPLES(reel_dataset_read(".", TRAIN, NULL), 1, 1, 4, 2, 5, 3, 6, 0);
}
END_TEST

START_TEST(samples_without_elements_are_refused) {
    const reel_tensor endless =
        reel_tensor_new(REEL_SHAPE(INT64_C(1) << 56, 0), REEL_UINT8, REEL_CPU);
    ASSERT_OK(reel_npy_write("x.npy", endless));
    reel_tensor_free(endless);
    ASSERT_FAILS(reel_check(reel_npy_dataset_read("x.npy", NULL, NULL)), REEL_ERROR_SHAPE,
                 "x.npy: the array is [72057594037927936, 0], so its samples are empty");
}
END_TEST

// The file is sparse, but for its last row.
START_TEST(an_array_larger_than_memory_stays_in_its_file) {
    const int64_t rows = INT64_C(1) << 35;
    FILE *file = fopen("x.npy", "w");
    fprintf(file, "\x93NUMPY\1%c\x76%c%-117s\n", 0, 0,
            "{'descr': '>i2', 'fortran_order': False, 'shape': (34359738368, 2), }");
    ck_assert(fseek(file, 128 + 4 * (rows - 1), SEEK_SET) == 0 &&
              fputs("\1\2\xff\xfe", file) >= 0 && fclose(file) == 0);
    const reel_dataset whole = reel_npy_dataset_read("x.npy", "x.npy", &(reel_dataset_config){2});
    ASSERT_SAMPLES(reel_dataset_range(whole, rows - 2, 2), 2, 0, 0, 258, -2, 0, 0, 258, -2);
    ck_assert_int_eq(truncate("x.npy", 130), 0);
    ck_assert_int_eq(reel_dataset_classes(whole), -1);
    ASSERT_FAILS(reel_last_status(), REEL_ERROR_IO, "x.npy: the file shrank");
    reel_dataset_free(whole);
}
END_TEST

// ---- HDF5

static void write_hdf5(const char *path, const char *images, const char *labels, reel_dtype dtype,
                       reel_shape shape) {
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    const reel_tensor arrays[] = {TYPED(tape, dtype, shape, 0, 1, 2, 3, 10, 20, 30, 255),
                                  TYPED(tape, REEL_INT64, REEL_SHAPE(2), 7, 3)};
    ASSERT_OK(reel_archive_save(path, (const char *[]){images, labels}, arrays, 2));
    reel_tape_free(tape);
}

START_TEST(hdf5_files_give_what_idx_gives) {
    const reel_dtype dtype = _i ? REEL_INT64 : REEL_UINT8;
    write_hdf5("train.h5", "x", "y", dtype, REEL_SHAPE(2, 4));
    write_hdf5("test.hdf5", "x_test", "y_test", dtype, REEL_SHAPE(2, 2, 2));
    const reel_dataset flat = reel_dataset_read(".", TRAIN, NULL);
    ck_assert_int_eq(reel_dataset_input_shape(flat).size[2], 2);
    ASSERT_THE_IMAGES(flat);
    ASSERT_THE_IMAGES(reel_dataset_read(".", TEST, NULL));
    ASSERT_THE_IMAGES(reel_dataset_read("test.hdf5", TEST, NULL));
    ASSERT_UNREAD("train.h5", TEST, REEL_ERROR_NOT_FOUND, "set `holdout`");
    const reel_dataset half =
        reel_dataset_read("train.h5", TEST, &(reel_source_config){.holdout = 0.5});
    ck_assert(reel_dataset_size(half) == 1 && strstr(reel_dataset_note(half), "held out"));
    reel_dataset_free(half);
}
END_TEST

// ---- CIFAR

enum { PIXELS = 3072 };

// Pixel p of a record is p + its first label, modulo 251.
static void write_record(const char *path, const char *labels) {
    uint8_t record[2 + PIXELS];
    const size_t start = strlen(labels);
    stpcpy((char *)record, labels);
    for (size_t i = 0; i < PIXELS; i++) record[start + i] = (uint8_t)((i + (size_t)*labels) % 251);
    write_bytes(path, record, start + PIXELS);
}

static void write_cifar_10(void) {
    char path[64];
    for (char batch = 1; batch <= 5; batch++) {
        snprintf(path, sizeof path, "cifar-10-batches-bin/data_batch_%d.bin", batch);
        write_record(path, (char[]){batch, 0});
    }
    write_text("cifar-10-batches-bin/batches.meta.txt",
               "a\nb\n\tfire truck \nd\ne\nf\ng\nh\ni\nj\r\n\n");
}

START_TEST(cifar_10_joins_its_batches) {
    write_cifar_10();
    const reel_dataset dataset = reel_dataset_read(".", TRAIN, NULL);
    ck_assert_str_eq(reel_dataset_class_name(dataset, 2), "fire truck");
    ck_assert_int_eq(reel_dataset_input_shape(dataset).size[0], 3);
    const Epoch epoch = read_dataset(dataset);
    int wrong = 0;
    for (int i = 0; i < 5 * PIXELS; i++) {
        const int label = 1 + i / PIXELS;
        wrong += epoch.targets[label - 1] != label ||
                 epoch.inputs[i] != (float)((i % PIXELS + label) % 251) / 255;
    }
    ck_assert(epoch.target_count == 5 && !wrong);
    free_epoch(epoch);
    reel_dataset_free(dataset);

    const char *third = "cifar-10-batches-bin/data_batch_3.bin";
    write_record(third, "\12");
    ASSERT_UNREAD(".", TRAIN, REEL_ERROR_FORMAT, "data_batch_3.bin: record 1 has the label 10");
    write_text(third, "cut");
    ASSERT_UNREAD(".", TRAIN, REEL_ERROR_FORMAT, "truncated");
    remove(third);
    ASSERT_UNREAD(".", TRAIN, REEL_ERROR_NOT_FOUND, "data_batch_3.bin");
}
END_TEST

START_TEST(cifar_100_has_fine_and_coarse_labels) {
    write_record("test.bin", "\23\143");
    const reel_dataset dataset =
        reel_dataset_read(".", TEST, &(reel_source_config){.coarse_labels = _i});
    ck_assert_int_eq(reel_dataset_classes(dataset), _i ? 20 : 100);
    const Epoch epoch = read_dataset(dataset);
    ck_assert(epoch.targets[0] == (_i ? 19 : 99) && epoch.inputs[0] == 19 / 255.0F);
    free_epoch(epoch);
    reel_dataset_free(dataset);
}
END_TEST

START_TEST(endless_cifar_files_are_refused_without_being_read) {
    write_record("train.bin", "\1\1");
    write_bomb("fine_label_names.txt", "", 0, "name\n");
    caps_impose(MIB);
    ASSERT_UNREAD(".", TRAIN, REEL_ERROR_FORMAT, "does not have 100 names");
    ck_assert_int_eq(truncate("train.bin", (off_t)(2 + PIXELS) << 25), 0);
    ASSERT_UNREAD(".", TRAIN, REEL_ERROR_MEMORY, "reel_memory_set_limit");
    caps_lift();
}
END_TEST

START_TEST(any_allocation_may_fail) {
    write_images(layouts[5][0]);
    write_labels(layouts[5][1], 2);
    write_text("e/train.csv", "Title\nlabel,a\ndog,0\ncat,0.5\n");
    write_text("e/test.csv", "dog,4\n");
    write_cifar_10();
    assert_survives_any_allocation((const char *[]){"d", "e", "."}[_i]);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, every_usual_layout_of_idx_gives_the_same_samples, 0,
                        REEL_COUNT(layouts));
    tcase_add_test(tests, one_of_several_sets_must_be_named);
    tcase_add_test(tests, what_is_missing_or_wrong_is_named);
    tcase_add_loop_test(tests, csv_files_give_what_idx_gives, 0, REEL_COUNT(tables));
    tcase_add_test(tests, rows_that_are_not_labelled_pixels_are_refused);
    tcase_add_test(tests, named_labels_keep_their_numbers_across_splits);
    tcase_add_test(tests, any_column_of_a_table_may_be_its_target);
    tcase_add_loop_test(tests, a_doubtful_label_is_refused_until_the_config_settles_it, 0,
                        REEL_COUNT(doubts));
    tcase_add_test(tests, one_class_is_enough_under_a_header_that_names_the_label);
    tcase_add_test(tests, a_share_is_held_out_only_without_a_test_split);
    tcase_add_loop_test(tests, arrays_of_any_usual_shape_give_images, 0, 3);
    tcase_add_test(tests, an_array_larger_than_memory_stays_in_its_file);
    tcase_add_loop_test(tests, hdf5_files_give_what_idx_gives, 0, 2);
    tcase_add_test(tests, cifar_10_joins_its_batches);
    tcase_add_loop_test(tests, cifar_100_has_fine_and_coarse_labels, 0, 2);
    tcase_add_loop_test(tests, any_allocation_may_fail, 0, 3);
    tcase_add_test(tests, many_named_classes_are_numbered_in_order);
    tcase_add_test(tests, a_name_counts_towards_the_memory_limit_once);
    tcase_add_test(tests, samples_without_elements_are_refused);
    tcase_add_test(tests, endless_cifar_files_are_refused_without_being_read);
}

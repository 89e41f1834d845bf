#include "host/tour.h"

#include "io/foreign.h"
#include "support/modules.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

enum { SIDE = 6, CLASSES = 2, PICTURES = 4, TEXT_BYTES = 400 };

typedef struct {
    const char *folder;
    FILE *printed;
    reel_tape tape;
    reel_module model;
} Tour;

static const char *joined(char *room, const char *folder, const char *name) {
    snprintf(room, TEXT_BYTES, "%s/%s", folder, name);
    return room;
}
#define JOINED(folder, name) joined((char[TEXT_BYTES]){0}, folder, name)
#define OUT(name) JOINED(run->folder, name)

static void write_text(const char *path, const char *text) {
    write_bytes(path, text, strlen(text));
}

// Capital I's are for the Turkish locale, where their lower case is not i.
void tour_prepare(void) {
    write_text("in/points.csv", "label,a,b\nIris,1.5,-2e-3\nirmak,INF,0.25\n");
    write_text("in/commas.csv", "label;a;b\nIris;1,5;-2e-3\nirmak;INFINITY;0,25\n");
    put_array("in/set.h5", "TRAINING_INPUTS", H5T_IEEE_F32LE, REEL_SHAPE(2, 1),
              (const double[]){0.5, 1.5}, true);
    put_array("in/set.h5", "TRAINING_LABELS", H5T_STD_I32LE, REEL_SHAPE(2), (const double[]){1, 0},
              false);
    const reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    const char *const classes[CLASSES] = {"in/pictures/TRAIN/acer", "in/pictures/TRAIN/Iris"};
    for (size_t i = 0; i < CLASSES * PICTURES; i++) {
        const char name[] = {(char)('0' + i), '.', 'P', 'N', 'G', '\0'};
        const char *path = JOINED(classes[i % CLASSES], name);
        write_text(path, "");
        ASSERT_OK(reel_image_write(path, noise(tape, REEL_SHAPE(SIDE, SIDE), i)));
    }
    reel_tape_free(tape);
}

reel_module tour_model(uint64_t seed) {
    const reel_module model = reel_chain(
        reel_conv_new(1, 4, &(reel_conv_config){.kernel = {3, 3}}),
        reel_batch_norm_new(4, &(reel_batch_norm_config){.activation = {REEL_RELU}}),
        reel_max_pool_new(&(reel_pool_config){.kernel = {2, 2}}), reel_flatten_new(),
        reel_dropout_new(0.25),
        reel_dense_new(16, CLASSES, &(reel_dense_config){.activation = {REEL_LEAKY_RELU, 0.125}}));
    ASSERT_OK(reel_module_init(model, seed));
    return model;
}

static void print_first_batch(const Tour *run, reel_dataset dataset) {
    const reel_loader loader = reel_loader_new(dataset, 2, NULL);
    reel_batch batch;
    reel_loader_next(loader, run->tape, &batch);
    ASSERT_OK(reel_tensor_print(batch.input, run->printed));
    ASSERT_OK(reel_tensor_print(batch.target, run->printed));
    reel_loader_free(loader);
    reel_dataset_free(dataset);
}

static void read_and_write_arrays(const Tour *run) {
    const reel_csv_config csv = {.allow_missing = true};
    print_first_batch(run, reel_csv_dataset_read("in/points.csv", &csv));
    print_first_batch(run, reel_csv_dataset_read("in/commas.csv", &csv));
    print_first_batch(run, reel_hdf5_dataset_read("in/set.h5", REEL_SPLIT_TRAIN, NULL));
    const reel_tensor square = noise(run->tape, REEL_SHAPE(SIDE, SIDE), 1);
    ASSERT_OK(reel_image_write(OUT("square.png"), square));
    ASSERT_OK(reel_npy_write(OUT("square.npy"), square));
    print_first_batch(run, reel_npy_dataset_read(OUT("square.npy"), OUT("square.npy"), NULL));
}

static void fit(const Tour *run, reel_loader loader, reel_dataset pictures) {
    const reel_optimizer adam = reel_adam_new(run->model, 0.01, NULL);
    const reel_tape_config threads = {.threads = 3};
    FILE *bar = fopen("/dev/null", "we");
    const reel_fit_config config = {.tape = &threads,
                                    .resume = true,
                                    .checkpoint = OUT("last.h5"),
                                    .progress = bar,
                                    .log = OUT("log.csv"),
                                    .curves = OUT("curves.svg")};
    ASSERT_OK(reel_fit(run->model, adam, loader, &config, NULL));
    reel_fit_config resumed = config;
    resumed.epochs = 2;
    ASSERT_OK(reel_fit(run->model, adam, loader, &resumed, NULL));
    fclose(bar);
    reel_optimizer_free(adam);

    const reel_metrics metrics =
        reel_metrics_new(CLASSES, &(reel_metrics_config){.names_from = pictures});
    ASSERT_OK(reel_evaluate(run->model, loader, &(reel_evaluate_config){.metrics = metrics}, NULL));
    ASSERT_OK(reel_metrics_print(metrics, run->printed));
    ASSERT_OK(reel_metrics_write_csv(metrics, OUT("confusion.csv")));
    ASSERT_OK(reel_metrics_write_svg(metrics, OUT("confusion.svg")));
    reel_metrics_free(metrics);
}

static void exchange_the_model(const Tour *run) {
    const reel_tensor x = noise(run->tape, REEL_SHAPE(1, 1, SIDE, SIDE), 2);
    const char *const files[] = {OUT("weights.safetensors"), OUT("weights.h5")};
    for (size_t i = 0; i < REEL_COUNT(files); i++) {
        const reel_module other = tour_model(2);
        ASSERT_OK(reel_weights_save(files[i], run->model, NULL));
        ASSERT_OK(reel_weights_load(files[i], other, NULL, NULL));
        ASSERT_OK(reel_tensor_print(reel_forward(run->tape, other, x), run->printed));
        reel_module_free(other);
    }
    ASSERT_OK(reel_onnx_export(OUT("model.onnx"), run->model, &x, 1, NULL));
    const reel_module imported = reel_onnx_import(OUT("model.onnx"), NULL);
    ASSERT_OK(reel_tensor_print(reel_forward(run->tape, imported, x), run->printed));
    reel_module_free(imported);
    ASSERT_OK(reel_export_c(run->folder, run->model, &x, 1, &(reel_export_config){"idle"}, NULL));
    ASSERT_OK(reel_export_c(run->folder, run->model, &x, 1,
                            &(reel_export_config){"INT8", &x, .int8 = true}, NULL));
    ASSERT_OK(reel_module_summary(run->model, reel_tensor_shape(x), run->printed));
}

// Attention, a recurrent layer, and OpenBLAS on the tape's threads.
static void run_other_kernels(const Tour *run) {
    const reel_tape tape = reel_tape_new(REEL_TRAIN, &(reel_tape_config){.threads = 2});
    const reel_module model =
        reel_chain(reel_multihead_attention_new(8, 2, NULL), reel_lstm_new(8, 4, NULL));
    ASSERT_OK(reel_module_init(model, 3));
    const reel_tensor loss = backward_through(tape, model, noise(tape, REEL_SHAPE(2, 3, 8), 3));
    ASSERT_OK(reel_tensor_print(loss, run->printed));
    reel_module_free(model);
    reel_tape_free(tape);
    const reel_tensor tall =
        reel_cast(run->tape, noise(run->tape, REEL_SHAPE(200, 2), 4), REEL_FLOAT64);
    ASSERT_OK(reel_tensor_print(reel_matmul(run->tape, tall, reel_transpose(run->tape, tall, 0, 1)),
                                run->printed));
}

static void print_failure(const Tour *run, reel_status status) {
    fprintf(run->printed, "%s: %s\n", reel_status_name(status), status ? reel_last_error() : "");
}

static void make_mistakes(const Tour *run) {
    print_failure(run, reel_check(reel_dropout_new(1.5)));
    const reel_module norm = reel_chain(reel_named("\xE7", reel_instance_norm_new(3, NULL)),
                                        reel_named("\xE8", reel_dense_new(1, 1, NULL)));
    ASSERT_OK(reel_module_init(norm, 1));
    print_failure(run, reel_check(reel_forward(run->tape, norm, noise(run->tape, REEL_SCALAR, 5))));
    // In ISO 8859 that name is an e with an accent.
    print_failure(run, reel_module_init_matching(norm, "[a-z].weight", 1));
    const reel_optimizer sgd = reel_sgd_new(norm, 1, NULL);
    print_failure(run, reel_optimizer_set_group_rate(sgd, "[a-z].weight", 1));
    reel_optimizer_free(sgd);
    reel_module_free(norm);
}

void tour(const char *folder, void (*midway)(void)) {
    mkdir(folder, ACCESSPERMS);
    const Tour *run =
        &(Tour){folder, fopen(JOINED(folder, "printed.txt"), "we"),
                reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = 2}), tour_model(1)};
    const reel_dataset pictures = reel_dataset_read(
        "in/pictures", REEL_SPLIT_TRAIN, &(reel_source_config){.image = {SIDE, .channels = 1}});
    const reel_dataset flipped =
        reel_dataset_augment(pictures, &(reel_augment_config){.flip = true});
    const reel_loader loader =
        reel_loader_new(flipped, 3, &(reel_loader_config){.shuffle = true, .threads = 2});
    fit(run, loader, pictures);
    read_and_write_arrays(run);
    exchange_the_model(run);
    run_other_kernels(run);
    make_mistakes(run);

    const reel_archive archive = reel_archive_open("in/set.h5", NULL);
    const reel_logger logger = reel_logger_new(OUT("own.csv"), (const char *[]){"x", "y"}, 2, NULL);
    ASSERT_OK(reel_check(archive));
    ASSERT_OK(reel_logger_add(logger, NUMBERS(1, 1234.5)));
    if (midway) midway();
    reel_logger_free(logger);
    reel_archive_free(archive);
    reel_loader_free(loader);
    reel_dataset_free(flipped);
    reel_dataset_free(pictures);
    reel_module_free(run->model);
    reel_tape_free(run->tape);
    fclose(run->printed);
}

void assert_same_tours(const char *a, const char *b) {
    ck_assert_int_gt(count_files(a), 12);
    ck_assert_int_eq(count_files(a), count_files(b));
    DIR *listing = opendir(a);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (*name != '.')
            ck_assert_msg(files_are_equal(JOINED(a, name), JOINED(b, name)), "%s differs", name);
    }
    ck_assert(listing && !closedir(listing));
}

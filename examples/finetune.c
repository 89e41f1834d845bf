// Fine-tunes a pretrained ResNet on a folder of photos, and classifies pictures with the result.
#include "common/command.h"
#include "common/images.h"
#include "common/stop.h"

#include <err.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <reel/reel.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_SIZE = 4096, GUESSES = 3 };

// The head starts from nothing, so it learns far faster than the rest.
static const double head_rate = 5e-3;

typedef struct {
    const char *data, *weights, *checkpoint;
    int64_t head_epochs, epochs, size, batch, seed, threads;
    double rate;
    bool skip_undecodable, resume;
    reel_device device;
    char **pictures;
} Options;

// What the checkpoint holds, beside the state of its training.
typedef struct {
    reel_module model;
    char *classes; // each name and then a slash, which no folder's name can hold
    int64_t size;
} Classifier;

typedef struct {
    const Options *options;
    Classifier classifier, saved; // as the flags have it, and as a checkpoint that is resumed does
} Run;

static Options read_options(int argc, char **argv) {
    Options o = {
        .checkpoint = "finetuned.h5", .head_epochs = 3, .epochs = 7, .batch = 16, .rate = 1e-4};
    const Flag flags[] = {
        {"data", "DIR", "a sub-folder for each class, or train/ and val/ with those",
         .text = &o.data},
        {"weights", "FILE", "a pretrained ResNet-18, 34 or 50: safetensors or HDF5",
         .text = &o.weights},
        {"checkpoint", "FILE", "the result; reports go beside it (default finetuned.h5)",
         .text = &o.checkpoint},
        {"resume", NULL, "continue from the checkpoint, which Ctrl-C and SIGTERM save",
         .on = &o.resume},
        {"skip-undecodable", NULL, "train without pictures that are neither JPEG nor PNG",
         .on = &o.skip_undecodable},
        {"head-epochs", "N", "of the new head alone (default 3)", .integer = &o.head_epochs,
         .max = 1000000},
        {"epochs", "N", "of the whole network, after those (default 7)", .integer = &o.epochs,
         .max = 1000000},
        {"rate", "RATE", "the pretrained layers' peak learning rate (default 0.0001)",
         .real = &o.rate, .max = 1},
        {"size", "N", "the side that pictures are scaled to (default 224, or the checkpoint's)",
         .integer = &o.size, .min = 1, .max = MAX_SIZE},
        {"batch", "N", "pictures in a step (default 16)", .integer = &o.batch, .min = 1,
         .max = INT32_MAX},
        {"seed", "N", "for the head, the order and the augmentation (default 0)",
         .integer = &o.seed, .max = INT64_MAX},
        {"threads", "N", "default: one per core", .integer = &o.threads, .min = 1,
         .max = INT32_MAX},
        {"device", "DEVICE", "cpu (the default), cuda or cuda:N", .device = &o.device}};
    const char *about = "With --data and --weights, fine-tunes a ResNet and saves a checkpoint.\n"
                        "Then classifies each PICTURE with the checkpoint.";
    parse_command(argc, argv,
                  &(Command){about, "[PICTURE...]", flags, REEL_COUNT(flags), &o.pictures});
    if (!o.data != !o.weights)
        die("training needs both --data DIR and --weights FILE; classifying reads --checkpoint");
    if (!o.data && !*o.pictures)
        die("give --data and --weights to train, or pictures to classify; see --help");
    if (o.data && fnmatch("*.h5", o.checkpoint, 0))
        die("--checkpoint names the HDF5 file to write, and must end in .h5, but is %s",
            o.checkpoint);
    if (o.head_epochs + o.epochs == 0) die("--head-epochs and --epochs cannot both be 0");
    if (o.rate == 0) die("--rate must be above 0; --epochs 0 trains the head alone");
    return o;
}

// Each depth has a layer that those after it here lack.
static int depth_in(reel_archive file, const char *path) {
    static const struct {
        const char *pattern;
        int depth;
    } signs[] = {{"*layer4?0?conv3*", 50}, {"*layer4?2?conv*", 34}, {"*layer4?0?conv*", 18},
                 {"*layer3?8?conv*", 56},  {"*layer3?4?conv*", 32}, {"*layer3?0?conv*", 20}};
    must(reel_check(file));
    for (size_t s = 0; s < REEL_COUNT(signs); s++) {
        for (int64_t i = 0; i < reel_archive_count(file); i++) {
            reel_archive_item item;
            must(reel_archive_describe(file, i, &item));
            if (fnmatch(signs[s].pattern, item.name, 0) == 0) return signs[s].depth;
        }
    }
    die("%s is not a ResNet with timm's or torchvision's names, such as layer1.0.conv1.weight",
        path);
}

// ---- Training

static void check_what_is_replaced(const Options *o) {
    struct stat weights, old;
    if (stat(o->checkpoint, &old)) return;
    if (S_ISDIR(old.st_mode)) die("%s is a folder: give another --checkpoint", o->checkpoint);
    if (stat(o->weights, &weights) == 0 && weights.st_dev == old.st_dev &&
        weights.st_ino == old.st_ino)
        die("the checkpoint would replace the weights, %s: give another --checkpoint", o->weights);
}

static reel_module pretrained_with_new_head(const Options *o, int64_t classes) {
    reel_archive file = reel_archive_open(o->weights, NULL);
    const int depth = depth_in(file, o->weights);
    reel_archive_free(file);

    reel_module model = reel_resnet_new(depth, classes, NULL);
    must(reel_weights_load(o->weights, model, &(reel_weights_config){.skip = "fc"}, NULL));
    must(reel_module_init_missing(model, (uint64_t)o->seed));
    must(reel_module_freeze_statistics(model, NULL)); // a few small batches would only spoil them
    must(reel_module_to(model, o->device));
    printf("%s: ResNet-%d\n", o->weights, depth);
    return model;
}

static char *join_class_names(const Images *images) {
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    for (int64_t i = 0; stream && i < images->classes; i++) {
        const char *name = reel_dataset_class_name(images->train, i);
        if (name && *name)
            fprintf(stream, "%s/", name);
        else
            fprintf(stream, "%" PRId64 "/", i);
    }
    if (!stream || fclose(stream)) die("out of memory");
    return text;
}

// Reads from sample `at` on, and gives the start of the first batch that fails, or else the end.
static int64_t skip_readable(reel_dataset photos, int64_t at, int64_t batch_size) {
    const int64_t left = reel_dataset_size(photos) - at;
    if (left <= 0) return at;
    reel_dataset rest = reel_dataset_range(photos, at, left);
    reel_loader loader = reel_loader_new(rest, batch_size, NULL);
    reel_tape tape = reel_tape_new(REEL_EVAL, NULL);
    reel_batch batch;
    while (reel_loader_next(loader, tape, &batch) && reel_check(batch.input) == REEL_OK) {
        at += batch.size;
        reel_tape_reset(tape);
    }
    reel_tape_free(tape);
    reel_loader_free(loader);
    reel_dataset_free(rest);
    return at;
}

// Training would stop at the first damaged file, and so show only one in each run.
static int64_t list_unreadable(reel_dataset photos, int64_t batch_size) {
    int64_t count = 0;
    fflush(stdout);
    for (int64_t at = 0; (at = skip_readable(photos, at, batch_size)) < reel_dataset_size(photos);
         at++, count++) {
        at = skip_readable(photos, at, 1);
        warnx("%s", reel_last_error());
    }
    return count;
}

static reel_loader open_loader(const Options *o, reel_dataset photos, int64_t size, bool training,
                               int64_t *unreadable) {
    reel_augment_config view = {.size = {size, size}, REEL_IMAGENET_STATISTICS};
    if (training) {
        view.crop = REEL_CROP_RANDOM_RESIZED;
        view.min_area = 0.5;
        view.flip = true;
    } else {
        view.crop = REEL_CROP_CENTER;
        view.shorter_side = size;
    }
    reel_dataset viewed = reel_dataset_augment(photos, &view);
    const reel_loader_config order = {
        .seed = (uint64_t)o->seed, .shuffle = training, .device = o->device};
    reel_loader loader = reel_loader_new(viewed, o->batch, &order);
    must(reel_check(loader));
    *unreadable += list_unreadable(viewed, o->batch);
    reel_dataset_free(viewed);
    return loader;
}

// "pets.h5" and "log.csv" give "pets-log.csv", for the caller to free.
static char *beside(const char *checkpoint, const char *name) {
    const size_t stem = strlen(checkpoint) - strlen(".h5");
    char *path;
    if (asprintf(&path, "%.*s-%s", (int)stem, checkpoint, name) < 0) die("out of memory");
    return path;
}

// Says what the coming steps train, and stops when a signal asks for it.
static reel_status steer(reel_fit_report *report, void *user) {
    const Run *run = user;
    const Classifier *c = &run->classifier;
    const Options *o = run->options;
    report->stop = stop_is_asked();
    const bool starts = report->event == REEL_FIT_START;
    if (starts && (c->size != run->saved.size || strcmp(c->classes, run->saved.classes) != 0))
        die("cannot resume: %s is for other classes, or another --size", o->checkpoint);
    if (starts && report->epoch < o->head_epochs) {
        printf("training the new head\n");
        must(reel_module_freeze(c->model, NULL));
        must(reel_module_unfreeze(c->model, "fc"));
    } else if (starts || (report->event == REEL_FIT_EPOCH && report->epoch == o->head_epochs)) {
        if (report->epoch < o->head_epochs + o->epochs) printf("training the whole network\n");
        must(reel_module_unfreeze(c->model, NULL));
    }
    return REEL_OK;
}

static void report(const Options *o, reel_module model, const Images *images, reel_loader loader) {
    const reel_tape_config tape = {.threads = (int32_t)o->threads};
    reel_metrics metrics =
        reel_metrics_new(images->classes, &(reel_metrics_config){.names_from = images->train});
    must(reel_evaluate(model, loader, &(reel_evaluate_config){.metrics = metrics, .tape = &tape},
                       NULL));
    printf("\non the pictures that were not trained on:\n");
    must(reel_metrics_print(metrics, stdout));
    char *path = beside(o->checkpoint, "confusion.svg");
    must(reel_metrics_write_svg(metrics, path));
    printf("\nwrote %s, ", path);
    free(path);
    reel_metrics_free(metrics);
}

static void train(const Options *o) {
    const int64_t size = o->size ? o->size : 224, epochs = o->head_epochs + o->epochs;
    const reel_image_config pictures = {.height = size, .skip_undecodable = o->skip_undecodable};
    const Images images = read_sized_images(o->data, &pictures);
    if (images.channels != 3) die("%s holds neither picture files nor RGB arrays", o->data);
    if (images.classes < 2) die("%s has only one class: make a sub-folder for each", o->data);
    if (reel_dataset_size(images.train) < images.classes)
        die("%s has too few pictures: each class needs at least two", o->data);
    reel_module model = pretrained_with_new_head(o, images.classes);
    Run run = {
        o, {model, join_class_names(&images), size}, {model, join_class_names(&images), size}};
    int64_t unreadable = 0;
    reel_loader training = open_loader(o, images.train, size, true, &unreadable);
    reel_loader validation = open_loader(o, images.test, size, false, &unreadable);
    if (unreadable)
        die("%" PRId64 " of the pictures cannot be read: mend or remove those above", unreadable);
    check_what_is_replaced(o);

    reel_optimizer adamw = reel_adamw_new(model, o->rate, NULL);
    must(reel_optimizer_set_group_rate(adamw, "fc.*", head_rate));
    reel_schedule cosine =
        reel_cosine_schedule_new(adamw, epochs * reel_loader_batches(training), NULL);
    must(reel_schedule_allow_changes(cosine)); // so that a run can resume with more --epochs
    char *log = beside(o->checkpoint, "log.csv"), *curves = beside(o->checkpoint, "curves.svg");
    const reel_entry own[] = {
        reel_text_entry("classes", run.saved.classes, strlen(run.saved.classes) + 1),
        reel_int_entry("size", &run.saved.size)};
    const reel_fit_config fit = {
        .epochs = epochs,
        .callback = steer,
        .user = &run,
        .tape = &(reel_tape_config){.threads = (int32_t)o->threads},
        .schedule = cosine,
        .validation = validation,
        .resume = o->resume,
        .checkpoint = o->checkpoint,
        .entries = own,
        .entry_count = REEL_COUNT(own),
        .progress = stdout,
        .log = log,
        .curves = curves,
    };
    catch_stop_signals((reel_group){0}, fit.checkpoint, fit.resume);
    reel_fit_report end;
    must(reel_fit(model, adamw, training, &fit, &end));
    exit_if_stopped(o->checkpoint, end.step);
    report(o, model, &images, validation);
    printf("%s, %s and the checkpoint %s\n", curves, log, o->checkpoint);

    free(curves);
    free(log);
    free(run.saved.classes);
    free(run.classifier.classes);
    reel_schedule_free(cosine);
    reel_optimizer_free(adamw);
    reel_loader_free(validation);
    reel_loader_free(training);
    reel_module_free(model);
    free_images(&images);
}

// ---- Classifying

static Classifier load_classifier(const Options *o) {
    reel_archive file = reel_archive_open(o->checkpoint, NULL);
    if (reel_check(file) == REEL_ERROR_NOT_FOUND)
        die("there is no %s to classify with: train with --data and --weights, or give "
            "--checkpoint",
            o->checkpoint);
    const int depth = depth_in(file, o->checkpoint);
    const char *classes = reel_archive_text(file, "classes");
    if (!classes) die("%s is not from finetune: %s", o->checkpoint, reel_last_error());
    int64_t count = 0;
    for (const char *at = classes; *at; at++) count += *at == '/';
    Classifier c = {reel_resnet_new(depth, count, NULL), strdup(classes), 0};
    if (!c.classes) die("out of memory");
    reel_archive_free(file);

    const reel_entry state[] = {reel_module_entry("model", c.model),
                                reel_int_entry("size", &c.size)};
    must(reel_checkpoint_load(o->checkpoint, state, REEL_COUNT(state), NULL));
    must(reel_module_to(c.model, o->device));
    if (o->size) c.size = o->size;
    return c;
}

// A batch of one, as the loader would make it.
static reel_tensor normalised(reel_tape tape, reel_tensor picture, reel_device device) {
    const reel_augment_config imagenet = {REEL_IMAGENET_STATISTICS};
    reel_dataset plain = reel_dataset_new(reel_unsqueeze(tape, picture, 0), REEL_NONE, NULL);
    reel_dataset viewed = reel_dataset_augment(plain, &imagenet);
    reel_loader loader = reel_loader_new(viewed, 1, &(reel_loader_config){.device = device});
    reel_batch batch;
    reel_loader_next(loader, tape, &batch);
    reel_loader_free(loader);
    reel_dataset_free(viewed);
    reel_dataset_free(plain);
    return batch.input;
}

static void print_guesses(reel_tape tape, reel_tensor logits, const char *classes) {
    must(reel_check(logits));
    const int64_t all = reel_tensor_size(logits, 1);
    const size_t count = all < GUESSES ? (size_t)all : GUESSES;
    reel_tensor indices;
    reel_tensor best =
        reel_top_k(tape, reel_softmax(tape, logits, 1), 1, (int64_t)count, false, &indices);
    float chances[GUESSES];
    int64_t labels[GUESSES];
    must(reel_read(best, chances, count * sizeof *chances));
    must(reel_read(indices, labels, count * sizeof *labels));
    for (size_t i = 0; i < count; i++) {
        const char *name = classes;
        for (int64_t skipped = 0; skipped < labels[i]; skipped++) name += strcspn(name, "/") + 1;
        printf("%.*s %.1f%%%s", (int)strcspn(name, "/"), name, 100.0 * chances[i],
               i + 1 < count ? ", " : "\n");
    }
}

// A picture that cannot be read does not stop the others.
static bool classify(const Options *o) {
    const Classifier c = load_classifier(o);
    reel_tape tape = reel_tape_new(REEL_EVAL, &(reel_tape_config){.threads = (int32_t)o->threads});
    bool all_read = true;
    for (char **path = o->pictures; *path; path++) {
        reel_tensor picture = reel_image_prepare(*path, &(reel_image_config){.height = c.size});
        if (reel_check(picture)) {
            fflush(stdout);
            warnx("%s", reel_last_error());
            all_read = false;
            continue;
        }
        reel_tensor logits = reel_forward(tape, c.model, normalised(tape, picture, o->device));
        printf("%s: ", *path);
        print_guesses(tape, logits, c.classes);
        reel_tape_reset(tape);
        reel_tensor_free(picture);
    }
    reel_tape_free(tape);
    reel_module_free(c.model);
    free(c.classes);
    return all_read;
}

int main(int argc, char **argv) {
    const Options options = read_options(argc, argv);
    if (options.data) train(&options);
    return *options.pictures && !classify(&options) ? EXIT_FAILURE : EXIT_SUCCESS;
}

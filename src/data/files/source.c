// Recognising what a path holds.
#include "data/files/source.h"

#include "io/ascii.h"
#include "io/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

// What a public function looks for.
typedef struct {
    Finder finders[7]; // in order, up to a NULL; also tried where downloads put their files
    Finder last_resort;
    const char *looked_for;
} Wanted;

#define IDX_FILES "train-images-idx3-ubyte and train-labels-idx1-ubyte, or the like"

static const Wanted only_idx = {{find_idx}, NULL, IDX_FILES};
static const Wanted anything = {
    {find_idx, find_cifar, find_npy, find_split_folders, find_csv, find_hdf5},
    find_class_folders,
    "a sub-folder of JPEG or PNG pictures for each class, here or in train/; images/ and "
    "masks/; " IDX_FILES "; CIFAR's data_batch_1.bin or train.bin; x_train.npy and y_train.npy; "
    "train.csv; and train.h5"};

void source_clear(Source *source) {
    for (int split = 0; split < SPLITS; split++) {
        for (int field = 0; field < MAX_FIELDS; field++) memory_free(source->paths[split][field]);
    }
    *source = (Source){source->config};
}

void give_class_names(Dataset *dataset, Names *names) {
    dataset->classes = (int64_t)names->count;
    dataset->class_names = names->items;
    *names = (Names){0};
}

reel_dataset source_publish(Dataset *made, reel_status status, const char *function) {
    return dataset_publish(status ? NULL : made, status ? made : NULL, function);
}

// ---- Finding

static reel_status try_finders(const Wanted *wanted, const Folder *folder, const char *set,
                               Source *source) {
    for (const Finder *find = wanted->finders; *find && !source->read; find++)
        TRY((*find)(folder, set, source));
    return REEL_OK;
}

static reel_status try_folder(const Wanted *wanted, const char *path, const char *set,
                              Source *source) {
    Folder folder;
    reel_status status = folder_list(path, &folder);
    if (!status) status = try_finders(wanted, &folder, set, source);
    folder_free(&folder);
    return status == REEL_ERROR_NOT_FOUND ? REEL_OK : status;
}

// Where torchvision and the sets' own archives put the files. A second set is not passed over.
static reel_status try_places(const Wanted *wanted, const char *folder, Source *source) {
    static const char *const places[] = {
        "raw",        "MNIST/raw", "FashionMNIST/raw",     "KMNIST/raw",      "EMNIST/raw",
        "QMNIST/raw", "gzip",      "cifar-10-batches-bin", "cifar-100-binary"};
    const char *taken = NULL;
    reel_status status = REEL_OK;
    for (size_t i = 0; i < REEL_COUNT(places) && !status; i++) {
        Source other = {source->config};
        char *path = path_join(folder, places[i]);
        status = path ? try_folder(wanted, path, NULL, taken ? &other : source) : REEL_ERROR_MEMORY;
        if (!status && other.read)
            status = fail(REEL_ERROR_ARGUMENT,
                          "found both %s/%s and %s: give the folder of the one wanted", folder,
                          taken, path);
        if (!taken && source->read) taken = places[i];
        source_clear(&other);
        memory_free(path);
    }
    return status;
}

static const char *advice_for(const char *name) {
    if (is_among(name, strlen(name), "data_batch_1,meta,cifar-10-batches-py,cifar-100-python,",
                 false) ||
        (strstr(name, "cifar") && strstr(name, "python")))
        return ". That is CIFAR in Python's pickled form, as torchvision fetches it, which is not "
               "read: download the \"binary version\" from CIFAR's page";
    if (ends_among(name, "zip,tar,tgz,npz,xz,7z,rar,") || strstr(name, ".tar."))
        return ". An archive, as .npz is too, must be unpacked first";
    if (ends_among(name, "jpg,jpeg,png,"))
        return ". Pictures must be in a sub-folder for their class";
    return "";
}

static reel_status fail_to_recognise(const Wanted *wanted, const Folder *folder) {
    enum { SHOWN = 6 };
    char found[SHOWN * 64] = "nothing";
    const char *advice = "";
    const size_t count = folder->files.count + folder->folders.count;
    for (size_t i = 0, used = 0; i < count; i++) {
        const char *name = folder_entry(folder, i);
        if (!*advice) advice = advice_for(name);
        if (!*advice && ends_among(name, "csv," HDF5_ENDINGS))
            advice = ". For a CSV or HDF5 file of another name, give its own path";
        if (i < SHOWN)
            used += (size_t)snprintf(found + used, sizeof found - used, "%s%.48s%s", i ? ", " : "",
                                     name, i < folder->files.count ? "" : "/");
    }
    return fail(REEL_ERROR_NOT_FOUND,
                "%s: found no data set: looked for %s. The folder holds %s%s%s", folder->path,
                wanted->looked_for, found, count > SHOWN ? " and more" : "", advice);
}

static reel_status find_in_folder(const Wanted *wanted, const char *path, Source *source) {
    Folder folder;
    reel_status status = folder_list(path, &folder);
    if (!status) status = try_finders(wanted, &folder, NULL, source);
    if (!status && !source->read) status = try_places(wanted, path, source);
    if (!status && !source->read && wanted->last_resort)
        status = wanted->last_resort(&folder, NULL, source);
    if (!status && !source->read) status = fail_to_recognise(wanted, &folder);
    folder_free(&folder);
    return status;
}

// A path that leads nowhere may be a folder and the name of a set in it.
static reel_status find_by_name(const Wanted *wanted, const char *path, Source *source) {
    const char *set = path_name(path);
    char *folder =
        set == path ? memory_copy_text(".") : memory_format("%.*s", (int)(set - path), path);
    const reel_status status = folder ? try_folder(wanted, folder, set, source) : REEL_ERROR_MEMORY;
    memory_free(folder);
    if (status || source->read) return status;
    return fail(REEL_ERROR_NOT_FOUND, "%s: there is no such folder or file", path);
}

static reel_status find_in_file(const Wanted *wanted, const char *path, Source *source) {
    const char *name = path_name(path), *advice = advice_for(name);
    if (wanted == &only_idx || *advice || strstr(name, "-ubyte") || ends_among(name, "npy,bin,"))
        return fail(REEL_ERROR_ARGUMENT,
                    "%s: this is not a folder: give the one that holds the set's files%s", path,
                    advice);
    if (ends_among(name, HDF5_ENDINGS)) return find_in_hdf5(path, source);
    source->read = read_csv_split;
    source->paths[SPLIT_TRAIN][FIELD_INPUT] = memory_copy_text(path);
    return source->paths[SPLIT_TRAIN][FIELD_INPUT] ? REEL_OK : REEL_ERROR_MEMORY;
}

static reel_status find_source(const Wanted *wanted, const char *path, Source *source) {
    TRY(check_path(path));
    struct stat facts;
    if (stat(path, &facts) == 0)
        return (S_ISDIR(facts.st_mode) ? find_in_folder : find_in_file)(wanted, path, source);
    if (errno == ENOENT) return find_by_name(wanted, path, source);
    return blame_file(path, fail_system("open the folder"));
}

// ---- Reading

static reel_status hold_out(const reel_source_config *config, reel_split split, Dataset **made) {
    Dataset *parts[PARTS];
    Dataset *origin = (*made)->source ? (*made)->source : *made;
    char *note = origin->note;
    origin->note =
        memory_format("%s%sthere is no test split, so %.0f%% of the samples are held out as one",
                      note ? note : "", note ? "; " : "", 100 * config->holdout);
    memory_free(note);
    if (!origin->note) return REEL_ERROR_MEMORY;
    TRY(dataset_split(*made, config->holdout, config->seed, parts));
    const bool train = split == REEL_SPLIT_TRAIN;
    object_release(*made);
    object_release(parts[train ? PART_HELD_OUT : PART_KEPT]);
    *made = parts[train ? PART_KEPT : PART_HELD_OUT];
    return REEL_OK;
}

// Either of the test and validation splits stands in for the other.
static int split_to_evaluate(const Source *source, reel_split split) {
    const bool test = source->paths[SPLIT_TEST][FIELD_INPUT];
    const bool validation = source->paths[SPLIT_VALIDATION][FIELD_INPUT];
    if (validation && (!test || split == REEL_SPLIT_VALIDATION)) return SPLIT_VALIDATION;
    return test ? SPLIT_TEST : SPLIT_NONE;
}

static reel_status read_source(Context *cpu, const Source *source, const char *path,
                               reel_split split, Dataset **made) {
    const int evaluated = split_to_evaluate(source, split);
    const bool holds_out = evaluated == SPLIT_NONE && source->config->holdout > 0;
    const int chosen = split == REEL_SPLIT_TRAIN || holds_out ? SPLIT_TRAIN : evaluated;
    if (chosen == SPLIT_NONE)
        return fail(
            REEL_ERROR_NOT_FOUND,
            "%s has no labelled test or validation split: set `holdout`, or use reel_dataset_split",
            path);
    if (!source->paths[chosen][FIELD_INPUT])
        return fail(REEL_ERROR_NOT_FOUND, "%s has no train split, only %s", path,
                    source->paths[evaluated][FIELD_INPUT]);
    TRY(source->read(cpu, source, chosen, made));
    return holds_out ? blame_file(path, hold_out(source->config, split, made)) : REEL_OK;
}

static reel_status check_request(reel_split split, const reel_source_config *config) {
    if (split < REEL_SPLIT_TRAIN || split > REEL_SPLIT_VALIDATION)
        return fail(REEL_ERROR_ARGUMENT, "the split is %d, which is no reel_split", (int)split);
    if (!(config->holdout >= 0 && config->holdout < 1))
        return fail(REEL_ERROR_ARGUMENT, "holdout is %g, but must be from 0 to below 1",
                    config->holdout);
    TRY(CHECK_RESERVED(&config->image));
    TRY(CHECK_RESERVED(&config->csv));
    return CHECK_RESERVED(config);
}

static reel_dataset open_split(const char *function, const Wanted *wanted, const char *path,
                               reel_split split, const reel_source_config *config) {
    static const reel_source_config defaults;
    Source source = {config ? config : &defaults};
    Context cpu = {0};
    Dataset *made = NULL;
    reel_status status = check_request(split, source.config);
    if (!status) status = context_open(&cpu, REEL_CPU);
    if (!status) status = find_source(wanted, path, &source);
    if (!status) status = read_source(&cpu, &source, path, split, &made);
    context_close(&cpu);
    source_clear(&source);
    return source_publish(made, status, function);
}

reel_dataset reel_dataset_read(const char *path, reel_split split,
                               const reel_source_config *config) {
    return open_split(__func__, &anything, path, split, config);
}

reel_dataset reel_mnist_read(const char *folder, reel_split split) {
    return open_split(__func__, &only_idx, folder, split, NULL);
}

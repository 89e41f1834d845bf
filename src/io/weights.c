#include "io/weights.h"

#include "core/plain_text.h"
#include "io/message.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

static void make_dotted(char *name) {
    while ((name = strchr(name, '/'))) *name = '.';
}

reel_status renamed_add(RenamedList *names, const reel_weights_config *config, const char *name,
                        Renamed named) {
    TRY(VECTOR_RESERVE(*names, 1));
    char *dotted = memory_copy_text(name);
    if (!dotted) return REEL_ERROR_MEMORY;
    make_dotted(dotted);
    const char *strip = config->strip_prefix ? config->strip_prefix : "";
    const size_t stripped = strncmp(dotted, strip, strlen(strip)) == 0 ? strlen(strip) : 0;
    named.name =
        memory_format("%s%s", config->add_prefix ? config->add_prefix : "", dotted + stripped);
    memory_free(dotted);
    if (!named.name) return REEL_ERROR_MEMORY;
    VECTOR_PUSH(*names, named);
    return REEL_OK;
}

static int compare_with_name(const void *name, const void *named) {
    return strcmp(name, ((const Renamed *)named)->name);
}

static int compare(const void *a, const void *b) {
    return compare_with_name(((const Renamed *)a)->name, b);
}

reel_status renamed_finish(RenamedList *names) {
    if (names->count) qsort(names->items, names->count, sizeof(Renamed), compare);
    for (size_t i = 1; i < names->count; i++) {
        if (compare(&names->items[i - 1], &names->items[i]) == 0)
            return fail(REEL_ERROR_MISMATCH, "two tensors would both be named %s",
                        names->items[i].name);
    }
    return REEL_OK;
}

Renamed *renamed_find(const RenamedList *names, const char *name) {
    if (!names->count) return NULL;
    return bsearch(name, names->items, names->count, sizeof(Renamed), compare_with_name);
}

void renamed_free(RenamedList *names) {
    for (size_t i = 0; i < names->count; i++) memory_free(names->items[i].name);
    memory_free(names->items);
    *names = (RenamedList){0};
}

static bool is_keras(const Listing *listing) {
    static const char *const patterns[] = {"model_weights/*", "*/kernel:0", "layers[/\\]*/vars/0",
                                           "_layer_checkpoint_dependencies*"};
    for (size_t i = 0; i < listing->count; i++) {
        for (size_t j = 0; j < REEL_COUNT(patterns); j++) {
            if (pattern_matches(patterns[j], listing->items[i].name, FNM_NOESCAPE)) return true;
        }
    }
    return false;
}

static reel_status refuse_entry(const Listing *listing, const char *entry) {
    Message groups = {0};
    reel_status status = REEL_OK;
    for (size_t i = 0; i < listing->count && !status; i++) {
        const Item *item = &listing->items[i];
        if (item->is_group && !strchr(item->name, '/'))
            status = message_add(&groups, "%s%s", groups.count ? ", " : "", item->name);
    }
    if (!status)
        status = fail(REEL_ERROR_MISMATCH,
                      "the file has no entry \"%s\" to take weights from: it has %s", entry,
                      groups.count ? groups.items : "none");
    memory_free(groups.items);
    return status;
}

static const char *default_entry(const Listing *listing) {
    const char *name = NULL;
    size_t modules = 0;
    for (size_t i = 0; i < listing->count; i++) {
        if (strcmp(listing->items[i].kind, "module") != 0) continue;
        name = listing->items[i].name;
        modules++;
    }
    return modules == 1 ? name : "model";
}

reel_status weights_open(const char *path, const reel_weights_config *config, Archive **archive,
                         RenamedList *names) {
    *archive = archive_open(path, (OpenOptions){.unsealed = config->unsealed});
    if (!*archive) return last_failure();
    const Listing *listing = &(*archive)->listing;
    const reel_archive_format format = (*archive)->format;
    if (format == REEL_ARCHIVE_HDF5 && !config->entry && is_keras(listing))
        return fail(REEL_ERROR_FORMAT, KERAS_EXPLANATION);
    const char *entry = config->entry;
    if (!entry && format != REEL_ARCHIVE_SAFETENSORS && format != REEL_ARCHIVE_HDF5)
        entry = default_entry(listing);
    const Item *group = entry ? listing_find(listing, entry) : NULL;
    if (group) TRY(check_readable(group));
    if (entry && !(group && group->is_group)) return refuse_entry(listing, entry);

    for (size_t i = 0; i < listing->count; i++) {
        const Item *item = &listing->items[i];
        const char *name = entry ? name_within(item->name, entry, '/') : item->name;
        if (name && !item->is_group) TRY(renamed_add(names, config, name, (Renamed){.item = item}));
    }
    return renamed_finish(names);
}

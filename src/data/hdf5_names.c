#include "data/hdf5_names.h"

#include "io/ascii.h"
#include "io/message.h"

#include <string.h>

enum { NO_FIELD = -1, UNSPLIT = 0, LISTED_NAMES = 20 };

typedef struct {
    int field;
    int split; // a reel_split, or UNSPLIT
} Meaning;

static const char *const field_words[MAX_FIELDS] = {"inputs", "targets"};

// A name means something only if each of its words does. "data/labels" is targets.
static Meaning meaning_of(const char *name) {
    Meaning meaning = {NO_FIELD, UNSPLIT};
    for (size_t length; *name; name += length + (name[length] != '\0')) {
        length = strcspn(name, "/_-. ");
        if (is_among(name, length, "y,label,labels,target,targets,mask,masks,", true))
            meaning.field = FIELD_TARGET;
        else if (is_among(name, length, "x,data,image,images,img,imgs,input,inputs,features,",
                          true))
            meaning.field = meaning.field == NO_FIELD ? FIELD_INPUT : meaning.field;
        else if (is_among(name, length, "train,training,", true))
            meaning.split = REEL_SPLIT_TRAIN;
        else if (is_among(name, length, "test,testing,", true))
            meaning.split = REEL_SPLIT_TEST;
        else if (is_among(name, length, "val,valid,validation,dev,", true))
            meaning.split = REEL_SPLIT_VALIDATION;
        else if (!is_among(name, length, "set,dataset,", true))
            return (Meaning){NO_FIELD, meaning.split};
    }
    return meaning;
}

// Adds what the file has to the latest failure.
static reel_status list_contents(const Listing *listing) {
    Message names = {0};
    size_t count = 0;
    reel_status status = REEL_OK;
    for (size_t i = 0; i < listing->count && !status; i++) {
        const Item *item = &listing->items[i];
        if (item->is_group || ++count > LISTED_NAMES) continue;
        status = message_add(&names, "%s%s (%s)", count > 1 ? ", " : "", item->name,
                             *item->problem ? "unreadable" : FORM_TEXT(&item->form));
    }
    if (!status && count > LISTED_NAMES)
        status = message_add(&names, " and %zu more", count - LISTED_NAMES);
    if (!status)
        reel_fail(last_failure(), "%s. The file has %s", reel_last_error(),
                  count ? names.items : "no arrays");
    memory_free(names.items);
    return last_failure();
}

// Leaves `found` NULL if there is none.
static reel_status find_usual(const Listing *listing, Meaning wanted, const Item **found) {
    for (size_t i = 0; i < listing->count; i++) {
        const Item *item = &listing->items[i];
        const Meaning meaning = meaning_of(item->name);
        if (item->is_group || meaning.field != wanted.field || meaning.split != wanted.split)
            continue;
        if (*found)
            return fail(
                REEL_ERROR_FORMAT, "both %s and %s may be the %s: name one in the config's `%s`",
                (*found)->name, item->name, field_words[wanted.field], field_words[wanted.field]);
        *found = item;
    }
    return REEL_OK;
}

static reel_status find_named(const Listing *listing, const char *name, const Item **found) {
    *found = listing_find(listing, name + (*name == '/'));
    if (*found && !(*found)->is_group) return REEL_OK;
    return fail(REEL_ERROR_NOT_FOUND, "there is no array named \"%s\"", name);
}

static reel_status find_inputs(const Listing *listing, reel_split split, const Item **found,
                               bool *has_split) {
    const int other = split == REEL_SPLIT_TEST ? REEL_SPLIT_VALIDATION : REEL_SPLIT_TEST;
    const int order[] = {(int)split, other, REEL_SPLIT_TRAIN, UNSPLIT};
    enum { FIRST_TRAINING = 2 };
    const size_t start = split == REEL_SPLIT_TRAIN ? FIRST_TRAINING : 0;
    for (size_t i = start; i < REEL_COUNT(order); i++) {
        if (i == FIRST_TRAINING && !start) {
            if (!has_split)
                return fail(REEL_ERROR_NOT_FOUND, "no array is named as test or validation inputs: "
                                                  "name one in the config's `inputs`");
            *has_split = false;
        }
        TRY(find_usual(listing, (Meaning){FIELD_INPUT, order[i]}, found));
        if (*found) return REEL_OK;
    }
    return fail(REEL_ERROR_NOT_FOUND,
                "no array has a usual name for inputs: name one in the config's `inputs`");
}

static reel_status find_targets(const Listing *listing, const Item *inputs, const Item **found) {
    TRY(find_usual(listing, (Meaning){FIELD_TARGET, meaning_of(inputs->name).split}, found));
    if (*found == inputs) *found = NULL;
    size_t arrays = 0;
    for (size_t i = 0; i < listing->count; i++) arrays += !listing->items[i].is_group;
    if (*found || arrays == 1) return REEL_OK;
    return fail(REEL_ERROR_NOT_FOUND,
                "no array has a usual name for the targets of %s: name one in the config's "
                "`targets`, or set its `target_kind` to REEL_TARGETS_NONE",
                inputs->name);
}

static reel_status check_samples(const Item *item, const Item *inputs) {
    TRY(check_readable(item));
    if (!item->form.shape.rank)
        return fail(REEL_ERROR_SHAPE, "%s is %s, with no axis of samples", item->name,
                    FORM_TEXT(&item->form));
    if (form_rows(&item->form) == form_rows(&inputs->form)) return REEL_OK;
    return fail(REEL_ERROR_SHAPE, "%s is %s and %s is %s, so their numbers of samples differ",
                inputs->name, FORM_TEXT(&inputs->form), item->name, FORM_TEXT(&item->form));
}

reel_status hdf5_find_fields(const Listing *listing, reel_split split,
                             const reel_hdf5_config *config, const Item *items[MAX_FIELDS],
                             bool *has_split) {
    const Item *inputs = NULL, *targets = NULL;
    if (has_split) *has_split = true;
    if (config->inputs ? find_named(listing, config->inputs, &inputs)
                       : find_inputs(listing, split, &inputs, has_split))
        return list_contents(listing);
    if (config->target_kind != REEL_TARGETS_NONE &&
        (config->targets ? find_named(listing, config->targets, &targets)
                         : find_targets(listing, inputs, &targets)))
        return list_contents(listing);
    items[FIELD_INPUT] = inputs;
    items[FIELD_TARGET] = targets;
    TRY(check_samples(inputs, inputs));
    return targets ? check_samples(targets, inputs) : REEL_OK;
}

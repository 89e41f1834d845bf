// Downloads name their files with the same few words, in any order and with any punctuation:
// train-images.idx3-ubyte.gz, X_train.npy, fashion-mnist_test.csv. The other words name the set.
#include "data/files/source.h"

#include "io/ascii.h"

#include <limits.h>
#include <string.h>

#define TARGET_WORDS "y,label,labels,target,targets,"

// Room for a name's words, each followed by a comma.
enum { WORDS_BYTES = 2 * NAME_MAX + 2, NO_FIELD = -1 };

typedef struct {
    bool fits; // it ends as the format's files do
    int split, field;
    char set[WORDS_BYTES], spelling[WORDS_BYTES]; // its other words; and all of them but "gz"
} Name;

static bool in_word(char byte) {
    return is_letter(byte) || ascii_is_digit(byte);
}

// A word also ends where the case rises, as in trainX.
static size_t word_length(const char *at) {
    size_t length = 1;
    while (in_word(at[length]) && !(at[length - 1] >= 'a' && ascii_lower(at[length]) != at[length]))
        length++;
    return length;
}

static int split_of_word(const char *word, size_t length) {
    static const char *const words[SPLITS] = {"train,training,", "test,testing,t10k,",
                                              "val,valid,validation,"};
    for (int split = 0; split < SPLITS; split++) {
        if (is_among(word, length, words[split], true)) return split;
    }
    return SPLIT_NONE;
}

static void append_word(char *words, const char *word, size_t length) {
    char *end = strchr(words, 0);
    for (size_t i = 0; i < length; i++) *end++ = ascii_lower(word[i]);
    *end = ',';
}

static Name parse_name(const char *text, const Naming *naming) {
    Name name = {.split = SPLIT_NONE, .field = naming->input_words ? NO_FIELD : FIELD_INPUT};
    if (strlen(text) > NAME_MAX) return name;
    for (size_t length; *text; text += length) {
        length = in_word(*text) ? word_length(text) : 1;
        if (!in_word(*text) || is_among(text, length, "gz,", true)) continue;
        append_word(name.spelling, text, length);
        name.fits = is_among(text, length, naming->endings, true);
        if (split_of_word(text, length) != SPLIT_NONE)
            name.split = split_of_word(text, length);
        else if (is_among(text, length, TARGET_WORDS, true))
            name.field = FIELD_TARGET;
        else if (naming->input_words && is_among(text, length, naming->input_words, true))
            name.field = name.field == FIELD_TARGET ? FIELD_TARGET : FIELD_INPUT;
        else if (!name.fits && !is_among(text, length, "idx1,idx2,idx3,", true))
            append_word(name.set, text, length);
    }
    // A pair such as x.npy and y.npy is all that there is to train on.
    if (name.split == SPLIT_NONE && naming->input_words) name.split = SPLIT_TRAIN;
    name.fits &= name.split != SPLIT_NONE && name.field != NO_FIELD;
    return name;
}

int split_named(const char *name) {
    return parse_name(name, &(Naming){""}).split;
}

// Of a format with one file to a split, a lone train_log.csv makes no set.
static bool suggests_set(const Name *name, const Naming *naming) {
    return name->fits && name->field == FIELD_INPUT &&
           (naming->input_words || name->split != SPLIT_TRAIN || !*name->set);
}

// Leaves `chosen->fits` false if there is none.
static reel_status choose_set(const Folder *folder, const Naming *naming, Name *chosen) {
    const char *entry, *first = NULL, *rival = NULL;
    for (size_t i = 0; (entry = folder_entry(folder, i)); i++) {
        const Name name = parse_name(entry, naming);
        if (!suggests_set(&name, naming)) continue;
        if (!first || !*name.set) first = entry, *chosen = name;
        if (!*name.set) return REEL_OK;
        if (!rival && strcmp(name.set, chosen->set) != 0) rival = entry;
    }
    if (!rival) return REEL_OK;
    for (char *comma = chosen->set; (comma = strchr(comma, ','));) *comma = comma[1] ? '-' : 0;
    return fail(REEL_ERROR_ARGUMENT,
                "%s holds several sets, with both %s and %s: add the name of the one wanted to the "
                "path, as in %s/%s",
                folder->path, first, rival, folder->path, chosen->set);
}

static reel_status collect(const Folder *folder, const char *set, const Naming *naming,
                           bool descend, Source *source);

static reel_status collect_within(const char *path, const char *set, const Naming *naming,
                                  Source *source) {
    Folder inner;
    reel_status status = folder_list(path, &inner);
    if (!status) status = collect(&inner, set, naming, false, source);
    folder_free(&inner);
    return status;
}

// Of one file under two spellings, or both packed and not, the first in order is taken. Some
// archives unpack each file into a folder of its own name.
static reel_status collect(const Folder *folder, const char *set, const Naming *naming,
                           bool descend, Source *source) {
    const size_t count = folder->files.count + (descend ? folder->folders.count : 0);
    for (size_t i = 0; i < count; i++) {
        const char *entry = folder_entry(folder, i);
        const Name name = parse_name(entry, naming);
        if (!name.fits || strcmp(name.set, set) != 0) continue;
        if (name.field == FIELD_TARGET && !naming->input_words) continue;
        char **place = &source->paths[name.split][name.field];
        if (*place && strcmp(parse_name(path_name(*place), naming).spelling, name.spelling) != 0)
            return fail(REEL_ERROR_ARGUMENT,
                        "found both %s and %s beside it: keep one of them there", *place, entry);
        if (*place) continue;
        char *path = path_join(folder->path, entry);
        if (!path) return REEL_ERROR_MEMORY;
        if (i < folder->files.count) {
            *place = path;
            continue;
        }
        const reel_status status = collect_within(path, set, naming, source);
        memory_free(path);
        TRY(status);
    }
    return REEL_OK;
}

reel_status find_named(const Folder *folder, const char *set, const Naming *naming,
                       Source *source) {
    Name chosen = {0};
    if (set)
        chosen = parse_name(set, naming);
    else
        TRY(choose_set(folder, naming, &chosen));
    if (set ? !*chosen.set : !chosen.fits) return REEL_OK;
    TRY(collect(folder, chosen.set, naming, true, source));
    // Where names tell so little, only a train split is evidence.
    for (int split = 0; split < (naming->input_words ? SPLITS : 1); split++) {
        if (source->paths[split][FIELD_INPUT]) source->read = naming->read;
    }
    if (!source->read) source_clear(source);
    return REEL_OK;
}

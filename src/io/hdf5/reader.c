// Deciding what an HDF5 file is. Anyone can seal a file, so the helper program parses them all.
#include "io/hdf5/client.h"
#include "io/hdf5/format.h"
#include "io/hdf5/seal.h"

#include <pthread.h>

struct Hdf5Reader {
    Client client;
    bool seal_holds;
    Sealed sealed;
    pthread_mutex_t lock; // for those
};

typedef struct {
    Listing *listing;
    bool has_version, has_entries;
} Survey;

static reel_status add_item(const char *name, const Item *item, void *user) {
    Survey *survey = user;
    survey->has_version |= !*name;
    survey->has_entries |= *item->kind != '\0';
    return *name ? listing_add(survey->listing, name, item) : REEL_OK;
}

static reel_status check_seal(Hdf5Reader *reader, OpenOptions options, bool *has_seal) {
    const Client *client = &reader->client;
    TRY(seal_find(client->file, client->file_bytes, has_seal));
    if (!*has_seal && (!options.checkpoint || options.unsealed)) return REEL_OK;
    const reel_status status = seal_check(client->file, client->file_bytes, &reader->sealed);
    reader->seal_holds = status == REEL_OK;
    if (status != REEL_ERROR_FORMAT || !options.unsealed) return status;
    return seal_check_version(client->file, client->file_bytes);
}

// The helper reads the file itself, which may have been written over since its seal was checked.
// That is then also the cause of any failure that the helper has met.
static reel_status unless_changed(Hdf5Reader *reader, reel_status status) {
    const Client *client = &reader->client;
    if (reader->seal_holds && seal_is_in_doubt(client->file, &reader->sealed))
        TRY(hdf5_reader_confirm(reader));
    return status;
}

reel_status hdf5_reader_open(int descriptor, size_t bytes, OpenOptions options, Hdf5Reader **made,
                             Listing *listing, reel_archive_format *format) {
    Hdf5Reader *reader = *made = ALLOCATE(Hdf5Reader, 1);
    if (!reader) return REEL_ERROR_MEMORY;
    *reader = (Hdf5Reader){.client = {descriptor, bytes}, .lock = PTHREAD_MUTEX_INITIALIZER};
    bool has_seal;
    TRY(check_seal(reader, options, &has_seal));
    Survey survey = {listing};
    TRY(unless_changed(reader, client_visit(&reader->client, add_item, &survey)));
    if (reader->seal_holds) {
        *format = REEL_ARCHIVE_CHECKPOINT;
        reader->client.skip_checksums = options.checkpoint; // the seal does their work, and sooner
        return REEL_OK;
    }
    const bool is_checkpoint = has_seal || (survey.has_version && survey.has_entries);
    *format = is_checkpoint ? REEL_ARCHIVE_UNSEALED_CHECKPOINT : REEL_ARCHIVE_HDF5;
    if (is_checkpoint && !options.unsealed)
        return fail(REEL_ERROR_FORMAT, "this checkpoint's seal is damaged or gone" IF_EDITED);
    if (options.checkpoint && !is_checkpoint && !survey.has_entries)
        return fail(REEL_ERROR_FORMAT, "this HDF5 file has none of a checkpoint's entries: "
                                       "reel_weights_load reads plain weights");
    return REEL_OK;
}

void hdf5_reader_close(Hdf5Reader *reader) {
    if (!reader) return;
    helper_stop(&reader->client.helper);
    pthread_mutex_destroy(&reader->lock);
    memory_free(reader);
}

reel_status hdf5_reader_read(Hdf5Reader *reader, const Item *item, int64_t first, int64_t rows,
                             void *data) {
    pthread_mutex_lock(&reader->lock);
    const reel_status status =
        unless_changed(reader, client_read_rows(&reader->client, item, first, rows, data));
    pthread_mutex_unlock(&reader->lock);
    return status;
}

reel_status hdf5_reader_confirm(Hdf5Reader *reader) {
    if (!reader->seal_holds) return REEL_OK;
    return seal_confirm(reader->client.file, reader->client.file_bytes, &reader->sealed);
}

void hdf5_reader_rest(Hdf5Reader *reader) {
    if (!reader) return;
    pthread_mutex_lock(&reader->lock);
    helper_stop(&reader->client.helper);
    pthread_mutex_unlock(&reader->lock);
}

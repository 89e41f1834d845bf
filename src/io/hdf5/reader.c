// Deciding what an HDF5 file is, and whether this process or the helper program parses it.
#include "io/hdf5/client.h"
#include "io/hdf5/format.h"
#include "io/hdf5/seal.h"

#include <pthread.h>

struct Hdf5Reader {
    void *image; // the whole file, if it is parsed here
    hid_t file;  // that image, within hdf5_reader_hold()
    Client client;
    pthread_mutex_t lock; // for the client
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

static reel_status list_here(hid_t file, void *user) {
    Survey *survey = user;
    TRY(hdf5_visit(file, add_item, survey));
    // The file on disk may no longer be the one whose seal held.
    for (size_t i = 0; i < survey->listing->count; i++)
        survey->listing->items[i].extent = (Extent){0};
    return REEL_OK;
}

// Leaves the image there if the seal holds.
static reel_status check_seal(Hdf5Reader *reader, OpenOptions options, bool *has_seal) {
    const Client *client = &reader->client;
    TRY(seal_find(client->file, client->file_bytes, has_seal));
    if (!*has_seal && (!options.checkpoint || options.unsealed)) return REEL_OK;
    const reel_status status = seal_read_file(client->file, client->file_bytes, &reader->image);
    if (status != REEL_ERROR_FORMAT || !options.unsealed) return status;
    return seal_check_version(client->file, client->file_bytes);
}

reel_status hdf5_reader_open(int descriptor, size_t bytes, OpenOptions options, Hdf5Reader **made,
                             Listing *listing, reel_archive_format *format) {
    Hdf5Reader *reader = *made = ALLOCATE(Hdf5Reader, 1);
    if (!reader) return REEL_ERROR_MEMORY;
    *reader = (Hdf5Reader){.client = {descriptor, bytes}, .lock = PTHREAD_MUTEX_INITIALIZER};
    bool has_seal;
    TRY(check_seal(reader, options, &has_seal));
    Survey survey = {listing};
    if (reader->image) {
        *format = REEL_ARCHIVE_CHECKPOINT;
        if (options.checkpoint && !options.unsealed)
            return hdf5_open(reader->image, bytes, list_here, &survey);
        // Anyone can seal a file, and weights come from anywhere.
        memory_free(reader->image);
        reader->image = NULL;
        return client_visit(&reader->client, add_item, &survey);
    }
    TRY(client_visit(&reader->client, add_item, &survey));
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
    memory_free(reader->image);
    memory_free(reader);
}

typedef struct {
    Hdf5Reader *reader;
    reel_status (*work)(void *user);
    void *user;
} Hold;

static reel_status work_here(hid_t file, void *user) {
    const Hold *hold = user;
    hold->reader->file = file;
    return hold->work(hold->user);
}

reel_status hdf5_reader_hold(Hdf5Reader *reader, reel_status (*work)(void *user), void *user) {
    if (!reader->image) return work(user);
    return hdf5_open(reader->image, reader->client.file_bytes, work_here,
                     &(Hold){reader, work, user});
}

reel_status hdf5_reader_read(Hdf5Reader *reader, const Item *item, int64_t first, int64_t rows,
                             void *data) {
    // The seal has vouched for what the chunks' checksums would.
    if (reader->image) return hdf5_read_rows(reader->file, item, first, rows, false, data);
    pthread_mutex_lock(&reader->lock);
    const reel_status status = client_read_rows(&reader->client, item, first, rows, data);
    pthread_mutex_unlock(&reader->lock);
    return status;
}

void hdf5_reader_rest(Hdf5Reader *reader) {
    if (!reader) return;
    pthread_mutex_lock(&reader->lock);
    helper_stop(&reader->client.helper);
    pthread_mutex_unlock(&reader->lock);
}

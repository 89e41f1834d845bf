#include "io/hdf5/format.h"

reel_status hdf5_reader_open(int descriptor, size_t bytes, OpenOptions options, Hdf5Reader **made,
                             Listing *listing, reel_archive_format *format) {
    (void)descriptor, (void)bytes, (void)options, (void)made, (void)listing, (void)format;
    return fail_missing_part("REEL_HDF5", "reading checkpoints and other HDF5 files");
}

void hdf5_reader_close(Hdf5Reader *reader) {
    (void)reader;
}

reel_status hdf5_reader_read(Hdf5Reader *reader, const Item *item, int64_t first, int64_t rows,
                             void *data) {
    (void)reader, (void)item, (void)first, (void)rows, (void)data;
    return fail_missing_part("REEL_HDF5", "reading HDF5");
}

reel_status hdf5_reader_confirm(Hdf5Reader *reader) {
    (void)reader;
    return REEL_OK;
}

void hdf5_reader_rest(Hdf5Reader *reader) {
    (void)reader;
}

reel_status hdf5_save(const char *path, const Records *records, bool checkpoint) {
    (void)path, (void)records;
    return fail_missing_part("REEL_HDF5", checkpoint ? "saving checkpoints" : "writing HDF5");
}

#include "io/hdf5/session.h"

#include <pthread.h>
#include <stdio.h>

// The driver takes its buffer in steps of this.
enum { INCREMENT = 1 << 16, CAUSE_BYTES = 256 };

typedef struct {
    void *image;
    size_t capacity, reserved, bytes;
    Hdf5Work work;
    void *user;
} Session;

// ---- Callbacks by which every buffer that HDF5 asks for is the session's one image

static void *lend(size_t bytes, H5FD_file_image_op_t operation, void *user) {
    (void)operation;
    const Session *session = user;
    return bytes <= session->capacity ? session->image : NULL;
}

static void *lend_more(void *image, size_t bytes, H5FD_file_image_op_t operation, void *user) {
    (void)image;
    return lend(bytes, operation, user);
}

static void *copy_nothing(void *to, const void *from, size_t bytes, H5FD_file_image_op_t operation,
                          void *user) {
    (void)bytes, (void)operation, (void)user;
    return to == from ? to : NULL;
}

static herr_t keep_image(void *image, H5FD_file_image_op_t operation, void *user) {
    (void)image, (void)operation, (void)user;
    return 0;
}

static void *share_session(void *user) {
    return user;
}

static herr_t keep_session(void *user) {
    (void)user;
    return 0;
}

// ---- Errors

static herr_t note_innermost(unsigned depth, const H5E_error2_t *error, void *cause) {
    if (depth == 0 && error->desc) snprintf(cause, CAUSE_BYTES, "%s", error->desc);
    return 0;
}

reel_status hdf5_check(int64_t result, const char *action) {
    if (result >= 0) return REEL_OK;
    char cause[CAUSE_BYTES] = "no cause given";
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note_innermost, cause);
    return fail(REEL_ERROR_FORMAT, "HDF5 cannot %s: %s", action, cause);
}

void hdf5_close(hid_t id) {
    if (id >= 0) H5Idec_ref(id);
}

// ---- Sessions

// The driver looks for the file on disk first, and nothing can exist under this name.
#define FILE_NAME "/dev/null/reel"

static reel_status create_and_write(Session *session, hid_t access) {
    const hid_t creation = H5Pcreate(H5P_FILE_CREATE);
    const bool ready = creation >= 0 && H5Pset_userblock(creation, session->reserved) >= 0 &&
                       H5Pset_obj_track_times(creation, false) >= 0 &&
                       H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110) >= 0;
    const hid_t file = ready ? H5Fcreate(FILE_NAME, H5F_ACC_TRUNC, creation, access) : -1;
    reel_status status = hdf5_check(file, "create a file");
    hdf5_close(creation);
    if (status) return status;

    status = session->work(file, session->user);
    if (!status) status = hdf5_check(H5Fflush(file, H5F_SCOPE_LOCAL), "finish the file");
    // The image is sound only once the file is closed, but its length must be asked before.
    const ssize_t bytes = status ? 0 : H5Fget_file_image(file, NULL, 0);
    if (!status) status = hdf5_check(bytes, "measure the file");
    session->bytes = session->reserved + (size_t)bytes;
    const herr_t closed = H5Fclose(file);
    return status ? status : hdf5_check(closed, "finish the file");
}

static reel_status open_and_read(Session *session, hid_t access) {
    TRY(hdf5_check(H5Pset_file_image(access, session->image, session->capacity), "take the file"));
    const hid_t file = H5Fopen(FILE_NAME, H5F_ACC_RDONLY, access);
    TRY(hdf5_check(file, "open the file"));
    const reel_status status = session->work(file, session->user);
    H5Fclose(file);
    return status;
}

static reel_status run(Session *session, reel_status (*body)(Session *session, hid_t access)) {
    // Not every build of HDF5 has a lock of its own.
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    H5FD_file_image_callbacks_t callbacks = {lend,          copy_nothing, lend_more, keep_image,
                                             share_session, keep_session, session};
    reel_status status;
    pthread_mutex_lock(&lock);
    H5E_BEGIN_TRY {
        const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
        const bool ready = access >= 0 && H5Pset_fapl_core(access, INCREMENT, false) >= 0 &&
                           H5Pset_file_image_callbacks(access, &callbacks) >= 0;
        status = ready ? body(session, access) : hdf5_check(-1, "work in memory");
        hdf5_close(access);
        H5Eclear2(H5E_DEFAULT);
    }
    H5E_END_TRY
    pthread_mutex_unlock(&lock);
    return status;
}

reel_status hdf5_create(void *image, size_t capacity, size_t reserved, Hdf5Work write, void *user,
                        size_t *bytes) {
    Session session = {image, capacity, reserved, .work = write, .user = user};
    TRY(run(&session, create_and_write));
    *bytes = session.bytes;
    return REEL_OK;
}

reel_status hdf5_open(void *image, size_t bytes, Hdf5Work read, void *user) {
    Session session = {image, bytes, .work = read, .user = user};
    return run(&session, open_and_read);
}

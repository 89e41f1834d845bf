// reel-hdf5-reader, the helper program in which HDF5 parses a file that may crash it or send it
// round in circles. It can open no file, and each piece of work has limited time and memory.
#include "core/checked.h"
#include "io/hdf5/program/read.h"
#include "io/hdf5/protocol.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

// Microseconds of processor time, some tens of times what sound files take.
enum { BASE_TIME = 3000000, TIME_PER_ITEM = 2000, FILE_BYTES_PER_TICK = 128, BYTES_PER_TICK = 8 };
enum { BASE_MEMORY = 1 << 30, COPIES_OF_A_SLAB = 4 };

static int64_t file_bytes;
static struct rlimit inherited_memory;

// SIGPROF ends the process.
static void limit_time(int64_t ticks) {
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {ticks / 1000000, ticks % 1000000}},
              NULL);
}

static void extend_time(int64_t ticks) {
    struct itimerval left;
    getitimer(ITIMER_PROF, &left);
    limit_time(left.it_value.tv_sec * 1000000 + left.it_value.tv_usec + ticks);
}

// For a piece of work that unpacks `bytes` bytes.
static void set_limits(int64_t bytes) {
    limit_time(BASE_TIME + file_bytes / FILE_BYTES_PER_TICK + bytes / BYTES_PER_TICK);
    struct rlimit memory = inherited_memory;
    const rlim_t allowed = (rlim_t)file_bytes + BASE_MEMORY + COPIES_OF_A_SLAB * (rlim_t)bytes;
    if (allowed < memory.rlim_cur) memory.rlim_cur = allowed;
    setrlimit(RLIMIT_AS, &memory);
}

// The library hangs up when it has no more to ask.
static void put(const void *data, size_t bytes) {
    if (!socket_send(HELPER_SOCKET, data, bytes)) _exit(EXIT_SUCCESS);
}

static void get(void *data, size_t bytes) {
    if (!socket_receive(HELPER_SOCKET, data, bytes)) _exit(EXIT_SUCCESS);
}

static void reply(ReplyType type, size_t bytes) {
    put(&(Reply){type, reel_last_status(), bytes}, sizeof(Reply));
}

static reel_status send_item(const char *name, const Item *item, void *user) {
    (void)user;
    reply(REPLY_ITEM, strlen(name));
    put(item, sizeof *item);
    put(name, strlen(name));
    extend_time(TIME_PER_ITEM);
    return REEL_OK;
}

static reel_status send_listing(hid_t file) {
    set_limits(0);
    TRY(hdf5_visit(file, send_item, NULL));
    reply(REPLY_END, 0);
    return REEL_OK;
}

static reel_status send_rows(hid_t file, const Request *request) {
    const Item *item = &request->item;
    const int64_t end = request->first + request->rows;
    const size_t row_bytes = form_row_bytes(&item->form);
    const int64_t slab = min64(item->slab_rows, form_rows(&item->form));
    for (int64_t first = request->first, rows; first < end; first += rows) {
        set_limits(slab * (int64_t)row_bytes);
        rows = min64(slab - first % slab, end - first);
        void *data = memory_allocate((size_t)rows, row_bytes);
        if (!data) return REEL_ERROR_MEMORY;
        TRY(hdf5_read_rows(file, item, first, rows, request->verify, data));
        reply(REPLY_DATA, (size_t)rows * row_bytes);
        put(data, (size_t)rows * row_bytes);
        memory_free(data);
    }
    return REEL_OK;
}

// It returns only after a failure.
static reel_status serve(hid_t file, void *user) {
    (void)user;
    reply(REPLY_END, 0);
    for (Request request;;) {
        get(&request, sizeof request);
        request.item.name = ALLOCATE(char, request.name_bytes + 1);
        if (!request.item.name) return REEL_ERROR_MEMORY;
        get(request.item.name, request.name_bytes);
        TRY(request.rows ? send_rows(file, &request) : send_listing(file));
        memory_free(request.item.name);
    }
}

// The host's pipes and sockets must not stay open for as long as this process lives.
static void close_inherited(void) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder) return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const int descriptor = (int)strtol(entry->d_name, NULL, 10);
        if (descriptor > STDERR_FILENO && descriptor != dirfd(folder)) close(descriptor);
    }
    closedir(folder);
}

static reel_status confine_and_serve(void) {
    struct stat facts;
    void *image = fstat(HELPER_FILE, &facts)
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, HELPER_FILE, 0);
    if (image == MAP_FAILED) return fail(REEL_ERROR_IO, "cannot map the file: %s", strerror(errno));
    file_bytes = facts.st_size;
    close_inherited();
    const struct rlimit nothing = {0, 0};
    if (setrlimit(RLIMIT_NOFILE, &nothing) || setrlimit(RLIMIT_FSIZE, &nothing) ||
        setrlimit(RLIMIT_CORE, &nothing) || getrlimit(RLIMIT_AS, &inherited_memory))
        return fail(REEL_ERROR_IO, "cannot limit the HDF5 reader: %s", strerror(errno));
    set_limits(0);
    H5PLset_loading_state(0);
    return hdf5_open(image, (size_t)file_bytes, serve, NULL);
}

int main(void) {
    prctl(PR_SET_NAME, "reel-hdf5");
    // A job that is told to stop may still need to read. This process ends when the host does.
    signal(SIGTERM, SIG_IGN);
    confine_and_serve();
    const size_t length = strnlen(reel_last_error(), MAX_MESSAGE_BYTES);
    reply(REPLY_FAILURE, length);
    put(reel_last_error(), length);
    _exit(EXIT_FAILURE); // HDF5's exit handler is not safe after a damaged file
}

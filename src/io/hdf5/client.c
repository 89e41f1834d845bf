#include "io/hdf5/client.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOT_STARTED = 127 }; // the exit status of a program that could not be loaded

static reel_status lost(Client *client) {
    const bool silent = errno == EAGAIN;
    const int status = helper_stop(&client->helper);
    if (silent) return fail(REEL_ERROR_IO, "the process that reads HDF5 has stopped answering");
    if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_STARTED)
        return fail(REEL_ERROR_IO, "cannot start the process that reads HDF5: its libraries are "
                                   "not on the system's search path, or memory is short");
    // A caller may throw away a file that is called damaged, so that needs evidence.
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    const bool crashed = signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT ||
                         signal == SIGFPE || signal == SIGILL;
    if (!crashed && signal != SIGPROF)
        return fail(REEL_ERROR_IO, "the process that reads HDF5 has ended: it was killed, perhaps "
                                   "for want of memory, or the file may be damaged");
    return fail(REEL_ERROR_FORMAT,
                "the file is damaged: HDF5 %s while reading it, in a process of its own",
                crashed ? "crashed" : "ran out of time");
}

static reel_status nonsense(void) {
    return fail(REEL_ERROR_FORMAT, "the file is damaged: what HDF5 read from it makes no sense");
}

static reel_status put(Client *client, const void *data, size_t bytes) {
    return socket_send(client->helper.socket, data, bytes) ? REEL_OK : lost(client);
}

static reel_status get(Client *client, void *data, size_t bytes) {
    return socket_receive(client->helper.socket, data, bytes) ? REEL_OK : lost(client);
}

// Raises a failure that the helper reports.
static reel_status get_reply(Client *client, Reply *reply) {
    TRY(get(client, reply, sizeof *reply));
    if (reply->type != REPLY_FAILURE) return REEL_OK;
    char message[MAX_MESSAGE_BYTES + 1] = "";
    if (reply->bytes > MAX_MESSAGE_BYTES) return nonsense();
    TRY(get(client, message, reply->bytes));
    const bool of_system = reply->status == REEL_ERROR_IO || reply->status == REEL_ERROR_MEMORY;
    const reel_status status = of_system ? (reel_status)reply->status : REEL_ERROR_FORMAT;
    return fail(status, "%s", message);
}

static reel_status ask(Client *client, const Request *request) {
    if (client->helper.parent != getpid()) {
        helper_stop(&client->helper);
        TRY(helper_start(&client->helper, client->file));
        Reply reply;
        TRY(get_reply(client, &reply));
        if (reply.type != REPLY_END) return nonsense();
    }
    TRY(put(client, request, sizeof *request));
    return put(client, request->item.name, request->name_bytes);
}

static reel_status finish(Client *client, reel_status status) {
    if (status) helper_stop(&client->helper);
    return status;
}

// ---- The listing

static bool is_sound_extent(const Extent *extent, const Form *form, size_t file_bytes) {
    const size_t stored = extent->element_bytes, read = reel_dtype_size(form->dtype);
    return !form->text_bytes &&
           (stored == read || (is_narrow(stored) && form->dtype == REEL_INT64)) &&
           extent->offset >= 0 && (size_t)extent->offset <= file_bytes &&
           (size_t)shape_count(&form->shape) * stored <= file_bytes - (size_t)extent->offset;
}

static reel_status check_item(const Client *client, Item *item) {
    item->kind[sizeof item->kind - 1] = item->problem[sizeof item->problem - 1] = '\0';
    if (*item->problem) item->is_group = false;
    if (*item->problem || item->is_group) {
        item->form = (Form){0};
        return REEL_OK;
    }
    const Form *form = &item->form;
    if (form->shape.rank < 0 || check_shape(&form->shape) || !reel_dtype_name(form->dtype) ||
        form->text_bytes > (form->shape.rank ? 0 : MAX_TEXT_BYTES) || item->slab_rows < 1 ||
        (item->extent.element_bytes && !is_sound_extent(&item->extent, form, client->file_bytes)))
        return nonsense();
    return REEL_OK;
}

static reel_status get_item(Client *client, size_t name_bytes, ItemVisitor visit, void *user) {
    Item item;
    TRY(get(client, &item, sizeof item));
    TRY(check_item(client, &item));
    char *name = ALLOCATE(char, name_bytes + 1);
    reel_status status = name ? get(client, name, name_bytes) : REEL_ERROR_MEMORY;
    if (!status) status = visit(name, &item, user);
    memory_free(name);
    return status;
}

static reel_status get_listing(Client *client, ItemVisitor visit, void *user) {
    TRY(ask(client, &(Request){0}));
    for (size_t items = 0, room = MAX_LISTING_BYTES;; items++) {
        Reply reply;
        TRY(get_reply(client, &reply));
        if (reply.type == REPLY_END) return REEL_OK;
        if (reply.type != REPLY_ITEM) return nonsense();
        if (items == MAX_ITEMS || reply.bytes > room)
            return fail(REEL_ERROR_FORMAT,
                        "the file is past the limit of %d names, of %d bytes in all", MAX_ITEMS,
                        MAX_LISTING_BYTES);
        room -= reply.bytes;
        TRY(get_item(client, reply.bytes, visit, user));
    }
}

reel_status client_visit(Client *client, ItemVisitor visit, void *user) {
    return finish(client, get_listing(client, visit, user));
}

// ---- Rows

static reel_status get_rows(Client *client, const Item *item, int64_t first, int64_t rows,
                            char *data) {
    TRY(ask(client, &(Request){*item, first, rows, strlen(item->name), !client->skip_checksums}));
    for (size_t left = (size_t)rows * form_row_bytes(&item->form); left;) {
        Reply reply;
        TRY(get_reply(client, &reply));
        if (reply.type != REPLY_DATA || !reply.bytes || reply.bytes > left) return nonsense();
        TRY(get(client, data, reply.bytes));
        data += reply.bytes;
        left -= reply.bytes;
    }
    return REEL_OK;
}

reel_status client_read_rows(Client *client, const Item *item, int64_t first, int64_t rows,
                             void *data) {
    return finish(client, get_rows(client, item, first, rows, data));
}

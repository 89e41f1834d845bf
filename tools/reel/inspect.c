// reel inspect: reads every value of a file, and lists them.
#include "tool.h"

#include <inttypes.h>
#include <reel/archive.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_TEXT_BYTES = 60 };

static reel_archive_config config;

typedef struct {
    int64_t tensors, elements, unchecked, unreadable;
} Totals;

static reel_status print_number(reel_tensor tensor, reel_dtype dtype) {
    int64_t integer = 0;
    double real = 0;
    const reel_status status = dtype == REEL_INT64 ? reel_read(tensor, &integer, sizeof integer)
                                                   : reel_item(tensor, &real);
    if (dtype == REEL_INT64)
        printf(" = %" PRId64, integer);
    else
        printf(" = %.*g", dtype == REEL_FLOAT64 ? 15 : 7, real);
    return status;
}

static reel_status print_tensor(reel_archive archive, const reel_archive_item *item,
                                Totals *totals) {
    printf("%s [", reel_dtype_name(item->dtype));
    for (int axis = 0; axis < item->shape.rank; axis++)
        printf("%s%" PRId64, axis ? ", " : "", item->shape.size[axis]);
    putchar(']');
    totals->tensors++;
    if (item->same_as) {
        fputs(", the same as ", stdout);
        print_text(stdout, item->same_as);
        return REEL_OK;
    }
    const reel_tensor tensor = reel_archive_tensor(archive, item->name);
    const int64_t count = reel_tensor_count(tensor);
    reel_status status = reel_check(tensor);
    if (!status) totals->elements += count;
    if (!status && count) totals->unchecked += !item->checksummed;
    if (!status && !item->shape.rank) status = print_number(tensor, item->dtype);
    reel_tensor_free(tensor);
    return status;
}

static reel_status print_text_item(reel_archive archive, const char *name) {
    const char *text = reel_archive_text(archive, name);
    if (!text) return reel_last_status();
    char start[SHOWN_TEXT_BYTES + 1];
    const int length = snprintf(start, sizeof start, "%s", text);
    fputs("text = \"", stdout);
    print_text(stdout, start);
    printf("\"%s", length > SHOWN_TEXT_BYTES ? "..." : "");
    return REEL_OK;
}

static reel_status print_item(reel_archive archive, const reel_archive_item *item, int width,
                              Totals *totals) {
    print_text(stdout, item->name);
    const int length = (int)strlen(item->name);
    printf("%*s  ", length < width ? width - length : 0, "");
    switch (item->type) {
    case REEL_ITEM_TENSOR: return print_tensor(archive, item, totals);
    case REEL_ITEM_TEXT: return print_text_item(archive, item->name);
    case REEL_ITEM_GROUP: print_text(stdout, item->kind); return REEL_OK;
    default:
        fputs("unreadable", stdout);
        return reel_check(reel_archive_tensor(archive, item->name));
    }
}

static int name_width(reel_archive archive) {
    enum { WIDEST = 64 };
    size_t width = 0;
    for (int64_t i = 0, count = reel_archive_count(archive); i < count; i++) {
        reel_archive_item item;
        if (reel_archive_describe(archive, i, &item)) break;
        if (strlen(item.name) > width) width = strlen(item.name);
    }
    return width < WIDEST ? (int)width : WIDEST;
}

static void print_verdict(reel_archive_format format, const Totals *totals) {
    printf("%" PRId64 " tensor%s, %" PRId64 " element%s\n", totals->tensors,
           totals->tensors == 1 ? "" : "s", totals->elements, totals->elements == 1 ? "" : "s");
    if (format == REEL_ARCHIVE_CHECKPOINT) {
        puts("checkpoint: its seal holds, so every byte is as it was saved");
    } else if (format == REEL_ARCHIVE_SAFETENSORS) {
        puts("safetensors: its header and length are sound. The format has no checksum, so a "
             "changed value would not be noticed");
    } else {
        printf("%s: everything can be read. ",
               format == REEL_ARCHIVE_HDF5 ? "HDF5" : "checkpoint without a sound seal");
        if (totals->unchecked)
            printf("A changed value may go unnoticed in the %" PRId64 " with no checksum\n",
                   totals->unchecked);
        else
            puts("The checksums hold, though they miss a chunk that has become all zeros");
    }
}

static int inspect(char **operands) {
    enum { MAX_COMPLAINTS = 20 }; // each may cost a new process and its allowance of time
    const reel_archive archive = reel_archive_open(operands[0], &config);
    if (reel_check(archive)) return complain(reel_last_error());
    const int width = name_width(archive);
    const int64_t count = reel_archive_count(archive);
    Totals totals = {0};
    for (int64_t i = 0; i < count && totals.unreadable < MAX_COMPLAINTS; i++) {
        reel_archive_item item;
        reel_status status = reel_archive_describe(archive, i, &item);
        if (!status && (item.type != REEL_ITEM_GROUP || *item.kind)) {
            status = print_item(archive, &item, width, &totals);
            putchar('\n');
        }
        if (status) complain(reel_last_error());
        totals.unreadable += status != REEL_OK;
    }
    if (!totals.unreadable) print_verdict(reel_archive_format_of(archive), &totals);
    reel_archive_free(archive);
    return totals.unreadable ? EXIT_FAILURE : EXIT_SUCCESS;
}

const Subcommand inspect_command = {
    .name = "inspect",
    .operands = "FILE",
    .operand_count = 1,
    .summary = "verify a checkpoint or weight file, and list its tensors",
    .about = "Reads all of a checkpoint, safetensors or HDF5 file, lists what it holds, and says\n"
             "how far it could be verified. Exits with 1 if any of it is damaged or unreadable.",
    .options = {{"unsealed", NULL, "accept a checkpoint that has been edited", &config.unsealed}},
    .run = inspect};

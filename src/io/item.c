#include "io/item.h"

#include "core/map.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Form form_of_text(const char *text) {
    return (Form){.text_bytes = strlen(text) + 1};
}

size_t form_bytes(const Form *form) {
    if (form->text_bytes) return form->text_bytes;
    return (size_t)shape_count(&form->shape) * reel_dtype_size(form->dtype);
}

int64_t form_rows(const Form *form) {
    return form->shape.rank ? form->shape.size[0] : 1;
}

size_t form_row_bytes(const Form *form) {
    Form row = *form;
    row.shape.size[0] = 1;
    return form_bytes(&row);
}

const char *form_text(const Form *form, FormText *room) {
    if (form->text_bytes) return "text";
    snprintf(room->text, sizeof room->text, "%s %s", reel_dtype_name(form->dtype),
             SHAPE_TEXT(&form->shape));
    return room->text;
}

reel_status listing_add(Listing *listing, const char *name, const Item *item) {
    TRY(VECTOR_RESERVE(*listing, 1));
    Item copy = *item;
    copy.name = memory_copy_text(name);
    copy.same_as = NULL;
    if (!copy.name) return REEL_ERROR_MEMORY;
    VECTOR_PUSH(*listing, copy);
    return REEL_OK;
}

static int compare_with_name(const void *name, const void *item) {
    return strcmp(name, ((const Item *)item)->name);
}

static int compare(const void *a, const void *b) {
    return compare_with_name(((const Item *)a)->name, b);
}

// `first` maps each identity to the first item that has it.
static reel_status link_item(Listing *listing, size_t index, Map *first) {
    Item *item = &listing->items[index];
    if (index && compare(item - 1, item) == 0)
        return fail(REEL_ERROR_FORMAT, "the name %s comes twice", item->name);
    if (!item->identity || item->is_group || *item->problem) return REEL_OK;
    const int64_t *found = map_find(first, item->identity);
    if (!found) return map_put(first, item->identity, (int64_t)index);
    item->same_as = &listing->items[*found];
    item->form = item->same_as->form;
    item->extent = item->same_as->extent;
    return REEL_OK;
}

reel_status listing_finish(Listing *listing) {
    if (listing->count) qsort(listing->items, listing->count, sizeof(Item), compare);
    Map first = {0};
    reel_status status = REEL_OK;
    for (size_t i = 0; i < listing->count && !status; i++) status = link_item(listing, i, &first);
    map_free(&first);
    return status;
}

const Item *listing_find(const Listing *listing, const char *name) {
    if (!listing->count) return NULL;
    return bsearch(name, listing->items, listing->count, sizeof(Item), compare_with_name);
}

void listing_free(Listing *listing) {
    for (size_t i = 0; i < listing->count; i++) memory_free(listing->items[i].name);
    memory_free(listing->items);
    *listing = (Listing){0};
}

reel_status check_readable(const Item *item) {
    if (!*item->problem) return REEL_OK;
    return fail(REEL_ERROR_FORMAT, "%s: %s", item->name, item->problem);
}

const char *name_within(const char *name, const char *outer, char separator) {
    const size_t length = strlen(outer);
    return strncmp(name, outer, length) == 0 && name[length] == separator ? name + length + 1
                                                                          : NULL;
}

reel_status fail_at(const char *name) {
    reel_fail(last_failure(), "%s: %s", name, reel_last_error());
    return last_failure();
}

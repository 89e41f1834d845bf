#include "io/csv/records.h"

#include "io/file.h"

#include <inttypes.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 16 };

static reel_status refill(Records *records) {
    records->at = 0;
    return stream_read(&records->stream, records->buffer, BUFFER_BYTES, &records->end);
}

reel_status records_open(const char *path, Records *records) {
    *records = (Records){0};
    TRY(stream_open(path, &records->stream));
    records->buffer = ALLOCATE(char, BUFFER_BYTES);
    if (!records->buffer) return REEL_ERROR_MEMORY;
    TRY(refill(records));
    if (file_kind(records->buffer, records->end))
        return fail_file_kind("a CSV file", records->buffer, records->end);
    if (memcmp(records->buffer, "\xef\xbb\xbf", 3) == 0) records->at = 3;
    return REEL_OK;
}

void records_close(Records *records) {
    stream_close(&records->stream);
    memory_free(records->buffer);
    memory_free(records->text.items);
    memory_free(records->cells.items);
}

// A quote in the middle of a cell, as for inches, is only text.
static bool quote_opens(const Records *records, size_t closed_at) {
    const size_t count = records->text.count;
    return count == closed_at || strchr(SEPARATORS, records->text.items[count - 1]);
}

typedef struct {
    bool quoted, ended;
    size_t closed_at; // just after the latest closing quote, or 0
} Scan;

// Moves the buffer's bytes to the record, up to its end.
static reel_status scan_buffer(Records *records, Scan *scan) {
    while (records->at < records->end && !scan->ended) {
        const char byte = records->buffer[records->at++];
        const bool second_half = byte == '\n' && records->after_return;
        records->after_return = byte == '\r';
        if (second_half) continue;
        if (byte == '\n' || byte == '\r') {
            records->lines_read++;
            scan->ended = !scan->quoted;
        } else if (byte == '"' && scan->quoted) {
            scan->quoted = false;
            scan->closed_at = records->text.count + 1;
        } else if (byte == '"') {
            scan->quoted = quote_opens(records, scan->closed_at);
        } else if (!byte) {
            return fail(REEL_ERROR_FORMAT,
                        "line %" PRId64
                        " holds a zero byte: the file is damaged, or not UTF-8 text",
                        records->lines_read + 1);
        }
        if (!scan->ended) VECTOR_PUSH(records->text, byte);
    }
    if (records->text.count <= MAX_RECORD_BYTES) return REEL_OK;
    return fail(REEL_ERROR_FORMAT, "line %" PRId64 " %s %d bytes, the limit", records->line,
                scan->quoted ? "opens a quote that is not closed within" : "has more than",
                MAX_RECORD_BYTES);
}

reel_status records_next(Records *records, bool *found) {
    records->line = records->lines_read + 1;
    records->text.count = 0;
    Scan scan = {0};
    do {
        if (records->at == records->end) TRY(refill(records));
        TRY(VECTOR_RESERVE(records->text, BUFFER_BYTES + 1));
        TRY(scan_buffer(records, &scan));
    } while (!scan.ended && records->end);
    records->text.items[records->text.count] = 0;
    *found = scan.ended || records->text.count;
    if (!scan.quoted) return REEL_OK;
    return fail(REEL_ERROR_FORMAT, "line %" PRId64 " opens a quote that is never closed",
                records->line);
}

static bool is_padding(char byte, char separator) {
    return byte == ' ' || (byte == '\t' && separator != '\t');
}

static Cell trimmed(const char *start, const char *end) {
    while (start < end && is_padding(*start, 0)) start++;
    while (start < end && is_padding(end[-1], 0)) end--;
    return (Cell){start, (int)(end - start)};
}

// The quote that closes the one at `open`, or NULL.
static const char *closing_quote(const char *open) {
    const char *quote = strchr(open + 1, '"');
    while (quote && quote[1] == '"') quote = strchr(quote + 2, '"');
    return quote;
}

reel_status records_split(Records *records, size_t start, char separator) {
    records->cells.count = 0;
    records->width = 0;
    for (const char *at = records->text.items + start;; at++) {
        while (is_padding(*at, separator)) at++;
        const char *first = at, *close = *at == '"' ? closing_quote(at) : NULL;
        if (close) at = close;
        while (*at && *at != separator) at++;
        Cell cell = trimmed(first, at);
        if (close && cell.text + cell.length == close + 1) cell = trimmed(first + 1, close);

        if (records->cells.count == MAX_COLUMNS)
            return fail(REEL_ERROR_FORMAT, "line %" PRId64 " has more than %d columns, the limit",
                        records->line, MAX_COLUMNS);
        if (records->cells.count == records->cells.capacity) TRY(VECTOR_RESERVE(records->cells, 1));
        VECTOR_PUSH(records->cells, cell);
        if (cell.length) records->width = (int64_t)records->cells.count;
        if (!*at) return REEL_OK;
    }
}

int64_t records_unquoted_width(const Records *records, char separator) {
    int64_t cells = 1, width = 0;
    char before = ' ';
    for (const char *at = records->text.items; *at; before = *at++) {
        const char *close = *at == '"' && strchr(SEPARATORS, before) ? closing_quote(at) : NULL;
        if (close) {
            if (trimmed(at + 1, close).length) width = cells;
            at = close;
        } else if (*at == separator) {
            cells += separator != ' ' || before != ' ';
        } else if (!is_padding(*at, 0)) {
            width = cells;
        }
    }
    return width;
}

char *cell_copy(Cell cell) {
    char *copy = ALLOCATE(char, (size_t)cell.length + 1), *to = copy;
    for (int i = 0; copy && i < cell.length; i++) {
        *to++ = cell.text[i];
        i += cell.text[i] == '"' && cell.text[i + 1] == '"';
    }
    return copy;
}

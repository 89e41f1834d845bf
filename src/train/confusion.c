// Showing a set of metrics: as a table, as CSV and as a picture.
#include "core/checked.h"
#include "io/file.h"
#include "train/metrics.h"

#include <inttypes.h>

enum { MAX_PRINTED = 20, MAX_WRITTEN = 4096, TOP = 5 };

typedef struct {
    char text[24];
} Number;

// A class without a name goes by its number.
static Name name_of(const Metrics *metrics, int64_t label, Number *room) {
    if (metrics->names) return metrics->names[label];
    return (Name){room->text, snprintf(room->text, sizeof room->text, "%" PRId64, label)};
}
#define NAME_OF(metrics, label) name_of(metrics, label, &(Number){{0}})

static int digits_of(int64_t number) {
    return snprintf(NULL, 0, "%" PRId64, number);
}

static int widest_name(const Metrics *metrics) {
    int64_t widest = 0;
    for (int64_t i = 0; i < metrics->classes; i++)
        widest = max64(widest, NAME_OF(metrics, i).width);
    return (int)widest;
}

// Enough for any cell of the matrix, and for a class's number.
static int cell_digits(const Metrics *metrics) {
    int64_t most = metrics->classes - 1;
    for (int64_t i = 0; i < metrics->classes; i++) most = max64(most, metrics->counts[i].labelled);
    return digits_of(most);
}

// ---- The table

static void add_share(Document *table, int width, int64_t part, int64_t whole) {
    if (whole)
        document_add(table, "%*.4f", width, (double)part / (double)whole);
    else
        document_add(table, "%*s", width, "-");
}

static void add_table(Document *table, const Metrics *metrics) {
    if (!metrics->total) {
        document_add(table, "no samples\n");
        return;
    }
    document_add(table, "accuracy %.4f", metrics_top_k(metrics, 1));
    if (metrics->classes > TOP)
        document_add(table, "  top-%d %.4f", TOP, metrics_top_k(metrics, TOP));
    const int number = digits_of(metrics->classes - 1), cell = cell_digits(metrics) + 1;
    const int name = metrics->names ? widest_name(metrics) : 0;
    const int64_t columns = metrics->classes <= MAX_PRINTED ? metrics->classes : 0;
    document_add(table, "  of %" PRId64 " samples\n%*s  samples  recall  precision%s",
                 metrics->total, number + 1 + name, "", columns ? "  taken for" : "");
    for (int64_t guess = 0; guess < columns; guess++) document_add(table, "%*" PRId64, cell, guess);
    for (int64_t label = 0; label < metrics->classes; label++) {
        const ClassCounts *counts = &metrics->counts[label];
        const Name own = metrics->names ? metrics->names[label] : (Name){""};
        document_add(table, "\n%*" PRId64 " %s%*s%9" PRId64, number, label, own.text,
                     name - own.width, "", counts->labelled);
        add_share(table, 8, metrics_cell(metrics, label, label), counts->labelled);
        add_share(table, 11, metrics_cell(metrics, label, label), counts->guessed);
        for (int64_t guess = 0; guess < columns; guess++)
            document_add(table, "%*" PRId64, guess ? cell : cell + 11,
                         metrics_cell(metrics, label, guess));
    }
    document_add(table, "\n");
}

reel_status reel_metrics_print(reel_metrics handle, FILE *stream) {
    Metrics *metrics = metrics_lock(handle, __func__);
    if (!metrics) return last_failure();
    Document table = {0};
    add_table(&table, metrics);
    object_unlock(metrics);
    return document_print(&table, stream) ? error_locate("%s", __func__) : REEL_OK;
}

// ---- Files

static void add_csv(Document *csv, const Metrics *metrics) {
    document_add(csv, "label");
    for (int64_t guess = 0; guess < metrics->classes; guess++) {
        document_add(csv, ",");
        document_add_csv(csv, NAME_OF(metrics, guess).text);
    }
    for (int64_t label = 0; label < metrics->classes; label++) {
        document_add(csv, "\n");
        document_add_csv(csv, NAME_OF(metrics, label).text);
        for (int64_t guess = 0; guess < metrics->classes; guess++)
            document_add(csv, ",%" PRId64, metrics_cell(metrics, label, guess));
    }
    document_add(csv, "\n");
}

// Shaded by its share of its row.
static void add_cell(Document *svg, int64_t x, int64_t y, int64_t side, int64_t count,
                     double share) {
    document_add(svg,
                 "<rect x='%" PRId64 "' y='%" PRId64 "' width='%" PRId64 "' height='%" PRId64
                 "' fill='#08519c' fill-opacity='%.2f'/><text x='%" PRId64 "' y='%" PRId64
                 "' text-anchor='middle'%s>%" PRId64 "</text>\n",
                 x, y, side, side, 0.05 + 0.95 * share, x + side / 2, y + side / 2 + 4,
                 share > 0.6 ? " fill='white'" : "", count);
}

static void add_caption(Document *svg, int64_t x, int64_t y, int angle, const char *anchor,
                        const char *text) {
    document_add(
        svg, "<text transform='translate(%" PRId64 " %" PRId64 ") rotate(%d)' text-anchor='%s'>", x,
        y, angle, anchor);
    document_add_xml(svg, text);
    document_add(svg, "</text>\n");
}

static void add_svg(Document *svg, const Metrics *metrics) {
    const int64_t classes = metrics->classes;
    const int64_t side =
        max64(SVG_COLUMN * cell_digits(metrics) + 8, classes > MAX_PRINTED ? 16 : 40);
    const int64_t start = 44 + SVG_COLUMN * (int64_t)widest_name(metrics), length = classes * side;
    document_start_svg(svg, (double)(start + length + 16), (double)(start + length + 16));
    add_caption(svg, start + length / 2, 20, 0, "middle", "guess");
    add_caption(svg, 20, start + length / 2, -90, "middle", "label");
    for (int64_t label = 0; label < classes; label++) {
        const int64_t top = start + label * side, middle = top + side / 2 + 4;
        add_caption(svg, start - 6, middle, 0, "end", NAME_OF(metrics, label).text);
        add_caption(svg, middle, start - 6, -90, "start", NAME_OF(metrics, label).text);
        for (int64_t guess = 0; guess < classes; guess++) {
            const int64_t count = metrics_cell(metrics, label, guess);
            if (count)
                add_cell(svg, start + guess * side, top, side, count,
                         (double)count / (double)metrics->counts[label].labelled);
        }
    }
    document_add(svg,
                 "<rect x='%" PRId64 "' y='%" PRId64 "' width='%" PRId64 "' height='%" PRId64
                 "' fill='none' stroke='#999'/>\n</svg>\n",
                 start, start, length, length);
}

static reel_status write_matrix(reel_metrics handle, const char *path,
                                void (*add)(Document *, const Metrics *), const char *function) {
    Metrics *metrics = metrics_lock(handle, function);
    if (!metrics) return last_failure();
    Document document = {0};
    if (metrics->classes > MAX_WRITTEN)
        document.status =
            fail(REEL_ERROR_ARGUMENT, "there are %" PRId64 " classes, and the limit is %d",
                 metrics->classes, MAX_WRITTEN);
    else
        add(&document, metrics);
    object_unlock(metrics);
    return document_save(&document, path) ? error_locate_file(function, path) : REEL_OK;
}

reel_status reel_metrics_write_csv(reel_metrics metrics, const char *path) {
    return write_matrix(metrics, path, add_csv, __func__);
}

reel_status reel_metrics_write_svg(reel_metrics metrics, const char *path) {
    return write_matrix(metrics, path, add_svg, __func__);
}

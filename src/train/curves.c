#include "train/curves.h"

#include <math.h>
#include <string.h>

#define VALIDATION "validation_"

// A chart's size and its plotting area, in pixels.
enum { WIDTH = 640, HEIGHT = 300, LEFT = 72, RIGHT = 616, TOP = 40, BOTTOM = 252 };
enum { TICKS = 6, MAX_DOTS = 50, SERIES = 2 };

// Blue and orange, which most colour-blind readers can tell apart.
static const char *const colours[SERIES] = {"#0072b2", "#d55e00"};

// A column, and perhaps its validation; 0 for one that is absent.
typedef struct {
    size_t columns[SERIES];
} Chart;

typedef struct {
    double low, high, tick;
} Axis;

// The bound leaves room to subtract and round them.
static bool has_point(const double *row, size_t column) {
    return column && fabs(row[0]) < 1e300 && fabs(row[column]) < 1e300;
}

static size_t count_points(const Table *table, size_t column) {
    size_t count = 0;
    for (size_t i = 0; i < table->cells.count; i += table->columns)
        count += has_point(&table->cells.items[i], column);
    return count;
}

// Widened to whole ticks, which are 1, 2 or 5 times a power of ten.
static Axis axis_over(double low, double high, double least_tick) {
    const double size = fmax(fabs(low), fabs(high));
    if (high - low <= fmax(1e-6 * size, 1e-290)) {
        const double margin = fmax(size > 1e-280 ? size / 10 : 1, least_tick);
        low -= margin;
        high += margin;
    }
    const double rough = fmax((high - low) / TICKS, least_tick),
                 unit = pow(10, floor(log10(rough)));
    const double tick = unit * (rough <= unit       ? 1
                                : rough <= 2 * unit ? 2
                                : rough <= 5 * unit ? 5
                                                    : 10);
    return (Axis){floor(low / tick) * tick, ceil(high / tick) * tick, tick};
}

static void find_axes(const Table *table, const Chart *chart, Axis *x, Axis *y) {
    double left = INFINITY, right = -INFINITY, low = INFINITY, high = -INFINITY;
    bool whole = true;
    for (size_t i = 0; i < table->cells.count; i += table->columns) {
        const double *row = &table->cells.items[i];
        for (int s = 0; s < SERIES; s++) {
            if (!has_point(row, chart->columns[s])) continue;
            whole &= row[0] == floor(row[0]);
            left = fmin(left, row[0]);
            right = fmax(right, row[0]);
            low = fmin(low, row[chart->columns[s]]);
            high = fmax(high, row[chart->columns[s]]);
        }
    }
    *x = axis_over(left, right, whole);
    *y = axis_over(low, high, 0);
}

static double place(const Axis *axis, double value, double from, double to) {
    return from + (to - from) * ((value - axis->low) / (axis->high - axis->low));
}

static void add_ticks(Document *svg, const Axis *axis, bool across) {
    const double first = round(axis->low / axis->tick);
    for (int i = 0; i <= lround((axis->high - axis->low) / axis->tick); i++) {
        const double value = (first + i) * axis->tick;
        const double at =
            across ? place(axis, value, LEFT, RIGHT) : place(axis, value, BOTTOM, TOP);
        if (across)
            document_add(svg,
                         "<path d='M%.1f %dV%d' stroke='#e4e4e4'/><text x='%.1f' y='%d' "
                         "text-anchor='middle'>",
                         at, TOP, BOTTOM, at, BOTTOM + 18);
        else
            document_add(
                svg,
                "<path d='M%d %.1fH%d' stroke='#e4e4e4'/><text x='%d' y='%.1f' text-anchor='end'>",
                LEFT, at, RIGHT, LEFT - 8, at + 4);
        document_add(svg, "%.8g</text>\n", value);
    }
}

static void add_series(Document *svg, const Table *table, size_t column, const Axis *x,
                       const Axis *y, const char *colour) {
    Document dots = {0};
    const bool dotted = count_points(table, column) <= MAX_DOTS;
    document_add(
        svg,
        "<polyline fill='none' stroke='%s' stroke-width='1.5' stroke-linejoin='round' points='",
        colour);
    for (size_t i = 0; i < table->cells.count; i += table->columns) {
        const double *row = &table->cells.items[i];
        if (!has_point(row, column)) continue;
        const double across = place(x, row[0], LEFT, RIGHT),
                     down = place(y, row[column], BOTTOM, TOP);
        document_add(svg, "%.1f,%.1f ", across, down);
        if (dotted)
            document_add(&dots, "<circle cx='%.1f' cy='%.1f' r='2.5' fill='%s'/>", across, down,
                         colour);
    }
    if (dots.status) svg->status = dots.status;
    document_add(svg, "'/>%s\n", dots.text.count ? dots.text.items : "");
    memory_free(dots.text.items);
}

static void add_chart(Document *svg, const Table *table, const Chart *chart, size_t number) {
    Axis x, y;
    find_axes(table, chart, &x, &y);
    document_add(svg, "<g transform='translate(0 %zu)'>\n", number * HEIGHT);
    add_ticks(svg, &x, true);
    add_ticks(svg, &y, false);
    document_add(svg, "<text x='%d' y='%d' text-anchor='middle'>", (LEFT + RIGHT) / 2, BOTTOM + 38);
    document_add_xml(svg, table->names[0].text);
    document_add(svg, "</text>\n");
    for (int s = 0, key = LEFT; s < SERIES; s++) {
        if (!chart->columns[s]) continue;
        const Name *name = &table->names[chart->columns[s]];
        add_series(svg, table, chart->columns[s], &x, &y, colours[s]);
        document_add(svg, "<path d='M%d %dh18' stroke='%s' stroke-width='3'/><text x='%d' y='%d'>",
                     key, TOP - 18, colours[s], key + 24, TOP - 14);
        document_add_xml(svg, name->text);
        document_add(svg, "</text>\n");
        key += 40 + SVG_COLUMN * name->width;
    }
    document_add(svg, "</g>\n");
}

static bool validates(const Name *name, const Name *other) {
    const size_t length = strlen(VALIDATION);
    return strncmp(name->text, VALIDATION, length) == 0 &&
           strcmp(name->text + length, other->text) == 0;
}

// A column with nothing to draw gets no chart.
static size_t plan_charts(const Table *table, const bool *wanted, Chart *charts) {
    size_t count = 0;
    for (size_t column = 1; column < table->columns; column++) {
        if (!wanted[column] || !count_points(table, column)) continue;
        const Name *name = &table->names[column];
        Chart *chart = charts;
        for (; chart < charts + count; chart++) {
            const Name *other = &table->names[chart->columns[0]];
            if (!chart->columns[1] && (validates(name, other) || validates(other, name))) break;
        }
        count += chart == charts + count;
        chart->columns[chart->columns[0] != 0] = column;
    }
    return count;
}

void add_curves(Document *svg, const Table *table, const bool *wanted) {
    Chart *charts = ALLOCATE(Chart, table->columns);
    if (!charts) {
        svg->status = REEL_ERROR_MEMORY;
        return;
    }
    const size_t count = plan_charts(table, wanted, charts);
    document_start_svg(svg, WIDTH, count ? (double)count * HEIGHT : TOP);
    if (!count)
        document_add(svg, "<text x='%d' y='%d'>nothing to draw yet</text>\n", LEFT, TOP - 14);
    for (size_t i = 0; i < count; i++) add_chart(svg, table, &charts[i], i);
    document_add(svg, "</svg>\n");
    memory_free(charts);
}

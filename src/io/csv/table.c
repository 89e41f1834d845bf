#include "io/csv/table.h"

#include "io/csv/classes.h"
#include "io/csv/columns.h"
#include "io/file_tensor.h"
#include "io/picture.h"
#include "tensor/convert.h"

#include <inttypes.h>

// In fewer rows, an odd spread of labels is no sign of anything.
enum { MAX_LABEL = (1 << 24) - 1, TELLING_ROWS = 20 };

typedef struct {
    VECTOR(char) bytes;
    reel_dtype dtype;
    int64_t count;
} Store;

// A cell that a later message may point back to.
typedef struct {
    int64_t line, column; // from 1; zero if there is none
    char text[41];
} Witness;

typedef struct {
    Sheet sheet;
    TableKind kind;
    ColumnRole *roles;
    int64_t rows, columns, label_column;
    Store values, labels;
    Classes classes; // if the labels are names
    bool labels_are_names, mark_is_sure;
    char mark;
    Witness first_mark, first_label, first_fraction, first_above_one;
} Reading;

// ---- Keeping values

static reel_status store_reserve(Store *store, int64_t more) {
    store->bytes.count = (size_t)store->count * reel_dtype_size(store->dtype);
    return VECTOR_RESERVE(store->bytes, (size_t)more * reel_dtype_size(store->dtype));
}

static void store_push(Store *store, double value) {
    write_double(store->dtype, store->bytes.items, store->count++, value);
}

// From bytes to floats, with room for `more`.
static reel_status store_widen(Store *store, reel_dtype dtype, int64_t more) {
    store->dtype = dtype;
    TRY(store_reserve(store, more));
    for (int64_t i = store->count - 1; i >= 0; i--)
        write_double(dtype, store->bytes.items, i, (uint8_t)store->bytes.items[i]);
    return REEL_OK;
}

static reel_status store_hand_over(Store *store, reel_shape shape, Array *array) {
    void *data = store->bytes.items;
    store->bytes.items = NULL;
    return array_wrap(data, &shape, store->dtype, memory_free, data, array);
}

// ---- Cells

static void witness(Witness *first, const Reading *reading, int64_t column) {
    if (first->line) return;
    const Cell cell = record_cell(&reading->sheet.records, column);
    *first = (Witness){reading->sheet.records.line, column + 1};
    memcpy(first->text, cell.text, (size_t)min64(cell.length, sizeof first->text - 1));
}

#define WITNESS_FORMAT "\"%s\" at line %" PRId64 ", column %" PRId64
#define WITNESS(first) (first).text, (first).line, (first).column

// A file has one decimal mark.
static reel_status check_mark(Reading *reading, int64_t column, Cell cell, const Number *number) {
    const Sheet *sheet = &reading->sheet;
    witness(&reading->first_mark, reading, column);
    if (!reading->mark) reading->mark = number->mark;
    reading->mark_is_sure |= !number->may_group || (number->mark == '.' && sheet->separator != ';');
    if (number->mark == reading->mark) return REEL_OK;
    if (sheet->config->decimal_mark)
        return fail_at_cell(sheet, column, "\"%.*s\" does not have the decimal mark '%c'",
                            SHOWN(cell), reading->mark);
    return fail_at_cell(sheet, column,
                        "\"%.*s\" and " WITNESS_FORMAT " differ in their decimal mark: use one, "
                        "and no separators of thousands",
                        SHOWN(cell), WITNESS(reading->first_mark));
}

static reel_status fail_text(const Reading *reading, int64_t column, Cell cell) {
    const char *advice = "";
    int digits = 0, marks = *cell.text == '-', foreign = 0;
    for (int i = 0; i < cell.length; i++) {
        digits += ascii_is_digit(cell.text[i]);
        marks += strchr(".,' ", cell.text[i]) != NULL;
        foreign += (cell.text[i] & 0x80) != 0;
    }
    if (digits > 3 && digits + marks == cell.length)
        advice = ": if it has separators of thousands, save it without them";
    else if (digits && foreign)
        advice = ": it has a character beyond ASCII, such as a typeset minus, space or unit";
    else if (!reading->rows && reading->sheet.header_line)
        advice = ": a column of text must be the label or in `ignore`, and lines above the header "
                 "may need `skip_lines`";
    else if (!reading->rows)
        advice = ": if this line is the header, set `header`; a column of text must be the label";
    return fail_at_cell(&reading->sheet, column, "\"%.*s\" is not a number%s", SHOWN(cell), advice);
}

static reel_status read_number(Reading *reading, int64_t column, double *value) {
    const Sheet *sheet = &reading->sheet;
    const Cell cell = record_cell(&sheet->records, column);
    const Number number = cell_number(cell, sheet->plain);
    *value = number.value;
    if (number.kind == CELL_TEXT) return fail_text(reading, column, cell);
    if (number.kind != CELL_NUMBER && sheet->config->allow_missing) return REEL_OK;
    if (number.kind != CELL_NUMBER)
        return fail_at_cell(sheet, column,
                            "the value is %s (\"%.*s\"): fill it in, or set `allow_missing`",
                            number.kind == CELL_MISSING ? "missing" : "infinite", SHOWN(cell));
    if (isinf(sheet->config->dtype == REEL_FLOAT32 ? (float)*value : *value))
        return fail_at_cell(sheet, column, "\"%.*s\" is too large for %s", SHOWN(cell),
                            reel_dtype_name(sheet->config->dtype));
    return number.mark ? check_mark(reading, column, cell, &number) : REEL_OK;
}

static reel_status check_pixel(Reading *reading, int64_t column, double value) {
    const Sheet *sheet = &reading->sheet;
    if (!(value >= 0 && value <= UINT8_MAX))
        return fail_at_cell(sheet, column, "\"%.*s\" is no pixel, which is from 0 to 255",
                            SHOWN(record_cell(&sheet->records, column)));
    if (value > 1) witness(&reading->first_above_one, reading, column);
    if (value != (uint8_t)value) witness(&reading->first_fraction, reading, column);
    if (!reading->first_fraction.line) return REEL_OK;
    if (reading->first_above_one.line)
        return fail(
            REEL_ERROR_FORMAT,
            "pixels are whole numbers up to 255, or all from 0 to 1, but there are " WITNESS_FORMAT
            ", and " WITNESS_FORMAT,
            WITNESS(reading->first_fraction), WITNESS(reading->first_above_one));
    if (reading->values.dtype != REEL_UINT8) return REEL_OK;
    return store_widen(&reading->values, sheet->config->dtype, reading->columns);
}

static reel_status read_value(Reading *reading, int64_t column) {
    double value;
    TRY(read_number(reading, column, &value));
    if (reading->kind == TABLE_PIXELS) TRY(check_pixel(reading, column, value));
    store_push(&reading->values, value);
    return REEL_OK;
}

// ---- Labels

static reel_status keep_label(Reading *reading, double value) {
    TRY(store_reserve(&reading->labels, 1));
    store_push(&reading->labels, value);
    return REEL_OK;
}

static int64_t *class_numbers(const Reading *reading) {
    return (void *)reading->labels.bytes.items;
}

static reel_status read_label_name(Reading *reading, int64_t column, Cell cell) {
    const size_t length = (size_t)cell.length;
    if (memchr(cell.text, '\n', length) || memchr(cell.text, '\r', length))
        return fail_at_cell(&reading->sheet, column,
                            "the label runs over several lines: is a quote missing?");
    int64_t place;
    TRY(classes_place(&reading->classes, cell, &place));
    return keep_label(reading, (double)place);
}

static reel_status read_label(Reading *reading, int64_t column) {
    const Sheet *sheet = &reading->sheet;
    const reel_csv_labels wanted = sheet->config->labels;
    const Cell cell = record_cell(&sheet->records, column);
    const CellKind kind = cell_number(cell, sheet->plain).kind;
    if (wanted == REEL_LABELS_NAMES ? !cell.length
                                    : wanted != REEL_LABELS_REAL && kind == CELL_MISSING)
        return fail_at_cell(sheet, column, "the label is missing (\"%.*s\")%s", SHOWN(cell),
                            cell.length ? ": if that is a class, set `labels` to REEL_LABELS_NAMES"
                                        : "");
    const bool is_name =
        wanted == REEL_LABELS_NAMES || (wanted == REEL_LABELS_DETECT && kind == CELL_TEXT);
    if (!reading->rows) reading->labels_are_names = is_name;
    witness(&reading->first_label, reading, column);
    if (is_name != reading->labels_are_names)
        return fail_at_cell(sheet, column,
                            "of the labels \"%.*s\" and " WITNESS_FORMAT ", only one is a number: "
                            "mend the other, or set `labels` to REEL_LABELS_NAMES",
                            SHOWN(cell), WITNESS(reading->first_label));
    if (is_name) return read_label_name(reading, column, cell);
    double value;
    TRY(read_number(reading, column, &value));
    if (wanted != REEL_LABELS_REAL && !(value >= 0 && value <= MAX_LABEL && value == floor(value)))
        return fail_at_cell(sheet, column,
                            "the label \"%.*s\" is no whole number from 0 to %d: choose another "
                            "column, or set `labels` to REEL_LABELS_REAL or REEL_LABELS_NAMES",
                            SHOWN(cell), MAX_LABEL);
    return keep_label(reading, value);
}

// A line above the rows that holds a class's name is what is left of a row.
static reel_status check_no_row_passed(const Reading *reading, const Names *classes) {
    const Sheet *sheet = &reading->sheet;
    const char *above =
        sheet->header_line ? sheet->names.items[reading->label_column] : sheet->title;
    if (!above || sheet->config->header == REEL_HEADER_PRESENT || names_find(classes, above) < 0)
        return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "the label \"%.40s\" is also above line %" PRId64 ", the first row: mend that line "
                "if it is a row, or set `header` or `skip_lines`",
                above, reading->first_label.line);
}

static bool is_only_one(const Reading *reading, int64_t row) {
    const int64_t *labels = class_numbers(reading);
    for (int64_t i = 0; i < reading->rows; i++) {
        if (i != row && labels[i] == labels[row]) return false;
    }
    return true;
}

// A spreadsheet's row of totals would become a class.
static reel_status check_no_totals_taken(const Reading *reading, const Names *classes) {
    const char *last = classes->items[class_numbers(reading)[reading->rows - 1]];
    if (!is_among(last, strcspn(last, ":"), "total,totals,grand total,sum,average,mean,", true) ||
        !is_only_one(reading, reading->rows - 1))
        return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "only the last row has the label \"%.40s\": remove it if it sums up the others, or "
                "set `labels` to REEL_LABELS_NAMES if it is a sample",
                last);
}

// A header with numbers in it, as in "kind,400,410", reads as a row with a class of its own. Where
// many classes are that rare, it tells nothing.
static reel_status check_no_header_taken(const Reading *reading, const Names *classes) {
    if (reading->sheet.header_line || reading->sheet.config->header != REEL_HEADER_DETECT ||
        reading->rows < TELLING_ROWS || 4 * (int64_t)classes->count > reading->rows ||
        !is_only_one(reading, 0))
        return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "line %" PRId64 " may be a header or a row, since only it has the label \"%.40s\": "
                "set `header` to say which",
                reading->first_label.line, classes->items[*class_numbers(reading)]);
}

// If the label is really last, the first column is a corner's pixel, which is the same in every
// row.
static reel_status check_labels_vary(const Reading *reading) {
    const reel_csv_config *config = reading->sheet.config;
    if (config->label || config->label_column || reading->rows < TELLING_ROWS ||
        is_named_as_label(&reading->sheet, reading->label_column))
        return REEL_OK;
    const char *labels = reading->labels.bytes.items;
    const size_t bytes = reel_dtype_size(reading->labels.dtype);
    if (memcmp(labels, labels + bytes, (size_t)(reading->rows - 1) * bytes) != 0) return REEL_OK;
    return fail(REEL_ERROR_FORMAT,
                "every row has the label " WITNESS_FORMAT ": if the labels are in another column, "
                "move it to the front or set `label_column`, which is -1 for the last",
                WITNESS(reading->first_label));
}

static reel_status number_the_names(Reading *reading, Names *classes) {
    TRY(classes_sort(&reading->classes, class_numbers(reading), reading->rows, classes));
    if (reading->sheet.config->labels == REEL_LABELS_DETECT) {
        TRY(check_no_totals_taken(reading, classes));
        TRY(check_spellings(classes));
    }
    TRY(check_no_header_taken(reading, classes));
    return check_no_row_passed(reading, classes);
}

// ---- Rows

static reel_status read_row(Reading *reading) {
    const Sheet *sheet = &reading->sheet;
    const Records *records = &sheet->records;
    if (records->width > sheet->width || (int64_t)records->cells.count < sheet->width)
        return fail(REEL_ERROR_FORMAT, "line %" PRId64 " has %" PRId64 " column%s, but %s %" PRId64,
                    records->line, records->width, records->width == 1 ? "" : "s",
                    sheet->header_line ? "the header has" : "other rows have", sheet->width);
    TRY(store_reserve(&reading->values, reading->columns));
    for (int64_t column = 0; column < sheet->width; column++) {
        if (reading->roles[column] == COLUMN_VALUE) TRY(read_value(reading, column));
        if (reading->roles[column] == COLUMN_LABEL) TRY(read_label(reading, column));
    }
    reading->rows++;
    return REEL_OK;
}

static reel_status choose_columns(Reading *reading) {
    reading->roles = ALLOCATE(ColumnRole, (size_t)reading->sheet.width);
    if (!reading->roles) return REEL_ERROR_MEMORY;
    TRY(assign_columns(&reading->sheet, reading->kind, reading->roles));
    for (int64_t column = 0; column < reading->sheet.width; column++) {
        reading->columns += reading->roles[column] == COLUMN_VALUE;
        if (reading->roles[column] == COLUMN_LABEL) reading->label_column = column;
    }
    const int64_t columns = reading->columns;
    if (!columns)
        return fail(REEL_ERROR_FORMAT,
                    "the file has no column of values, apart from any label or index");
    if (reading->kind != TABLE_PIXELS || square_side(columns)) return REEL_OK;
    if (square_side(columns + 1))
        return fail(REEL_ERROR_FORMAT,
                    "rows have %" PRId64
                    " columns, a square's pixels with no label: if only the test "
                    "file is so, give the path of the train file alone",
                    columns + 1);
    return fail(REEL_ERROR_FORMAT,
                "rows have %" PRId64
                " columns beside the label, which are not a square's pixels: for "
                "other tables, use reel_csv_dataset_read",
                columns);
}

static reel_status read_table(Reading *reading, Table *table) {
    TRY(choose_columns(reading));
    for (bool found = true; found;) {
        TRY(read_row(reading));
        TRY(sheet_next(&reading->sheet, &found));
    }
    if (reading->mark && !reading->mark_is_sure)
        return fail(REEL_ERROR_FORMAT,
                    "the '%c' in " WITNESS_FORMAT " may mark decimals or thousands: set "
                    "`decimal_mark` for the first, or save the numbers without it for the second",
                    reading->mark, WITNESS(reading->first_mark));
    table->title_lines = reading->sheet.title_lines;
    const int64_t rows = reading->rows;
    TRY(store_hand_over(&reading->values, REEL_SHAPE(rows, reading->columns), &table->values));
    if (reading->kind == TABLE_NUMBERS) return REEL_OK;
    if (reading->labels_are_names) TRY(number_the_names(reading, &table->classes));
    TRY(check_labels_vary(reading));
    const bool real = reading->labels.dtype != REEL_INT64;
    return store_hand_over(&reading->labels, real ? REEL_SHAPE(rows, 1) : REEL_SHAPE(rows),
                           &table->labels);
}

reel_status table_read(const char *path, const reel_csv_config *config, TableKind kind,
                       Table *table) {
    *table = (Table){0};
    reel_csv_config settings = config ? *config : (reel_csv_config){0};
    if (kind == TABLE_NUMBERS) settings.label = NULL; // which would imply a header
    TRY(check_csv_config(&settings));
    Reading reading = {
        .kind = kind,
        .values.dtype = kind == TABLE_PIXELS ? REEL_UINT8 : settings.dtype,
        .labels.dtype = settings.labels == REEL_LABELS_REAL ? settings.dtype : REEL_INT64,
        .mark = settings.decimal_mark,
        .mark_is_sure = settings.decimal_mark != 0,
    };
    reel_status status = sheet_open(path, &settings, &reading.sheet);
    if (!status) status = read_table(&reading, table);
    sheet_close(&reading.sheet);
    memory_free(reading.roles);
    memory_free(reading.values.bytes.items);
    memory_free(reading.labels.bytes.items);
    classes_free(&reading.classes);
    return status;
}

void table_release(Table *table) {
    array_release(&table->values);
    array_release(&table->labels);
    names_free(&table->classes);
}

reel_tensor reel_csv_read(const char *path, const reel_csv_config *config) {
    Table table;
    if (table_read(path, config, TABLE_NUMBERS, &table)) table_release(&table);
    return file_tensor_publish(__func__, path, &table.values);
}

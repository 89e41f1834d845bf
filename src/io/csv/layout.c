// A line is passed over as a title or a header only if it cannot be a row with a slip in it.
#include "io/csv/layout.h"

#include "core/checked.h"
#include "io/ascii.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { SURVEYED = 100, CANDIDATES = sizeof SEPARATORS - 1, MAX_TITLE_LINES = SURVEYED / 2 };

#define SET_HEADER "set `header` to say which"

// ---- The separator and the number of columns

static bool is_empty_line(const Records *records) {
    return !records->text.items[strspn(records->text.items, " \t")];
}

// Excel writes and obeys a first line of "sep=;".
static char declared_separator(const Records *records) {
    const char *text = records->text.items;
    if (records->line != 1 || records->text.count != 5 || memcmp(text, "sep=", 4) != 0) return 0;
    return text[4];
}

static reel_status next_record(Sheet *sheet, bool *found) {
    Records *records = &sheet->records;
    do {
        TRY(records_next(records, found));
        if (!sheet->separator) sheet->separator = declared_separator(records);
    } while (*found && (records->line <= sheet->config->skip_lines || declared_separator(records)));
    return REEL_OK;
}

// The commonest among the later half, which titles do not reach.
static int64_t usual_width(const int64_t *widths, int count) {
    int64_t usual = 0;
    for (int i = count / 2, most = 0; i < count; i++) {
        int equal = 0;
        for (int j = count / 2; j < count; j++) equal += widths[j] == widths[i];
        if (equal > most || (equal == most && widths[i] > usual)) most = equal, usual = widths[i];
    }
    return usual;
}

static reel_status survey(Sheet *sheet) {
    Records *records = &sheet->records;
    int64_t widths[CANDIDATES][SURVEYED];
    int count = 0;
    for (bool found; count < SURVEYED;) {
        TRY(next_record(sheet, &found));
        if (!found) break;
        if (!records->text.items[strspn(records->text.items, SEPARATORS "\"")]) continue;
        for (int i = 0; i < CANDIDATES; i++)
            widths[i][count] = records_unquoted_width(
                records, *(sheet->separator ? &sheet->separator : &SEPARATORS[i]));
        count++;
    }
    for (int i = 0; i < CANDIDATES && sheet->width < 2; i++) {
        sheet->width = usual_width(widths[i], count);
        if (!sheet->separator && sheet->width > 1) sheet->separator = SEPARATORS[i];
    }
    if (!sheet->separator) sheet->separator = ',';
    return REEL_OK;
}

reel_status sheet_next(Sheet *sheet, bool *found) {
    Records *records = &sheet->records;
    for (;;) {
        TRY(next_record(sheet, found));
        if (!*found) return REEL_OK;
        TRY(records_split(records, 0, sheet->separator));
        // A spreadsheet saves a blank row as separators alone, which may also be missing values.
        const bool may_be_row = sheet->config->allow_missing || sheet->width == 1;
        if (records->width || (may_be_row && !is_empty_line(records) &&
                               (int64_t)records->cells.count == sheet->width))
            return REEL_OK;
    }
}

// ---- What comes before the rows

typedef struct {
    int64_t filled, values, words; // cells; a word starts with a letter
    bool starts_with_value, has_digit;
    int64_t counted; // how many cells count up from 0 or 1, if all the numbers do
    bool has_label;
} Census;

static Census take_census(const Sheet *sheet) {
    Census census = {0};
    double next = 0;
    for (int64_t column = 0; column < sheet->records.width; column++) {
        const Cell cell = record_cell(&sheet->records, column);
        if (!cell.length) continue;
        const Number number = cell_number(cell, sheet->plain);
        if (!census.filled++) census.starts_with_value = number.kind != CELL_TEXT;
        for (int i = 0; i < cell.length; i++) census.has_digit |= ascii_is_digit(cell.text[i]);
        census.has_label |= cell_is_among(cell, "label,", true);
        census.words += number.kind == CELL_TEXT && is_letter(*cell.text);
        if (number.kind == CELL_TEXT) continue;
        if (!census.values++ && number.value == 1 && census.has_label) next = 1;
        census.counted += !number.mark && number.value == next++;
    }
    if (census.counted != census.values) census.counted = 0;
    return census;
}

// A row with another separator is one cell too, so the numbers among its words are counted.
static bool is_plain_title(const Sheet *sheet, const Census *census) {
    const char *at = sheet->records.text.items;
    if (*at == '#') return true;
    int64_t numbers = 0, others = 0;
    while (*(at += strspn(at, SEPARATORS "\""))) {
        const Cell piece = {at, (int)strcspn(at, SEPARATORS "\"")};
        ++*(cell_number(piece, sheet->plain).kind == CELL_NUMBER ? &numbers : &others);
        at += piece.length;
    }
    return census->filled == 1 && census->words == 1 &&
           (numbers < sheet->width - 1 || numbers < others);
}

static reel_status take_header(Sheet *sheet) {
    const Records *records = &sheet->records;
    // R gives its column of row names no cell in the header.
    const int64_t unnamed = records->width < sheet->width;
    sheet->header_line = records->line;
    sheet->width = records->width + unnamed;
    for (int64_t column = -unnamed; column < records->width; column++)
        TRY(names_add(&sheet->names,
                      cell_copy(column < 0 ? (Cell){"", 0} : record_cell(records, column))));
    return REEL_OK;
}

static reel_status fail_header_or_row(int64_t line) {
    return fail(REEL_ERROR_FORMAT, "line %" PRId64 " may be a header or a row: " SET_HEADER, line);
}

// pandas names columns 0, 1, 2 if nothing else does.
static bool has_numbers_for_names(const Census *census) {
    return census->counted >= 3 && census->filled == census->counted + census->has_label;
}

// Takes the header, and moves to the first row, against which a guess is checked.
static reel_status pass_header(Sheet *sheet, const Census *header, bool guessed, bool *found) {
    TRY(take_header(sheet));
    TRY(sheet_next(sheet, found));
    if (!guessed || !*found) return REEL_OK;
    // One slip can leave a row with no number only if rows have just one.
    const bool sure =
        header->values
            ? header->has_label || cell_is_among(record_cell(&sheet->records, 0), "0,", false)
            : !header->has_digit || take_census(sheet).values != 1;
    return sure ? REEL_OK : fail_header_or_row(sheet->header_line);
}

static reel_status check_titles(const Sheet *sheet, int64_t doubtful_line) {
    if (doubtful_line)
        return fail(REEL_ERROR_FORMAT,
                    "line %" PRId64 " does not have the %" PRId64 " columns of the rows below it: "
                    "mend it, or set `skip_lines` if it is a title, or `index_column` if it is a "
                    "header that leaves out the first name",
                    doubtful_line, sheet->width);
    if (sheet->title && sheet->width == 2 && sheet->separator == ',' && !sheet->config->separator &&
        !memchr(sheet->records.text.items, '.', sheet->records.text.count))
        return fail(REEL_ERROR_FORMAT,
                    "line %" PRId64
                    " may be two columns under a title, or one with a decimal comma "
                    "under a header: set `separator` to ',' for the first, or ';' for the second",
                    sheet->records.line);
    return REEL_OK;
}

static reel_status pass_title(Sheet *sheet) {
    if (++sheet->title_lines > MAX_TITLE_LINES)
        return fail(REEL_ERROR_FORMAT,
                    "found no row of numbers up to line %" PRId64
                    ", past the limit of %d title lines: set `skip_lines` if they start later",
                    sheet->records.line, MAX_TITLE_LINES);
    memory_free(sheet->title);
    sheet->title = cell_copy(record_cell(&sheet->records, 0));
    return sheet->title ? REEL_OK : REEL_ERROR_MEMORY;
}

static reel_status find_first_row(Sheet *sheet, bool *found) {
    const reel_csv_config *config = sheet->config;
    Records *records = &sheet->records;
    const bool stated = config->header == REEL_HEADER_PRESENT || config->label ||
                        (config->ignore && *config->ignore);
    for (int64_t doubtful_line = 0;;) {
        TRY(sheet_next(sheet, found));
        if (!*found || config->header == REEL_HEADER_ABSENT) return REEL_OK;
        const bool comment = strncmp(records->text.items, "# ", 2) == 0; // as NumPy's header is
        if (comment) TRY(records_split(records, 2, sheet->separator));
        const Census census = take_census(sheet);
        const bool full = records->width + config->index_column >= sheet->width;
        // The header that was promised may be the doubtful line, and this the first row.
        if (full && stated && census.values && doubtful_line)
            return check_titles(sheet, doubtful_line);
        if (full && census.filled && (stated || (!census.values && census.words)))
            return pass_header(sheet, &census, !stated && !comment, found);
        if (full && has_numbers_for_names(&census)) {
            if (!census.has_label && record_cell(records, 0).length)
                return fail_header_or_row(records->line);
            return pass_header(sheet, &census, true, found);
        }
        if (!comment && !stated && (full || census.starts_with_value))
            return check_titles(sheet, doubtful_line);
        if (!doubtful_line && !is_plain_title(sheet, &census)) doubtful_line = records->line;
        TRY(pass_title(sheet));
    }
}

reel_status sheet_open(const char *path, const reel_csv_config *config, Sheet *sheet) {
    *sheet = (Sheet){config, newlocale(LC_ALL_MASK, "C", NULL), .separator = config->separator};
    if (!sheet->plain) return fail(REEL_ERROR_MEMORY, "out of memory while opening the file");
    TRY(records_open(path, &sheet->records));
    TRY(survey(sheet));
    records_close(&sheet->records);
    TRY(records_open(path, &sheet->records));
    bool found;
    TRY(find_first_row(sheet, &found));
    if (!found) return fail(REEL_ERROR_FORMAT, "the file has no rows of numbers");
    if (!sheet->header_line) sheet->width = max64(sheet->width, sheet->records.width);
    return REEL_OK;
}

void sheet_close(Sheet *sheet) {
    records_close(&sheet->records);
    if (sheet->plain) freelocale(sheet->plain);
    names_free(&sheet->names);
    memory_free(sheet->title);
}

reel_status fail_at_cell(const Sheet *sheet, int64_t column, const char *format, ...) {
    char cause[320];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    const char *name = sheet->header_line ? sheet->names.items[column] : "";
    return fail(REEL_ERROR_FORMAT, "line %" PRId64 ", column %" PRId64 "%s%.40s%s: %s",
                sheet->records.line, column + 1, *name ? " (" : "", name, *name ? ")" : "", cause);
}

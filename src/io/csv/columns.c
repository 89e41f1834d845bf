#include "io/csv/columns.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define LABEL_NAMES "label,labels,class,target,"

reel_status check_csv_config(const reel_csv_config *config) {
    const char *fault = NULL;
    if (config->dtype != REEL_FLOAT32 && config->dtype != REEL_FLOAT64)
        fault = "`dtype` must be float32 or float64";
    else if ((unsigned)config->header > REEL_HEADER_ABSENT)
        fault = "`header` is no reel_csv_header";
    else if ((unsigned)config->labels > REEL_LABELS_REAL)
        fault = "`labels` is no reel_csv_labels";
    else if (!strchr(SEPARATORS, config->separator))
        fault = "`separator` must be a comma, a semicolon, a tab, a bar or a space";
    else if (!strchr(".,", config->decimal_mark))
        fault = "`decimal_mark` must be a point or a comma";
    else if (config->skip_lines < 0)
        fault = "`skip_lines` is negative";
    else if (config->label && config->label_column)
        fault = "both `label` and `label_column` are set";
    else if ((config->label || config->ignore) && config->header == REEL_HEADER_ABSENT)
        fault = "`label` and `ignore` name columns, which needs a header";
    if (fault) return fail(REEL_ERROR_ARGUMENT, "in the CSV config, %s", fault);
    return CHECK_RESERVED(config);
}

static reel_status fail_to_find(const Sheet *sheet, const char *name) {
    char list[256] = "";
    for (size_t i = 0, used = 0; i < sheet->names.count && used < sizeof list; i++)
        used += (size_t)snprintf(list + used, sizeof list - used, "%s\"%s\"", i ? ", " : "",
                                 sheet->names.items[i]);
    // Unquoted text may hold another separator in most rows.
    const bool doubtful = !sheet->config->separator && strchr("\t;|", sheet->separator) &&
                          memchr(sheet->records.text.items, ',', sheet->records.text.count);
    return fail(REEL_ERROR_NOT_FOUND, "no column is named \"%s\": line %" PRId64 " has %s%s%s",
                name, sheet->header_line, list, strlen(list) + 1 == sizeof list ? "..." : "",
                doubtful ? ": if commas divide the cells, set `separator`" : "");
}

static bool is_named(const Sheet *sheet, int64_t column, const char *words) {
    const char *name = sheet->header_line ? sheet->names.items[column] : "";
    return is_among(name, strlen(name), words, true);
}

bool is_named_as_label(const Sheet *sheet, int64_t column) {
    return is_named(sheet, column, LABEL_NAMES);
}

// `names` is the config's `ignore`, sorted, since it may be as long as the header.
static reel_status ignore_among(const Sheet *sheet, const Names *names, bool *found,
                                ColumnRole *roles) {
    for (int64_t column = 0; column < sheet->width; column++) {
        const int64_t place = names_find(names, sheet->names.items[column]);
        if (place < 0) continue;
        roles[column] = COLUMN_IGNORED;
        found[place] = true;
    }
    for (const char *const *name = sheet->config->ignore; *name; name++) {
        if (!found[names_find(names, *name)]) return fail_to_find(sheet, *name);
    }
    return REEL_OK;
}

static reel_status ignore_named(const Sheet *sheet, ColumnRole *roles) {
    Names names = {0};
    reel_status status = REEL_OK;
    for (const char *const *name = sheet->config->ignore; *name && !status; name++)
        status = names_add(&names, memory_copy_text(*name));
    names_sort(&names);
    bool *found = status ? NULL : ALLOCATE(bool, names.count);
    status = found ? ignore_among(sheet, &names, found, roles) : REEL_ERROR_MEMORY;
    memory_free(found);
    names_free(&names);
    return status;
}

static reel_status ignore_columns(const Sheet *sheet, TableKind kind, ColumnRole *roles) {
    const reel_csv_config *config = sheet->config;
    // pandas and R leave their index unnamed, and pandas reads that back as "Unnamed: 0".
    if (config->index_column || (sheet->header_line && !*sheet->names.items[0]))
        roles[0] = COLUMN_IGNORED;
    for (int64_t column = 0; column < sheet->width; column++) {
        if (is_named(sheet, column, kind == TABLE_PIXELS ? "unnamed: 0,id,index," : "unnamed: 0,"))
            roles[column] = COLUMN_IGNORED;
    }
    return config->ignore && *config->ignore ? ignore_named(sheet, roles) : REEL_OK;
}

// Leaves `*label` negative if no column has the name.
static reel_status find_named_label(const Sheet *sheet, const char *usual_names, int64_t *label) {
    const char *name = sheet->config->label;
    for (int64_t column = 0; column < sheet->width; column++) {
        if (name ? strcmp(sheet->names.items[column], name) != 0
                 : !is_named(sheet, column, usual_names))
            continue;
        if (*label >= 0)
            return fail(REEL_ERROR_FORMAT,
                        "columns %" PRId64 " and %" PRId64
                        " are both named as the label is: set `label_column`",
                        *label + 1, column + 1);
        *label = column;
    }
    return name && *label < 0 ? fail_to_find(sheet, name) : REEL_OK;
}

// The first column is the label only if no name speaks against that.
static reel_status check_first_is_label(const Sheet *sheet, const ColumnRole *roles,
                                        int64_t first) {
    if (is_named_as_label(sheet, first)) return REEL_OK;
    if (is_named(sheet, first, "id,index,"))
        return fail(
            REEL_ERROR_FORMAT,
            "the first column, \"%s\", would be the label: set `label`, and put it in `ignore`",
            sheet->names.items[first]);
    for (int64_t column = first + 1; column < sheet->width; column++) {
        if (roles[column] == COLUMN_VALUE && is_named_as_label(sheet, column))
            return fail(REEL_ERROR_FORMAT,
                        "the label may be the first column, \"%.40s\", or \"%s\": set `label`",
                        sheet->names.items[first], sheet->names.items[column]);
    }
    return REEL_OK;
}

reel_status assign_columns(const Sheet *sheet, TableKind kind, ColumnRole *roles) {
    TRY(ignore_columns(sheet, kind, roles));
    if (kind == TABLE_NUMBERS) return REEL_OK;
    const int64_t number = sheet->config->label_column;
    if (number > sheet->width || number < -sheet->width)
        return fail(REEL_ERROR_ARGUMENT,
                    "`label_column` is %" PRId64 ", but the file has %" PRId64 " columns", number,
                    sheet->width);
    int64_t label = number < 0 ? sheet->width + number : number - 1;
    if (label < 0)
        TRY(find_named_label(sheet, kind == TABLE_PIXELS ? LABEL_NAMES : "label,", &label));
    for (int64_t column = 0; label < 0 && column < sheet->width; column++) {
        if (roles[column] != COLUMN_VALUE) continue;
        TRY(check_first_is_label(sheet, roles, column));
        label = column;
    }
    if (label >= 0) roles[label] = COLUMN_LABEL;
    return REEL_OK;
}

#include "core/object.h"
#include "io/file.h"
#include "train/curves.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <reel/logger.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MAX_COLUMNS = 4096 };

typedef struct {
    Object object;
    Table table;
    char *path; // or NULL
    int file;   // open for appending, or -1
} Log;

static void destroy(Object *object) {
    Log *log = (Log *)object;
    if (log->file >= 0) close(log->file);
    for (size_t i = 0; i < log->table.columns; i++) memory_free(log->table.names[i].text);
    memory_free(log->table.names);
    memory_free(log->table.cells.items);
    memory_free(log->path);
}

static void add_header(Document *csv, const Table *table) {
    for (size_t i = 0; i < table->columns; i++) {
        if (i) document_add(csv, ",");
        document_add_csv(csv, table->names[i].text);
    }
}

static void add_row(Document *csv, const double *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!isnan(values[i])) document_add_number(csv, values[i]);
        document_add(csv, i + 1 < count ? "," : "\n");
    }
}

// ---- Resuming

static bool parse_row(char *line, double *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        char *cell = strsep(&line, ","), *end = cell;
        if (!cell) return false;
        values[i] = *cell ? document_read_number(cell, &end) : NAN;
        if (*end) return false;
    }
    return !line && isfinite(values[0]);
}

static char *next_line(char **rest) {
    char *line = strsep(rest, "\n");
    const size_t length = strlen(line);
    if (length && line[length - 1] == '\r') line[length - 1] = '\0';
    return line;
}

// A spreadsheet may have saved the file, with a byte order mark and CRLF. A last line that is
// neither ended nor whole was being written when the run died, after its last checkpoint.
static reel_status parse(Table *table, char *text, const char *header, double position) {
    if (strncmp(text, "\xEF\xBB\xBF", 3) == 0) text += 3;
    if (*text && strcmp(next_line(&text), header) != 0)
        return fail(REEL_ERROR_MISMATCH, "its first line is not %s, so it is another log", header);
    for (size_t number = 2; text; number++) {
        char *line = next_line(&text);
        if (!*line) continue;
        TRY(VECTOR_RESERVE(table->cells, table->columns));
        double *row = table->cells.items + table->cells.count;
        if (parse_row(line, row, table->columns))
            table->cells.count += row[0] <= position ? table->columns : 0;
        else if (text)
            return fail(REEL_ERROR_FORMAT, "line %zu is not %zu numbers with commas between",
                        number, table->columns);
    }
    return REEL_OK;
}

static reel_status read_rows(Table *table, const char *path, const char *header, double position) {
    if (access(path, F_OK) && errno == ENOENT) return REEL_OK;
    int file;
    size_t bytes;
    TRY(file_open(path, &file, &bytes));
    char *text = ALLOCATE(char, bytes + 1);
    reel_status status = text ? file_read(file, text, bytes) : REEL_ERROR_MEMORY;
    close(file);
    if (!status && strlen(text) < bytes)
        status = fail(REEL_ERROR_FORMAT, "byte %zu is a NUL, so this is not a log", strlen(text));
    if (!status) status = parse(table, text, header, position);
    memory_free(text);
    return status;
}

// ---- Opening and adding

static reel_status open_file(Log *log, const char *path, const reel_logger_config *config) {
    TRY(check_path(path));
    log->path = memory_copy_text(path);
    if (!log->path) return REEL_ERROR_MEMORY;
    Table *table = &log->table;
    Document csv = {0};
    add_header(&csv, table);
    if (config->resume && !csv.status)
        csv.status = read_rows(table, path, csv.text.items, config->position);
    document_add(&csv, "\n");
    for (size_t i = 0; i < table->cells.count; i += table->columns)
        add_row(&csv, &table->cells.items[i], table->columns);
    TRY(document_save(&csv, path));
    log->file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    return log->file < 0 ? fail_system("open the file") : REEL_OK;
}

static reel_status set_up(Log *log, const char *path, const char *const *columns, size_t count,
                          const reel_logger_config *config) {
    log->file = -1;
    TRY(CHECK_RESERVED(config));
    if (!columns || count < 2 || count > MAX_COLUMNS)
        return fail(REEL_ERROR_ARGUMENT, "a log takes from 2 to %d columns, the first its position",
                    MAX_COLUMNS);
    if (isnan(config->position)) return fail(REEL_ERROR_ARGUMENT, "the position is NaN");
    log->table.names = ALLOCATE(Name, count);
    if (!log->table.names) return REEL_ERROR_MEMORY;
    log->table.columns = count;
    for (size_t i = 0; i < count; i++) TRY(name_new(columns[i], &log->table.names[i]));
    return path ? open_file(log, path, config) : REEL_OK;
}

reel_logger reel_logger_new(const char *path, const char *const *columns, size_t count,
                            const reel_logger_config *config) {
    static const ObjectType type = {.kind = KIND_LOG, .destroy = destroy};
    Log *log = object_new(&type, sizeof *log);
    if (log && !set_up(log, path, columns, count, config ? config : &(reel_logger_config){0}))
        return (reel_logger){object_publish(log)};
    object_release(log);
    error_locate_file(__func__, path);
    return FAILED(reel_logger);
}

reel_status reel_logger_free(reel_logger logger) {
    return object_free(logger.id, KIND_LOG, __func__);
}

// All of it or none. Writing at the size limit would raise SIGXFSZ.
static reel_status append(int file, const char *text, size_t bytes) {
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    const off_t size = lseek(file, 0, SEEK_END);
    errno = EFBIG;
    if ((rlim_t)size + bytes > limit.rlim_cur) return fail_system("write the file");
    errno = ENOSPC; // the cause of a short write
    if (write(file, text, bytes) == (ssize_t)bytes && !fdatasync(file)) return REEL_OK;
    const reel_status status = fail_system("write the file");
    return ftruncate(file, size) ? fail_system("take back half a row") : status;
}

static reel_status add(Log *log, const double *values, size_t count) {
    Table *table = &log->table;
    if (!values || count != table->columns)
        return fail(REEL_ERROR_ARGUMENT, "the row has %zu values, but the log has %zu columns",
                    values ? count : 0, table->columns);
    if (!isfinite(values[0]))
        return fail(REEL_ERROR_ARGUMENT, "the first value, which is the position, is not finite");
    TRY(VECTOR_RESERVE(table->cells, count));
    if (log->path) {
        Document row = {0};
        add_row(&row, values, count);
        if (!row.status) row.status = append(log->file, row.text.items, row.text.count);
        memory_free(row.text.items);
        TRY(row.status);
    }
    for (size_t i = 0; i < count; i++) VECTOR_PUSH(table->cells, values[i]);
    return REEL_OK;
}

reel_status reel_logger_add(reel_logger handle, const double *values, size_t count) {
    Log *log = object_lock(handle.id, KIND_LOG, "the log");
    const reel_status status = log ? add(log, values, count) : last_failure();
    if (status) error_locate_file(__func__, log ? log->path : NULL);
    object_unlock(log);
    return status;
}

// ---- Drawing

static reel_status want_column(const Table *table, const char *text, bool *wanted) {
    Name name;
    TRY(name_new(text, &name));
    size_t column = 0;
    while (column < table->columns && strcmp(table->names[column].text, name.text) != 0) column++;
    reel_status status = REEL_OK;
    if (column < table->columns)
        wanted[column] = true;
    else
        status = fail(REEL_ERROR_NOT_FOUND, "the log has no column \"%s\"", name.text);
    memory_free(name.text);
    return status;
}

static reel_status draw(const Table *table, const char *path, const char *const *columns,
                        size_t count) {
    TRY(check_list(columns, count, "columns"));
    bool wanted[MAX_COLUMNS];
    for (size_t i = 0; i < table->columns; i++) wanted[i] = count == 0;
    for (size_t i = 0; i < count; i++) TRY(want_column(table, columns[i], wanted));
    Document svg = {0};
    add_curves(&svg, table, wanted);
    return document_save(&svg, path);
}

reel_status reel_logger_write_svg(reel_logger handle, const char *path, const char *const *columns,
                                  size_t count) {
    Log *log = object_lock(handle.id, KIND_LOG, "the log");
    const reel_status status = log ? draw(&log->table, path, columns, count) : last_failure();
    object_unlock(log);
    return status ? error_locate_file(__func__, path) : REEL_OK;
}

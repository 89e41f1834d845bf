// Data sets in CSV files.
#include "data/files/rows.h"
#include "data/files/source.h"
#include "io/csv/table.h"
#include "io/file.h"

#include <inttypes.h>

// Moves the table's contents into a data set.
static reel_status take_table(Table *table, TableKind kind, const char *path, Dataset **made) {
    Rows rows[MAX_FIELDS] = {{array_retain(&table->values)}, {array_retain(&table->labels)}};
    const reel_status status = kind == TABLE_PIXELS
                                   ? rows_as_images(rows, made)
                                   : rows_dataset_new(rows, table->values.dtype, 0, made);
    for (int field = 0; field < MAX_FIELDS; field++) rows_release(&rows[field]);
    TRY(status);
    give_class_names(*made, &table->classes);
    if (!table->title_lines) return REEL_OK;
    (*made)->note = memory_format("%s: passed over %" PRId64 " title line%s", path,
                                  table->title_lines, table->title_lines == 1 ? "" : "s");
    return (*made)->note ? REEL_OK : REEL_ERROR_MEMORY;
}

static reel_status read_pixels(const char *path, const reel_csv_config *config, Table *table) {
    return blame_file(path, table_read(path, config, TABLE_PIXELS, table));
}

// A split may lack some classes, and must still number the others as the train split does.
static reel_status renumber(const char *path, const Table *table, const Names *classes) {
    int64_t *labels = array_host_data(&table->labels);
    for (int64_t row = 0; row < table->labels.shape.size[0]; row++) {
        const char *name = table->classes.items[labels[row]];
        labels[row] = names_find(classes, name);
        if (labels[row] < 0)
            return fail(REEL_ERROR_FORMAT,
                        "%s has the label \"%.40s\", which the train split lacks", path, name);
    }
    return REEL_OK;
}

reel_status read_csv_split(Context *cpu, const Source *source, int split, Dataset **made) {
    (void)cpu;
    const char *path = source->paths[split][FIELD_INPUT];
    Table table, train = {0};
    reel_status status = read_pixels(path, &source->config->csv, &table);
    if (!status && split != SPLIT_TRAIN && table.classes.count) {
        status = read_pixels(source->paths[SPLIT_TRAIN][FIELD_INPUT], &source->config->csv, &train);
        if (!status) status = renumber(path, &table, &train.classes);
        names_free(&table.classes);
        table.classes = train.classes;
        train.classes = (Names){0};
    }
    if (!status) status = take_table(&table, TABLE_PIXELS, path, made);
    table_release(&train);
    table_release(&table);
    return status;
}

reel_status find_csv(const Folder *folder, const char *set, Source *source) {
    return find_named(folder, set, &(Naming){"csv,tsv,", NULL, read_csv_split}, source);
}

reel_dataset reel_csv_dataset_read(const char *path, const reel_csv_config *config) {
    Table table;
    Dataset *made = NULL;
    reel_status status = blame_file(path, table_read(path, config, TABLE_LABELLED, &table));
    if (!status) status = take_table(&table, TABLE_LABELLED, path, &made);
    table_release(&table);
    return source_publish(made, status, __func__);
}

// The program `run IN OUT`, which maps a file of raw float32 samples to one of raw float32 outputs.
#ifndef REEL_FILES_H
#define REEL_FILES_H

#include <errno.h>
#include <stdio.h>
#include <string.h>
#if defined(__unix__) || defined(__APPLE__)
#include <sys/stat.h>
#endif

typedef struct {
    void (*run)(const float *input, float *output, void *arena);
    float *input, *output;
    size_t input_bytes, output_bytes;
    void *arena;
} FileModel;

static inline int file_failure(const char *path) {
    fprintf(stderr, "run: %s: %s\n", path, strerror(errno));
    return 1;
}

static inline int partial_sample(const FileModel *model, const char *path, size_t bytes) {
    fprintf(stderr, "run: %s ends with %lu bytes of a sample that takes %lu\n", path,
            (unsigned long)bytes, (unsigned long)model->input_bytes);
    return 1;
}

// Where the file's size can be known, a bad one is refused before the output is touched.
static inline int check_samples(const FileModel *model, FILE *in, const char *path) {
    if (fseek(in, 0, SEEK_END)) return 0;
    const long size = ftell(in);
    if (fseek(in, 0, SEEK_SET) || (ungetc(getc(in), in) == EOF && ferror(in)))
        return file_failure(path);
    const size_t left = size > 0 ? (size_t)size % model->input_bytes : 0;
    return left ? partial_sample(model, path, left) : 0;
}

static inline int map_samples(const FileModel *model, FILE *in, const char *from, const char *to) {
    FILE *out = fopen(to, "wb");
    if (!out) return file_failure(to);
    size_t got;
    int status = 0;
    while (!status &&
           (got = fread(model->input, 1, model->input_bytes, in)) == model->input_bytes) {
        model->run(model->input, model->output, model->arena);
        if (fwrite(model->output, model->output_bytes, 1, out) != 1) status = file_failure(to);
    }
    if (!status && ferror(in)) status = file_failure(from);
    if (!status && got) status = partial_sample(model, from, got);
    return fclose(out) && !status ? file_failure(to) : status;
}

// Opening the output would empty the input.
static inline int is_same_file(const char *from, const char *to) {
#if defined(__unix__) || defined(__APPLE__)
    struct stat a, b;
    if (!stat(from, &a) && !stat(to, &b))
        return a.st_size > 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
#endif
    return strcmp(from, to) == 0;
}

static inline int map_files(const FileModel *model, int argc, char **argv) {
    if (argc != 3 || is_same_file(argv[1], argv[2])) {
        fprintf(
            stderr,
            "usage: run IN OUT\n"
            "They are different files of raw float32, with %lu and %lu values for each sample.\n",
            (unsigned long)(model->input_bytes / sizeof(float)),
            (unsigned long)(model->output_bytes / sizeof(float)));
        return 2;
    }
    FILE *in = fopen(argv[1], "rb");
    if (!in) return file_failure(argv[1]);
    const int failed =
        check_samples(model, in, argv[1]) || map_samples(model, in, argv[1], argv[2]);
    fclose(in);
    return failed;
}

#endif

// Indexing, statistics, padding and resizing.
#include "operations.h"

#include <reel/index.h>
#include <reel/resize.h>
#include <string.h>

static bool read_flag(Case *c, const char *name) {
    return case_find_option(c, name) && case_integer(c, name);
}

// The place of the case's mode among `names`, which end in NULL.
static int read_mode(Case *c, const char *const *names) {
    const char *mode = case_text(c, "mode");
    for (int i = 0; names[i]; i++) {
        if (strcmp(names[i], mode) == 0) return i;
    }
    case_fail(c, "unknown mode \"%s\"", mode);
    return 0;
}

// ---- By position

static reel_tensor embedding(Case *c) {
    reel_embedding_config config = {.padding = case_find_option(c, "padding_idx")};
    if (config.padding) config.padding_index = case_integer(c, "padding_idx");
    return reel_embedding(c->tape, case_input(c, "index"), case_input(c, "w"), &config);
}

static reel_tensor gather(Case *c) {
    return reel_gather(c->tape, case_input(c, "x"), read_axis(c), case_input(c, "index"));
}

static reel_tensor index_select(Case *c) {
    return reel_index_select(c->tape, case_input(c, "x"), read_axis(c), case_input(c, "index"));
}

static reel_tensor scatter_add(Case *c) {
    return reel_scatter_add(c->tape, case_input(c, "x"), read_axis(c), case_input(c, "index"),
                            case_input(c, "source"));
}

static reel_tensor index_add(Case *c) {
    return reel_index_add(c->tape, case_input(c, "x"), read_axis(c), case_input(c, "index"),
                          case_input(c, "source"));
}

static reel_tensor one_hot(Case *c) {
    return reel_one_hot(c->tape, case_input(c, "index"), case_integer(c, "classes"), REEL_INT64);
}

static reel_tensor top_k(Case *c) {
    reel_tensor indices;
    const reel_tensor values = reel_top_k(c->tape, case_input(c, "x"), read_axis(c),
                                          case_integer(c, "k"), read_flag(c, "smallest"), &indices);
    return read_flag(c, "indices") ? indices : values;
}

static reel_tensor flip(Case *c) {
    return reel_flip(c->tape, case_input(c, "x"), read_axes(c));
}

static reel_tensor stack(Case *c) {
    const reel_tensor parts[] = {case_input(c, "a"), case_input(c, "b")};
    return reel_stack(c->tape, parts, REEL_COUNT(parts), read_axis(c));
}

// y is the parts, joined again from the last to the first.
static reel_tensor split(Case *c) {
    int64_t sizes[REEL_MAX_RANK];
    reel_tensor parts[REEL_MAX_RANK], reversed[REEL_MAX_RANK];
    const size_t count = (size_t)case_integers(c, "sizes", sizes, REEL_MAX_RANK);
    if (reel_split_along(c->tape, case_input(c, "x"), read_axis(c), sizes, parts, count))
        return REEL_NONE;
    for (size_t i = 0; i < count; i++) reversed[i] = parts[count - 1 - i];
    return reel_concat(c->tape, reversed, count, read_axis(c));
}

// ---- Statistics

static reel_tensor variance(Case *c) {
    return reel_variance(c->tape, case_input(c, "x"), case_real(c, "correction"), read_axes(c),
                         read_flag(c, "keepdim"));
}

static reel_tensor deviation(Case *c) {
    return reel_std(c->tape, case_input(c, "x"), case_real(c, "correction"), read_axes(c),
                    read_flag(c, "keepdim"));
}

static reel_tensor vector_norm(Case *c) {
    return reel_vector_norm(c->tape, case_input(c, "x"), case_real(c, "p"), read_axes(c),
                            read_flag(c, "keepdim"));
}

// ---- Padding and resizing

// The amounts are for the last axes.
static reel_tensor pad(Case *c) {
    static const char *const modes[] = {"constant", "reflect", "replicate", "circular", NULL};
    reel_pad_config config = {.mode = (reel_pad_mode)read_mode(c, modes)};
    if (case_find_option(c, "value")) config.value = case_real(c, "value");
    config.axes.count = case_integers(c, "pad_lo", config.pad_lo, MAX_SPATIAL);
    case_integers(c, "pad_hi", config.pad_hi, MAX_SPATIAL);
    for (int i = 0; i < config.axes.count; i++) config.axes.axis[i] = i - config.axes.count;
    return reel_pad(c->tape, case_input(c, "x"), &config);
}

static reel_tensor upsample(Case *c) {
    static const char *const modes[] = {"nearest", "linear", "bilinear", "trilinear", NULL};
    reel_upsample_config config = {.mode = read_mode(c, modes) ? REEL_UPSAMPLE_LINEAR
                                                               : REEL_UPSAMPLE_NEAREST,
                                   .align_corners = read_flag(c, "align_corners")};
    const Item *scale = case_find_option(c, "scale");
    if (!scale)
        read_sizes(c, "size", config.size);
    else if (scale->is_text || scale->count > MAX_SPATIAL)
        case_fail(c, "scale must be at most %d numbers", MAX_SPATIAL);
    else
        for (int i = 0; i < scale->count; i++) config.scale[i] = literal_real(item_value(scale, i));
    return reel_upsample(c->tape, case_input(c, "x"), &config);
}

static reel_tensor pixel_shuffle(Case *c) {
    return reel_pixel_shuffle(c->tape, case_input(c, "x"), case_integer(c, "factor"));
}

static reel_tensor pixel_unshuffle(Case *c) {
    return reel_pixel_unshuffle(c->tape, case_input(c, "x"), case_integer(c, "factor"));
}

const Operation indexing_operations[] = {
    {"embedding", .other = embedding},
    {"gather", .other = gather},
    {"index_select", .other = index_select},
    {"scatter_add", .other = scatter_add},
    {"index_add", .other = index_add},
    {"one_hot", .other = one_hot},
    {"top_k", .other = top_k},
    {"flip", .other = flip},
    {"stack", .other = stack},
    {"split", .other = split},
    {"cumsum", .along_axis = reel_cumsum},
    {"min", .reduction = reel_min},
    {"logsumexp", .reduction = reel_logsumexp},
    {"variance", .other = variance},
    {"std", .other = deviation},
    {"vector_norm", .other = vector_norm},
    {"pad", .other = pad},
    {"upsample", .other = upsample},
    {"pixel_shuffle", .other = pixel_shuffle},
    {"pixel_unshuffle", .other = pixel_unshuffle},
    {NULL},
};

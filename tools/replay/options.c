#include "options.h"

#include <float.h>
#include <limits.h>
#include <string.h>

int64_t literal_size(int64_t size) {
    return size == 0 ? -1 : size;
}

double literal_real(double value) {
    return value == 0 ? DBL_MIN : value;
}

void read_sizes(Case *c, const char *name, int64_t sizes[MAX_SPATIAL]) {
    const int count = case_integers(c, name, sizes, MAX_SPATIAL);
    for (int i = 0; i < count; i++) sizes[i] = literal_size(sizes[i]);
}

int to_axis(int64_t value) {
    return value < INT_MIN || value > INT_MAX ? INT_MAX : (int)value;
}

int read_axis(Case *c) {
    return to_axis(case_integer(c, "axis"));
}

reel_axes read_axes(Case *c) {
    int64_t values[REEL_MAX_RANK];
    reel_axes axes = {case_integers(c, "axes", values, REEL_MAX_RANK)};
    for (int i = 0; i < axes.count; i++) axes.axis[i] = to_axis(values[i]);
    return axes;
}

reel_activation find_activation(Case *c, const char *role, const char *name) {
    for (reel_activation_kind kind = REEL_IDENTITY; reel_activation_name(kind); kind++) {
        if (strcmp(reel_activation_name(kind), name) == 0) return (reel_activation){kind};
    }
    case_fail(c, "unknown %s \"%s\"", role, name);
    return (reel_activation){REEL_IDENTITY};
}

reel_activation read_activation(Case *c) {
    if (!case_find_option(c, "activation")) return (reel_activation){REEL_IDENTITY};
    return find_activation(c, "activation", case_text(c, "activation"));
}

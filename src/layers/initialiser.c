#include "layers/initialiser.h"

#include "core/random.h"
#include "layers/in_use.h"
#include "layers/tree.h"
#include "ops/activation.h"

#include <float.h>

// Beyond this many deviations, the normal distribution's tail nears the end of a double's range.
enum { FARTHEST_TAIL = 30 };

static bool has_gain(reel_init_kind kind) {
    return kind >= REEL_INIT_GLOROT_UNIFORM;
}

static bool is_kaiming(reel_init_kind kind) {
    return kind == REEL_INIT_KAIMING_UNIFORM || kind == REEL_INIT_KAIMING_NORMAL;
}

// ---- Configs

static reel_status check_fields_apply(const reel_tensor_config *config) {
    const reel_init_kind kind = config->init;
    const char *stray = NULL;
    if (config->mean != 0 && (kind == REEL_INIT_CONSTANT || has_gain(kind))) stray = "mean";
    if ((config->low != 0 || config->high != 0) && kind != REEL_INIT_TRUNCATED_NORMAL)
        stray = "low or high";
    if (config->fan_out && !is_kaiming(kind)) stray = "fan_out";
    return stray ? fail(REEL_ERROR_ARGUMENT, "this kind of initialiser takes no %s", stray)
                 : REEL_OK;
}

static reel_status settle_bounds(Initialiser *normal) {
    if (normal->low == 0 && normal->high == 0) {
        normal->low = -2;
        normal->high = 2;
    }
    const double reach = FARTHEST_TAIL * normal->value;
    if (normal->low < normal->high && normal->low <= normal->mean + reach &&
        normal->high >= normal->mean - reach)
        return REEL_OK;
    return fail(REEL_ERROR_ARGUMENT,
                "a normal distribution of mean %g and deviation %g has nothing from %g to %g",
                normal->mean, normal->value, normal->low, normal->high);
}

reel_status initialiser_from(const reel_tensor_config *config, reel_dtype dtype,
                             Initialiser *initialiser) {
    const reel_init_kind kind = config->init;
    *initialiser = (Initialiser){kind,        config->value, config->mean,
                                 config->low, config->high,  config->fan_out};
    TRY(CHECK_RESERVED(config));
    TRY(check_dtype(dtype));
    if ((unsigned)kind > REEL_INIT_ORTHOGONAL)
        return fail(REEL_ERROR_ARGUMENT, "%d is no kind of initialiser", (int)kind);
    TRY(check_fields_apply(config));
    if (kind == REEL_INIT_CONSTANT) return scalar_from(config->value, dtype, &(Scalar){0});
    if (!dtype_is_float(dtype))
        return fail(REEL_ERROR_DTYPE, "a random initialiser needs a floating dtype, not %s",
                    reel_dtype_name(dtype));
    if (!isfinite(config->value) || config->value < 0)
        return fail(REEL_ERROR_ARGUMENT,
                    "a random initialiser's value must be finite and not negative, but is %g",
                    config->value);
    if (!isfinite(config->mean))
        return fail(REEL_ERROR_ARGUMENT, "the mean must be finite, but is %g", config->mean);
    if (config->value == 0) initialiser->value = is_kaiming(kind) ? M_SQRT2 : 1;
    return kind == REEL_INIT_TRUNCATED_NORMAL ? settle_bounds(initialiser) : REEL_OK;
}

bool initialiser_suits(const Initialiser *initialiser, const reel_shape *shape) {
    return !has_gain(initialiser->kind) || shape->rank >= 2;
}

double reel_init_gain(reel_activation given) {
    Activation activation;
    if (activation_from(given, &activation)) {
        error_locate("%s", __func__);
        return NAN;
    }
    if (activation.kind == REEL_RELU) return M_SQRT2;
    if (activation.kind == REEL_LEAKY_RELU) return M_SQRT2 / hypot(1, activation.parameter);
    return activation.kind == REEL_TANH ? 5.0 / 3 : 1;
}

typedef struct {
    Initialiser initialiser;
    Map matched;
    bool found;
} Choice;

static reel_status choose_for_members(Module *module, const Path *path, void *job) {
    (void)path;
    Choice *choice = job;
    for (Member *member = module->members; member; member = member->next) {
        const Tensor *tensor = member->tensor;
        if (tensor->role != REEL_PARAMETER || !map_find(&choice->matched, (uintptr_t)tensor) ||
            !initialiser_suits(&choice->initialiser, &tensor->array.shape))
            continue;
        choice->initialiser.tied = member->initialiser.tied;
        choice->initialiser.zeroed_row = member->initialiser.zeroed_row;
        member->initialiser = choice->initialiser;
        choice->found = true;
    }
    return REEL_OK;
}

reel_status module_set_init(Module *module, const char *pattern, const reel_tensor_config *config) {
    Choice choice = {0};
    TRY(initialiser_from(config, REEL_FLOAT64, &choice.initialiser));
    reel_status status = tree_match(module, pattern, &choice.matched);
    if (!status) status = tree_walk(module, choose_for_members, &choice);
    map_free(&choice.matched);
    if (status || choice.found) return status;
    return fail(REEL_ERROR_NOT_FOUND, "\"%s\" matches no parameter%s", pattern,
                has_gain(config->init) ? " of two axes or more" : "");
}

reel_status reel_module_set_init(reel_module handle, const char *pattern,
                                 const reel_tensor_config *config) {
    static const reel_tensor_config zeros;
    Use use;
    Module *module = module_enter(&use, handle);
    return module_leave(
        &use, module ? module_set_init(module, pattern, config ? config : &zeros) : last_failure(),
        __func__);
}

// ---- Independent elements

double weight_fan(const reel_shape *weight, bool out) {
    double count = (double)weight->size[out ? 0 : 1];
    for (int i = 2; i < weight->rank; i++) count *= (double)weight->size[i];
    return count;
}

Distribution distribution_of(const Initialiser *initialiser, const reel_shape *shape) {
    const reel_init_kind kind = initialiser->kind;
    const bool uniform = kind == REEL_INIT_UNIFORM || kind == REEL_INIT_GLOROT_UNIFORM ||
                         kind == REEL_INIT_KAIMING_UNIFORM;
    Distribution made = {!uniform, initialiser->value, initialiser->mean, -INFINITY, INFINITY};
    if (kind == REEL_INIT_TRUNCATED_NORMAL) {
        made.low = initialiser->low;
        made.high = initialiser->high;
    } else if (has_gain(kind)) {
        const double fan = is_kaiming(kind)
                               ? weight_fan(shape, initialiser->fan_out)
                               : (weight_fan(shape, false) + weight_fan(shape, true)) / 2;
        made.scale *= sqrt((uniform ? 3 : 1) / fmax(fan, 1));
    }
    return made;
}

static double normal_share_below(double x) {
    return erfc(-x * M_SQRT1_2) / 2;
}

// The inverse of that, by Newton's method on its logarithm. This is concave, so from a start below
// the answer every step rises towards it.
static double normal_quantile(double share) {
    const double tail = fmax(fmin(share, 1 - share), 1e-280);
    double x = -sqrt(-2 * log(tail));
    for (int i = 0; i < 8; i++) {
        const double below = normal_share_below(x), density = exp(-x * x / 2) / sqrt(2 * M_PI);
        x += log(tail / below) * below / density;
    }
    return share > 0.5 ? -x : x;
}

// Shares near 0 are more exact than those near 1, so an upper tail is drawn as its mirror image.
static double draw_truncated(const Distribution *normal, double uniform) {
    const double low = (normal->low - normal->mean) / normal->scale;
    const double high = (normal->high - normal->mean) / normal->scale, side = low > 0 ? -1 : 1;
    const double from = normal_share_below(side * low), to = normal_share_below(side * high);
    const double x = side * normal_quantile(from + uniform * (to - from));
    return fmin(fmax(normal->mean + normal->scale * x, normal->low), normal->high);
}

// A plain draw that lands within the bounds has the right distribution already, and is far cheaper.
double distribution_draw(const Distribution *distribution, uint64_t key, uint64_t index) {
    const double unit =
        distribution->normal ? random_normal(key, index) : 2 * random_uniform(key, index) - 1;
    const double value = unit * distribution->scale + distribution->mean;
    if (value >= distribution->low && value <= distribution->high) return value;
    return draw_truncated(distribution, random_uniform(random_derive(key, 1), index));
}

// ---- Orthogonal matrices

// A chunk of work is this many vectors, which a row-major matrix has side by side if they are its
// columns.
enum { SIDE_BY_SIDE = 16 };

// The rows or the columns of a matrix, whichever are fewer.
typedef struct {
    double *matrix;
    int64_t count, length, between, along; // the last two are strides
    int64_t pivot;
} Vectors;

// Takes out of some of the vectors after the pivot, which has length 1, their part along it.
static void project_out(const void *job, int64_t chunk, int worker) {
    (void)worker;
    const Vectors *all = job;
    const int64_t first = all->pivot + 1 + chunk * SIDE_BY_SIDE;
    const int64_t count = min64(SIDE_BY_SIDE, all->count - first);
    const double *pivot = all->matrix + all->pivot * all->between;
    double *some = all->matrix + first * all->between, parts[SIDE_BY_SIDE] = {0};
    const int64_t end = all->length * all->along;
    for (int64_t i = 0; i < end; i += all->along) {
        for (int64_t k = 0; k < count; k++) parts[k] += pivot[i] * some[k * all->between + i];
    }
    for (int64_t i = 0; i < end; i += all->along) {
        for (int64_t k = 0; k < count; k++) some[k * all->between + i] -= parts[k] * pivot[i];
    }
}

// Modified Gram-Schmidt on normal numbers: the Q of their QR factorisation with R's diagonal
// positive.
void draw_orthogonal(ThreadPool *threads, uint64_t key, int64_t rows, int64_t columns, double gain,
                     double *matrix) {
    for (int64_t i = 0; i < rows * columns; i++) matrix[i] = random_normal(key, (uint64_t)i);
    Vectors all = rows < columns ? (Vectors){matrix, rows, columns, columns, 1}
                                 : (Vectors){matrix, columns, rows, 1, columns};
    for (; all.pivot < all.count; all.pivot++) {
        double *pivot = matrix + all.pivot * all.between, square = DBL_MIN;
        const int64_t end = all.length * all.along;
        for (int64_t i = 0; i < end; i += all.along) square += pivot[i] * pivot[i];
        const double norm = sqrt(square);
        for (int64_t i = 0; i < end; i += all.along) pivot[i] /= norm;
        thread_pool_run(threads, divide_up(all.count - all.pivot - 1, SIDE_BY_SIDE), project_out,
                        &all);
    }
    for (int64_t i = 0; i < rows * columns; i++) matrix[i] *= gain;
}

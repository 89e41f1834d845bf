// The table's formulas are expanded here over the C library, in long double, so these tests are of
// the kernels' own arithmetic. The tests of operations check the formulas.
#include "cpu/kernels/elementary.h"
#include "cpu/rig.h"

#define NUM(c) ((long double)(c))
#define EXP expl
#define EXPM1 expm1l
#define LOG logl
#define LOG1P log1pl
#define TANH tanhl
#define ERF erfl
#define ERFC erfcl
#define SIN sinl
#define COS cosl
#define SQRT sqrtl
#define FABS fabsl
#define ADD(a, b) ((a) + (b))
#define SUB(a, b) ((a) - (b))
#define MUL(a, b) ((a) * (b))
#define DIV(a, b) ((a) / (b))
#define OF(name, v) name##_of(v, 0)
#define IF_POSITIVE(v, a, b) ((v) <= 0 ? (b) : (a))

#define VALUE(kind, name, parameter, source, value, gradient)                                      \
    static long double name##_of(long double x, long double p) {                                   \
        (void)p;                                                                                   \
        return value;                                                                              \
    }
UNARY_FUNCTIONS(VALUE)

#define GRADIENT(kind, name, parameter, source, value, gradient)                                   \
    static long double name##_gradient_of(long double g, long double s, long double p) {           \
        (void)s, (void)p;                                                                          \
        return gradient;                                                                           \
    }
UNARY_FUNCTIONS(GRADIENT)

static const struct {
    long double (*value)(long double x, long double p);
    long double (*gradient)(long double g, long double s, long double p);
} references[] = {
#define REFERENCE(kind, name, parameter, source, value, gradient) {name##_of, name##_gradient_of},
    UNARY_FUNCTIONS(REFERENCE)};

static const double specials[] = {NAN,    INFINITY, -INFINITY, 0,    -0.0, 200,    -200, 1e-40,
                                  -1e-40, 1,        -1,        88.7, 88.8, -103.9, -104};

static Loop dense(int64_t count) {
    return (Loop){1, count, {count}, {{1}, {1}, {1}}};
}

static double rounded(const Rig *rig, long double value) {
    return rig->dtype == REEL_FLOAT32 ? (float)value : (double)value;
}

START_TEST(every_function_and_gradient_follows_its_formula) {
    for (Rig rig = {.cases = 2 * REEL_COUNT(references)}; rig_next(&rig);) {
        const Activation function = {(reel_activation_kind)(rig.number / 2), 0.25};
        const Loop loop = dense(1003);
        const Data x = rig_normal(&rig, loop.count), g = rig_normal(&rig, loop.count);
        const Data y = rig_normal(&rig, loop.count), slope = rig_normal(&rig, loop.count);
        rig_sprinkle(&rig, x, 4, specials, REEL_COUNT(specials));
        RUN(&rig, unary, &loop, rig.dtype, function, y.buffer, x.buffer);
        RUN(&rig, unary_gradient, &loop, rig.dtype, function, slope.buffer, g.buffer, x.buffer);
        for (int64_t i = 0; i < loop.count; i++) {
            const double value =
                rounded(&rig, references[function.kind].value(data_get(x, i), 0.25));
            const double gradient = rounded(
                &rig, references[function.kind].gradient(data_get(g, i), data_get(x, i), 0.25));
            ASSERT_CLOSE(&rig, y, i, value, 2, 1 + fabs(value));
            ASSERT_CLOSE(&rig, slope, i, gradient, 3, fabs(data_get(g, i)) + fabs(gradient));
        }
    }
}
END_TEST

START_TEST(a_result_does_not_depend_on_its_place) {
    for (Rig rig = {.cases = 2 * REEL_COUNT(references)}; rig_next(&rig);) {
        const Activation function = {(reel_activation_kind)(rig.number / 2), 0.25};
        const Loop whole = dense(67), single = dense(1);
        const Data x = rig_normal(&rig, whole.count), y = rig_normal(&rig, whole.count),
                   one = rig_normal(&rig, 1);
        RUN(&rig, unary, &whole, rig.dtype, function, y.buffer, x.buffer);
        for (int64_t i = 0; i < whole.count; i++) {
            data_set(one, 0, data_get(x, i));
            RUN(&rig, unary, &single, rig.dtype, function, one.buffer, one.buffer);
            ASSERT_SAME(&rig, y, i, data_get(one, 0));
        }
    }
}
END_TEST

// The special values, and then floats of every sign and exponent.
enum { SWEEP_STEP = 40009, SWEEP_COUNT = UINT32_MAX / SWEEP_STEP };

static float swept(int64_t i) {
    return i < (int64_t)REEL_COUNT(specials) ? (float)specials[i]
                                             : float_of_bits((uint32_t)i * SWEEP_STEP);
}

static void assert_within_ulps(float x, float value, double exact, double ulps) {
    const float nearest = (float)exact;
    if (isnan(exact) && isnan(value)) return;
    const double ulp = fmax(ldexp(FLT_EPSILON, ilogb(fmax(fabs(exact), FLT_MIN))), FLT_TRUE_MIN);
    const bool close = value == nearest || fabs(value - exact) <= ulps * ulp;
    if (!close || !signbit(value) != !signbit(nearest))
        ck_abort_msg("f(%a) is %a, not %a", x, value, exact);
}

#define SCALAR_FORM(name)                                                                          \
    static float scalar_##name(float x) {                                                          \
        return name##_f32(x);                                                                      \
    }
SCALAR_FORM(expm1)
SCALAR_FORM(log1p)
SCALAR_FORM(erfc)

// Those that no kernel offers alone are compiled here.
static const struct {
    double (*exact)(double x);
    double ulps;
    reel_activation_kind kind;
    float (*scalar)(float x);
} elementary[] = {{exp, 1.5, REEL_EXP},
                  {log, 1.5, REEL_LOG},
                  {tanh, 3, REEL_TANH},
                  {erf, 2, REEL_ERF},
                  {expm1, 2, .scalar = scalar_expm1},
                  {log1p, 2, .scalar = scalar_log1p},
                  {erfc, 6, .scalar = scalar_erfc}};

START_TEST(elementary_functions_are_within_a_few_ulps) {
    for (Rig rig = {.cases = 1}; rig_next(&rig);) {
        const Loop loop = dense(SWEEP_COUNT);
        const Data y = rig_output(&rig, REEL_FLOAT32, loop.count);
        float *values = host(y.buffer);
        for (int64_t i = 0; i < loop.count; i++)
            values[i] = elementary[_i].scalar ? elementary[_i].scalar(swept(i)) : swept(i);
        RUN(&rig, unary, &loop, REEL_FLOAT32, (Activation){elementary[_i].kind}, y.buffer,
            y.buffer);
        for (int64_t i = 0; i < loop.count; i++)
            assert_within_ulps(swept(i), values[i], elementary[_i].exact(swept(i)),
                               elementary[_i].ulps);
    }
}
END_TEST

TESTS {
    tcase_add_test(tests, every_function_and_gradient_follows_its_formula);
    tcase_add_test(tests, a_result_does_not_depend_on_its_place);
    tcase_add_loop_test(tests, elementary_functions_are_within_a_few_ulps, 0,
                        REEL_COUNT(elementary));
}

#include "cuda/twin.h"

// More than one launch takes.
enum { TENSORS = 80, WEIGHT = 0, GRADIENT, FIRST, SECOND, THIRD, ROLES };

// Each role holds all the tensors, end to end.
typedef struct {
    int64_t start[TENSORS + 1];
    Datum role[ROLES], steps, products;
    bool nadam;
    UpdateItem items[TENSORS];
    GradientItem gradients[TENSORS];
} Tensors;

static void draw_tensors(Twin *twin, reel_dtype dtype, int64_t largest, Tensors *tensors) {
    static const int64_t counts[] = {1, 8, 16, 77, 500};
    tensors->start[0] = 0;
    tensors->steps = twin_typed(twin, REEL_INT64, TENSORS);
    for (int k = 0; k < TENSORS; k++) {
        tensors->start[k + 1] =
            tensors->start[k] + (k == 5 ? largest : counts[draw_between(&twin->draws, 0, 4)]);
        datum_set(tensors->steps, k, k);
    }
    tensors->nadam = false;
    tensors->products = twin_typed(twin, REEL_FLOAT64, TENSORS * MOMENTUM_PRODUCTS);
    for (int i = 0; i < TENSORS * MOMENTUM_PRODUCTS; i++)
        datum_set(tensors->products, i, 0.5 / (i + 1));
    for (int role = 0; role < ROLES; role++) {
        Datum datum = tensors->role[role] = twin_typed(twin, dtype, tensors->start[TENSORS]);
        for (int64_t i = 0; i < datum->count; i++)
            datum_set(datum, i,
                      (double)draw_between(&twin->draws, role >= SECOND ? 9 : -99, 99) /
                          (role == THIRD ? 700 : 70));
    }
}

static Tensors *placed(const Twin *twin, Tensors *tensors) {
    for (int k = 0; k < TENSORS; k++) {
        Buffer at[ROLES];
        for (int role = 0; role < ROLES; role++) {
            Datum datum = tensors->role[role];
            at[role].address = twin_buffer(twin, datum).address +
                               (size_t)tensors->start[k] * reel_dtype_size(datum->dtype);
        }
        const int64_t count = tensors->start[k + 1] - tensors->start[k];
        const Buffer steps = {twin_buffer(twin, tensors->steps).address +
                              (size_t)k * sizeof(int64_t)};
        if (tensors->nadam)
            at[THIRD].address = twin_buffer(twin, tensors->products).address +
                                (size_t)k * MOMENTUM_PRODUCTS * sizeof(double);
        tensors->items[k] = (UpdateItem){
            count, at[WEIGHT], at[GRADIENT], {at[FIRST], at[SECOND], at[THIRD]}, steps};
        tensors->gradients[k] = (GradientItem){count, at[GRADIENT]};
    }
    return tensors;
}

// In the last case, one tensor has more packs than its blocks have threads.
START_TEST(every_rule_matches_and_can_be_skipped) {
    enum { KINDS = UPDATE_AVERAGE + 1 };
    for (Twin twin = {.cases = 2 * KINDS + 1, .roundings = 8}; twin_next(&twin);) {
        const bool last = twin.number == 2 * KINDS;
        const reel_dtype dtype = twin.number % 2 || last ? REEL_FLOAT64 : REEL_FLOAT32;
        const UpdateRule rule = {
            (UpdateKind)(twin.number / 2 % KINDS), 0.1, 0.99, 1e-3, 0.5, .fading = 0.1, .start = 2,
            .decoupled = twin.number % 2};
        Tensors tensors;
        draw_tensors(&twin, dtype, last ? 530001 : 5001, &tensors);
        tensors.nadam = rule.kind == UPDATE_NADAM;
        // Lion takes a sign, so where these fractions cancel, one rounding would decide a step.
        Datum gradients = tensors.role[GRADIENT];
        for (int64_t i = 0; rule.kind == UPDATE_LION && i < gradients->count; i++)
            datum_set(gradients, i, datum_get(gradients, i) + 1.0 / 280);
        Datum rates = twin_typed(&twin, REEL_FLOAT64, 2), skip = twin_typed(&twin, REEL_FLOAT32, 1);
        datum_set(rates, 0, 0.125);
        datum_set(rates, 1, 0.9);
        BOTH(update, dtype, rule, AT(rates), placed(&twin, &tensors)->items, TENSORS, (Buffer){0});
        for (int skipped = 0; skipped < 2 && !last; skipped++) {
            datum_set(skip, 0, skipped);
            BOTH(update, dtype, rule, AT(rates), placed(&twin, &tensors)->items, TENSORS, AT(skip));
        }
    }
}
END_TEST

START_TEST(loss_scaling_matches) {
    for (Twin twin = {.cases = 4}; twin_next(&twin);) {
        Tensors tensors;
        draw_tensors(&twin, REEL_FLOAT32, 5001, &tensors);
        Datum scaler = twin_typed(&twin, REEL_FLOAT32, 3), gradients = tensors.role[GRADIENT];
        datum_set(scaler, 0, 0.75);
        datum_set(scaler, 1, 0);
        datum_set(scaler, 2, SCALER_GROWTH_STEPS - 1);
        datum_set(gradients, gradients->count - 1,
                  (double[]){1, NAN, -INFINITY, FLT_MAX}[twin.number]);
        BOTH(unscale, placed(&twin, &tensors)->gradients, TENSORS, AT(scaler));
        ck_assert(datum_get(scaler, 1) == (twin.number > 0));
        BOTH(rescale, AT(scaler));
    }
}
END_TEST

GPU_TESTS {
    tcase_add_test(tests, every_rule_matches_and_can_be_skipped);
    tcase_add_test(tests, loss_scaling_matches);
}

static void TYPED(value_run)(const void *settings, const Buffer *operands, int64_t granules) {
    const Activation *function = settings;
    const Real p = (Real)function->parameter, *x = host(operands[1]);
    const int64_t count = granules * GRANULE;
    Real *out = host(operands[0]);
    switch (function->kind) { UNARY_FUNCTIONS(VALUE_CASE) }
}

static void TYPED(gradient_run)(const void *settings, const Buffer *operands, int64_t granules) {
    const Activation *function = settings;
    const Real p = (Real)function->parameter, *g = host(operands[1]), *s = host(operands[2]);
    const int64_t count = granules * GRANULE;
    Real *out = host(operands[0]);
    switch (function->kind) { UNARY_FUNCTIONS(GRADIENT_CASE) }
}

void VARIANT(TYPED(activate))(Activation activation, Real *out, const Real *x, int64_t count) {
    if (activation.kind == REEL_IDENTITY && out == x) return;
    const Elementwise work = {
        TYPED(value_run), &activation, {buffer_at(out), buffer_at(x)}, {sizeof *out, sizeof *x}};
    walk_dense(&work, count);
}

void VARIANT(TYPED(activation_gradient))(Activation activation, Real *out, const Real *gradient,
                                         const Real *source, int64_t count) {
    const Elementwise work = {TYPED(gradient_run),
                              &activation,
                              {buffer_at(out), buffer_at(gradient), buffer_at(source)},
                              {sizeof *out, sizeof *gradient, sizeof *source}};
    walk_dense(&work, count);
}

static void TYPED(draw_reals)(const void *argument, int64_t first, int64_t end) {
    const DrawJob job = *(const DrawJob *)argument;
    Real *out = job.out;
    if (job.kind == RANDOM_UNIFORM)
        for (int64_t i = first; i < end; i++) out[i] = TYPED(uniform)(job.key, (uint64_t)i);
    else
        for (int64_t i = first; i < end; i++) out[i] = (Real)random_normal(job.key, (uint64_t)i);
}

static void TYPED(dropout_run)(const void *settings, const Buffer *operands, int64_t granules) {
    const Dropout dropout = *(const Dropout *)settings;
    const Real kept = (Real)(1 - dropout.rate), *x = host(operands[1]);
    const uint64_t *index = host(operands[2]);
    Real *out = host(operands[0]);
    INDEPENDENT for (int64_t i = 0; i < granules * GRANULE; i++) {
        const Real scaled = x[i] / kept;
        out[i] = random_uniform_float(dropout.key, index[i]) < (float)dropout.rate ? 0 : scaled;
    }
}

static void TYPED(apply_rule)(UpdateKind kind, const UpdateFactors *factors, const UpdateItem *item,
                              int64_t first, int64_t end) {
    UPDATE_FACTORS(FACTOR_VARIABLE)
    // Without gradients, states decay into denormals and stay there, which slows every later step.
    // They become zero instead, unless eps is too small to hide the root of one.
    const Real least_m = TYPED(least_normal), least_v = eps < NUM(1e-10) ? 0 : least_m;
    const Real *gradient = host(item->gradient);
    Real *weight = host(item->weight);
    Real *ms = host(item->state[0]), *vs = host(item->state[1]), *us = host(item->state[2]);
    switch (kind) { UPDATE_RULES(RULE_CASE) }
}

static void TYPED(apply_rule)(UpdateKind kind, const UpdateFactors *factors, const UpdateItem *item,
                              int64_t first, int64_t end) {
    UPDATE_FACTORS(FACTOR_VARIABLE)
    const Real *gradient = host(item->gradient);
    Real *weight = host(item->weight);
    Real *first_state = host(item->state[0]), *second_state = host(item->state[1]);
    switch (kind) { UPDATE_RULES(RULE_CASE) }
}

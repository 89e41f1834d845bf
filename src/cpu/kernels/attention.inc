static Real *TYPED(row_of)(const Work *work, const Matrices *matrices, int64_t row) {
    return (Real *)host(matrices->buffer) + matrix_offset(work->attention, matrices, work->item) +
           row * matrices->row;
}

static Real *TYPED(statistics_of)(const Work *work, int64_t query) {
    return (Real *)host(work->attention->statistics) +
           2 * (work->item * work->attention->queries + query);
}

// The panel of a tile that holds column `at`.
static Real *TYPED(panel_of)(void *tile, int64_t at) {
    return (Real *)tile + at / PANEL * TILE_PANEL;
}

static void TYPED(clear)(const Work *work, const Matrices *matrices, Share rows, int64_t columns) {
    Real *row = TYPED(row_of)(work, matrices, rows.first);
    for (int64_t i = 0; i < rows.count; i++)
        memset(row + i * matrices->row, 0, (size_t)columns * sizeof *row);
}

static void TYPED(fill_tile)(const Work *work, Real *tile, const Matrices *matrices, Share rows,
                             int64_t columns) {
    const Real *first = TYPED(row_of)(work, matrices, rows.first);
    const int64_t whole = columns / PANEL * PANEL;
    for (int64_t i = 0; i < rows.count; i++) {
        const Real *from = first + i * matrices->row;
        Real *to = tile + i * PANEL;
        for (int64_t j = 0; j < whole; j += PANEL, to += TILE_PANEL)
            memcpy(to, from + j, PANEL * sizeof *to);
        if (whole == columns) continue;
        memset(to, 0, PANEL * sizeof *to);
        memcpy(to, from + whole, (size_t)(columns - whole) * sizeof *to);
    }
}

// The rows of the queries in hand, times `scale`, as panels with a query in each lane.
static void TYPED(fill_turned)(const Work *work, Real *panels, const Matrices *matrices,
                               int64_t columns, Real scale) {
    for (int64_t at = 0; at < work->queries.count; at += PANEL, panels += columns * PANEL) {
        const Share panel = panel_at(work, at);
        const Real *from = TYPED(row_of)(work, matrices, panel.first);
        if (panel.count < PANEL) memset(panels, 0, (size_t)columns * PANEL * sizeof *panels);
        TYPED(turn)(panels, from, matrices->row, columns, panel.count);
        for (int64_t i = 0; scale != 1 && i < columns * PANEL; i++) panels[i] *= scale;
    }
}

static void TYPED(take_keys)(Work *work, Share keys) {
    const AttentionArguments *a = work->attention;
    work->keys = keys;
    TYPED(fill_tile)(work, work->key, &a->key, keys, a->features);
    TYPED(fill_tile)(work, work->value, &a->value, keys, a->outputs);
}

// ---- Scores

// The products of the first `seen` rows of a tile with one panel of what fill_turned() made.
static Real *TYPED(pair_products)(const Work *work, void *out, const Real *tile, const Real *turned,
                                  int64_t columns, int64_t at, int64_t seen) {
    Real *panel = TYPED(panel_of)(out, at);
    const TileProduct product = {
        seen, PANEL, columns, tile, work->rows, work->across, turned + at * columns, panel, PANEL};
    TYPED(multiply)(&product);
    return panel;
}

// Hides the keys whose flag is `hiding`.
static void TYPED(hide)(const Work *work, Real *scores, Share panel, int64_t seen,
                        const Matrices *flags, bool hiding) {
    if (!flags->buffer.address) return;
    const uint8_t *first = (uint8_t *)host(flags->buffer) +
                           matrix_offset(work->attention, flags, work->item) +
                           panel.first * flags->row + work->keys.first * flags->column;
    for (int64_t j = 0; j < seen; j++, scores += PANEL) {
        const uint8_t *flag = first + j * flags->column;
        if (flags->row == 0 && (*flag != 0) != hiding) continue;
        for (int64_t i = 0; i < panel.count; i++)
            scores[i] = (flag[i * flags->row] != 0) == hiding ? -INFINITY : scores[i];
    }
}

static Real *TYPED(score)(const Work *work, int64_t at, int64_t seen) {
    const AttentionArguments *a = work->attention;
    const Share panel = panel_at(work, at);
    Real *scores = TYPED(pair_products)(work, work->weights, work->key, work->turned_query,
                                        a->features, at, seen);
    if (a->bias.buffer.address) {
        const Real *bias =
            TYPED(row_of)(work, &a->bias, panel.first) + work->keys.first * a->bias.column;
        for (int64_t i = 0; i < panel.count; i++) {
            for (int64_t j = 0; j < seen; j++)
                scores[j * PANEL + i] += bias[i * a->bias.row + j * a->bias.column];
        }
    }
    TYPED(hide)(work, scores, panel, seen, &a->mask, false);
    TYPED(hide)(work, scores, panel, seen, &a->padding, true);
    const int64_t diagonal = panel.first - work->keys.first;
    for (int64_t j = max64(diagonal, 0); a->causal && j < seen; j++) {
        for (int64_t i = 0; i < j - diagonal; i++) scores[j * PANEL + i] = -INFINITY;
    }
    return scores;
}

// What dropout multiplies one key's weights by.
static void TYPED(draw_factors)(const Work *work, Share panel, int64_t key, Real factors[PANEL]) {
    const AttentionArguments *a = work->attention;
    const uint64_t first = weight_index(a, work->item, panel.first, work->keys.first + key);
    const Real kept = (Real)(1 / (1 - a->dropout));
    for (uint64_t i = 0; i < PANEL; i++) {
        const float draw = random_uniform_float(work->job->random, first + i * (uint64_t)a->keys);
        factors[i] = draw < (float)a->dropout ? 0 : kept;
    }
}

// Adds one panel of scores times the first `seen` rows of a tile to the panel's rows of `to`.
static void TYPED(add_to_queries)(const Work *work, const Matrices *to, int64_t columns,
                                  Share panel, const Real *scores, const Real *tile, int64_t seen) {
    const TileProduct product = {
        panel.count,  columns,    seen, scores,
        work->across, work->rows, tile, TYPED(row_of)(work, to, panel.first),
        to->row,      true};
    TYPED(multiply)(&product);
}

// ---- Forward

// The softmax so far of a panel of queries: the largest score, and the sum of exp(score - that).
typedef struct {
    Real largest[PANEL];
    double sum[PANEL];
} TYPED(Running);

// Turns the scores into weights under a new largest score, and says how the older ones shrink.
static void TYPED(advance)(TYPED(Running) * running, Real *scores, int64_t seen, Real *shrink) {
    Real largest[PANEL], shift[PANEL], sum[PANEL] = {0};
    memcpy(largest, running->largest, sizeof largest);
    for (const Real *row = scores; row < scores + seen * PANEL; row += PANEL) {
        // A NaN reaches the sum in any case.
        SIDE_BY_SIDE for (int i = 0; i < PANEL; i++) {
            largest[i] = row[i] > largest[i] ? row[i] : largest[i];
        }
    }
    for (int i = 0; i < PANEL; i++) shift[i] = largest[i] == -INFINITY ? 0 : largest[i];
    for (Real *row = scores; row < scores + seen * PANEL; row += PANEL) {
        SIDE_BY_SIDE for (int i = 0; i < PANEL; i++) {
            row[i] = TYPED(decay)(row[i] - shift[i]);
            sum[i] += row[i];
        }
    }
    SIDE_BY_SIDE for (int i = 0; i < PANEL; i++) {
        shrink[i] = TYPED(decay)(running->largest[i] - shift[i]);
        running->sum[i] = running->sum[i] * shrink[i] + sum[i];
        running->largest[i] = largest[i];
    }
}

// A factor of zero cancels whatever a hidden value has left, even a NaN.
static void TYPED(scale_outputs)(const Work *work, Share panel, const Real *factors) {
    const AttentionArguments *a = work->attention;
    Real *row = TYPED(row_of)(work, &a->out, panel.first);
    for (int64_t i = 0; i < panel.count; i++, row += a->out.row) {
        const Real factor = factors[i];
        for (int64_t j = 0; j < a->outputs; j++) row[j] = factor == 0 ? 0 : row[j] * factor;
    }
}

static void TYPED(attend_panel)(const Work *work, int64_t at, TYPED(Running) * running) {
    const AttentionArguments *a = work->attention;
    const Share panel = panel_at(work, at);
    const int64_t seen = keys_seen(work, panel);
    if (seen == 0) return;
    Real *weights = TYPED(score)(work, at, seen), factors[PANEL];
    TYPED(advance)(running, weights, seen, factors);
    if (work->keys.first) TYPED(scale_outputs)(work, panel, factors);
    for (int64_t j = 0; a->dropout > 0 && j < seen; j++) {
        TYPED(draw_factors)(work, panel, j, factors);
        for (int i = 0; i < PANEL; i++) weights[j * PANEL + i] *= factors[i];
    }
    TYPED(add_to_queries)(work, &a->out, a->outputs, panel, weights, work->value, seen);
}

static void TYPED(conclude)(const Work *work, Share panel, const TYPED(Running) * running) {
    Real inverse[PANEL], *statistics = TYPED(statistics_of)(work, panel.first);
    for (int64_t i = 0; i < panel.count; i++) {
        const bool blind = running->sum[i] == 0;
        statistics[2 * i] = blind ? 0 : running->largest[i];
        statistics[2 * i + 1] = inverse[i] = blind ? 0 : (Real)(1 / running->sum[i]);
    }
    TYPED(scale_outputs)(work, panel, inverse);
}

// A chunk is one block of one item's queries.
static void TYPED(attend)(const void *job, int64_t chunk, void *scratch) {
    Work work;
    lay_out(job, scratch, &work);
    const AttentionArguments *a = work.attention;
    const int64_t blocks = divide_up(a->queries, QUERIES);
    work.item = chunk / blocks;
    work.queries = block_at(chunk % blocks * QUERIES, QUERIES, a->queries);
    TYPED(fill_turned)(&work, work.turned_query, &a->query, a->features, (Real)a->scale);
    TYPED(clear)(&work, &a->out, work.queries, a->outputs);
    TYPED(Running) running[QUERIES / PANEL] = {0};
    for (int i = 0; i < QUERIES; i++) running[i / PANEL].largest[i % PANEL] = -INFINITY;

    const int64_t end = keys_before(a, work.queries.first + work.queries.count);
    for (int64_t first = 0; first < end; first += KEYS) {
        TYPED(take_keys)(&work, block_at(first, KEYS, end));
        for (int64_t at = 0; at < work.queries.count; at += PANEL)
            TYPED(attend_panel)(&work, at, &running[at / PANEL]);
    }
    for (int64_t at = 0; at < work.queries.count; at += PANEL)
        TYPED(conclude)(&work, panel_at(&work, at), &running[at / PANEL]);
}

// ---- Backward

// Makes one panel of the weights after dropout and of the gradient of the unscaled scores, and adds
// to the queries' gradient.
static void TYPED(differentiate_panel)(const Work *work, int64_t at, int64_t seen) {
    const AttentionArguments *a = work->attention;
    const AttentionGradients *gradients = work->job->gradients;
    const Share panel = panel_at(work, at);
    const Real *statistics = TYPED(statistics_of)(work, panel.first), scale = (Real)a->scale;
    const Real *out = TYPED(row_of)(work, &a->out, panel.first);
    const Real *g = TYPED(row_of)(work, &gradients->out, panel.first);
    // `mean` is of the weights' gradient, under the weights.
    Real shift[PANEL] = {0}, inverse[PANEL] = {0}, mean[PANEL] = {0}, factors[PANEL];
    for (int64_t i = 0; i < panel.count; i++) {
        shift[i] = statistics[2 * i];
        inverse[i] = statistics[2 * i + 1];
        mean[i] = (Real)VARIANT(TYPED(lane_dot))(out + i * a->out.row, g + i * gradients->out.row,
                                                 a->outputs);
    }
    for (int i = 0; i < PANEL; i++) factors[i] = 1;
    Real *weights = TYPED(score)(work, at, seen);
    Real *scores = TYPED(pair_products)(work, work->score_gradient, work->value,
                                        work->turned_gradient, a->outputs, at, seen);
    for (int64_t j = 0; j < seen; j++) {
        if (a->dropout > 0) TYPED(draw_factors)(work, panel, j, factors);
        Real *w = weights + j * PANEL, *d = scores + j * PANEL;
        SIDE_BY_SIDE for (int i = 0; i < PANEL; i++) {
            const Real weight = TYPED(decay)(w[i] - shift[i]) * inverse[i];
            w[i] = weight * factors[i];
            d[i] = weight * (d[i] * factors[i] - mean[i]) * scale;
        }
    }
    TYPED(add_to_queries)(work, &gradients->query, a->features, panel, scores, work->key, seen);
}

// Adds some rows of a tile of scores times a tile of queries, from query `at` on, to those of `to`.
static void TYPED(add_to_keys)(const Work *work, const Matrices *to, int64_t columns, Share keys,
                               const Real *scores, const Real *tile, int64_t at) {
    const TileProduct product = {keys.count,
                                 columns,
                                 work->queries.count - at,
                                 scores,
                                 work->rows + keys.first,
                                 work->across + at,
                                 tile + at * PANEL,
                                 TYPED(row_of)(work, to, work->keys.first + keys.first),
                                 to->row,
                                 true};
    TYPED(multiply)(&product);
}

// The panels go from the last, so that a key's products can start at the first panel that sees it.
static void TYPED(differentiate_blocks)(const Work *work) {
    const AttentionArguments *a = work->attention;
    const AttentionGradients *to = work->job->gradients;
    TYPED(fill_tile)(work, work->query, &a->query, work->queries, a->features);
    TYPED(fill_tile)(work, work->gradient, &to->out, work->queries, a->outputs);
    TYPED(fill_turned)(work, work->turned_query, &a->query, a->features, (Real)a->scale);
    TYPED(fill_turned)(work, work->turned_gradient, &to->out, a->outputs, 1);
    for (int64_t at = (work->queries.count - 1) / PANEL * PANEL; at >= 0; at -= PANEL) {
        const int64_t seen = keys_seen(work, panel_at(work, at));
        if (seen == 0) return;
        TYPED(differentiate_panel)(work, at, seen);
        const int64_t earlier = at ? keys_seen(work, panel_at(work, at - PANEL)) : 0;
        const Share keys = {earlier, seen - earlier};
        if (keys.count == 0) continue;
        const Real *weights = work->weights, *scores = work->score_gradient;
        TYPED(add_to_keys)(work, &to->value, a->outputs, keys, weights, work->gradient, at);
        TYPED(add_to_keys)(work, &to->key, a->features, keys, scores, work->query, at);
    }
}

// A chunk is one share of one item's keys, with one share of its queries.
static void TYPED(differentiate)(const void *argument, int64_t chunk, void *scratch) {
    const Job *job = argument;
    const AttentionArguments *a = job->attention;
    const AttentionGradients *to = job->gradients;
    const int64_t shares = job->shares, first_query = (chunk + job->round) % shares * QUERIES;
    Work work;
    lay_out(job, scratch, &work);
    work.item = chunk / shares;
    for (int64_t i = first_query; job->round == 0 && i < a->queries; i += shares * QUERIES)
        TYPED(clear)(&work, &to->query, block_at(i, QUERIES, a->queries), a->features);
    for (int64_t j = chunk % shares * KEYS; j < a->keys; j += shares * KEYS) {
        TYPED(take_keys)(&work, block_at(j, KEYS, a->keys));
        if (job->round == 0) {
            TYPED(clear)(&work, &to->key, work.keys, a->features);
            TYPED(clear)(&work, &to->value, work.keys, a->outputs);
        }
        for (int64_t i = first_query; i < a->queries; i += shares * QUERIES) {
            work.queries = block_at(i, QUERIES, a->queries);
            if (keys_seen(&work, work.queries)) TYPED(differentiate_blocks)(&work);
        }
    }
}

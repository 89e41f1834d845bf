// The sum of w[c] * (largest - x[c] + log_sum), which is what smoothing adds.
static double TYPED(spread_loss)(const CrossEntropyArguments *arguments, const Real *x,
                                 double largest, double log_sum) {
    const Real *weights = host(arguments->class_weight);
    double sum = 0;
    for (int64_t c = 0; c < arguments->classes; c++)
        sum += weighed(weights ? weights[c] : 1, largest - x[c] + log_sum);
    return sum;
}

static void TYPED(row_losses)(const void *argument, int64_t first, int64_t end) {
    const LossJob *job = argument;
    const CrossEntropyArguments *arguments = job->arguments;
    const double smoothing = arguments->smoothing;
    double *losses = job->out;
    for (int64_t row = first; row < end; row++) {
        const int64_t label = label_of(arguments, row);
        losses[row] = 0;
        if (is_ignored(arguments, label)) continue;
        const Real *x = (const Real *)host(arguments->logits) + row * arguments->classes;
        const Normaliser normaliser = VARIANT(TYPED(lane_normaliser))(x, arguments->classes, NULL);
        const double log_sum = log(normaliser.sum);
        losses[row] = weighed((1 - smoothing) * class_weight(arguments, label),
                              normaliser.largest - x[label] + log_sum);
        if (smoothing > 0)
            losses[row] += smoothing / (double)arguments->classes *
                           TYPED(spread_loss)(arguments, x, normaliser.largest, log_sum);
    }
}

// A row's gradient is softmax * sum(t) - t, times that of its loss.
static void TYPED(row_gradients)(const void *argument, int64_t first, int64_t end) {
    const LossJob *job = argument;
    const CrossEntropyArguments *arguments = job->arguments;
    const int64_t classes = arguments->classes;
    const Real *weights = host(arguments->class_weight), *gradient = host(arguments->loss);
    const double divisor = *(const Real *)host(arguments->divisor);
    const double spread = arguments->smoothing / (double)classes;
    const bool weighs_spread = weights && spread > 0;
    const double spread_sum =
        weighs_spread ? spread * VARIANT(TYPED(lane_sum))(weights, classes) : arguments->smoothing;
    for (int64_t row = first; row < end; row++) {
        const int64_t label = label_of(arguments, row);
        Real *out = (Real *)job->out + row * classes;
        if (is_ignored(arguments, label)) {
            memset(out, 0, (size_t)classes * sizeof *out);
            continue;
        }
        const Real *x = (const Real *)host(arguments->logits) + row * classes;
        const double sum = VARIANT(TYPED(lane_normaliser))(x, classes, out).sum;
        const double scale = gradient[arguments->reduction == REEL_REDUCE_NONE ? row : 0] / divisor;
        const double weight = class_weight(arguments, label),
                     own = (1 - arguments->smoothing) * weight;
        const double share = (own + spread_sum) / sum;
        // In float64, since a confident row's two terms nearly cancel here.
        const double at_label = scale * (out[label] * share - own - spread * weight);
        const Real up = (Real)(scale * share), down = (Real)(scale * spread);
        INDEPENDENT for (int64_t c = 0; c < classes; c++) {
            out[c] = out[c] * up - (weighs_spread ? down * weights[c] : down);
        }
        out[label] = (Real)at_label;
    }
}

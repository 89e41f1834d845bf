// The backward pass of a sequence: after the steps, the products of the gates' gradients.
#include "cpu/kernels/products/sequence.h"

// Successive products of `rows` rows each fetch a few of the panels that hold `count` of the gates'
// columns, over a run of samples. This is the share of product number `turn`.
static Lookahead runs_lookahead(const float *a, const int64_t *terms, int64_t count, Share run,
                                int64_t turn, int64_t rows) {
    Lookahead lookahead = {0};
    for (int64_t i = 0, term = turn * STREAMS * PANEL; i < STREAMS && term < count;
         i++, term += PANEL) {
        const Share range = {terms[term] / PANEL * PANEL + run.first * PANEL, run.count * PANEL};
        lookahead.streams[i] = stream_of(a, range, divide_up(rows, TALL));
    }
    return lookahead;
}

// ---- The input's

typedef struct {
    const Sequence *sequence;
    const float *weight; // packed
    float *out;
} InputJob;

static void input_block(const void *argument, int64_t chunk, int worker) {
    (void)worker;
    const InputJob *job = argument;
    const Sequence *sequence = job->sequence;
    const int64_t features = sequence->recurrence->features;
    const int64_t width = sequence->gates * sequence->recurrence->units,
                  parts = divide_up(width, DEPTH);
    const RowBlock block = block_at(sequence, divide_up(features, PANEL), chunk);
    const float *gates = host(sequence->gradient->inputs);
    for (int64_t part = 0; part < parts; part++) {
        const Share depth = share_of(width, parts, part);
        const int64_t next = depth.first + depth.count;
        for (int64_t i = 0; i < block.panels.count; i++) {
            const int64_t column = (block.panels.first + i) * PANEL;
            const float *b = job->weight + column * width + depth.first * PANEL;
            Lookahead lookahead =
                runs_lookahead(gates, sequence->terms + next, min64(DEPTH, width - next),
                               block.rows, i, block.rows.count);
            VARIANT(multiply_panel)
            (&(PanelProduct){.m = block.rows.count,
                             .n = min64(PANEL, features - column),
                             .k = depth.count,
                             .a = gates + block.rows.first * PANEL,
                             .a_rows = sequence->panel_rows,
                             .a_steps = sequence->terms + depth.first,
                             .b = b,
                             .c = job->out + block.rows.first * features + column,
                             .c_rows = sequence->x_rows,
                             .accumulate = part > 0,
                             .next_b = i + 1 < block.panels.count
                                           ? b + width * PANEL
                                           : b - i * width * PANEL + depth.count * PANEL,
                             .lookahead = &lookahead});
        }
    }
}

static reel_status input_gradient(Context *context, const Sequence *sequence, Buffer out) {
    const Recurrence *r = sequence->recurrence;
    const Unpacked weight = {
        host(r->input.weight), {0, r->features, 1}, sequence->gates * r->units, r->features, 1};
    Prepared packed;
    TRY(VARIANT(pack_groups)(context, &weight, &packed));
    const int64_t across = blocks_across(sequence, divide_up(r->features, PANEL));
    run_product(context, sequence, r->features, blocks_down(sequence) * across, input_block,
                &(InputJob){sequence, packed.data, host(out)});
    block_free(packed.block);
    return REEL_OK;
}

// ---- The weights' and biases'

// The input's side of the gates, or the hidden state's.
typedef struct {
    const float *gates;  // their gradient
    const float *source; // x, or the hidden state before each step
    int64_t features;
    const int64_t *rows; // of the weight
    GateWeights out;
    Prepared packed; // the source
} Side;

typedef struct {
    const Sequence *sequence;
    Side sides[2];
    int64_t chunks;
} WeightJob;

// The weight's row for the first unit of a panel, with the panels in the order of those rows.
static int64_t row_of_panel(const Sequence *sequence, int64_t panel) {
    return panel / sequence->unit_panels * sequence->recurrence->units +
           panel % sequence->unit_panels * PANEL;
}

static void add_to_bias(const Sequence *sequence, const Side *side, int64_t panel, Share depth) {
    const int64_t row = row_of_panel(sequence, panel),
                  count = row_of_panel(sequence, panel + 1) - row;
    const float *gates = side->gates + sequence->terms[row] + depth.first * PANEL;
    float *bias = (float *)host(side->out.bias) + row;
    for (int64_t j = 0; j < count; j += LANES) {
        Floats sum = {0};
        for (int64_t i = 0; i < depth.count; i++) sum += load(gates + i * PANEL + j);
        if (depth.first) sum += load_some(bias + j, count - j);
        store_some(bias + j, sum, count - j);
    }
}

static void add_to_weight(const Sequence *sequence, const Side *side, Share rows, Share depth) {
    const Share next = {depth.first + depth.count,
                        min64(DEPTH, sequence->rows - depth.first - depth.count)};
    for (int64_t column = 0; column < side->features; column += PANEL) {
        const float *b =
            (const float *)side->packed.data + column * sequence->rows + depth.first * PANEL;
        Lookahead lookahead = runs_lookahead(side->gates, sequence->terms + rows.first, rows.count,
                                             next, column / PANEL, rows.count);
        VARIANT(multiply_panel)
        (&(PanelProduct){.m = rows.count,
                         .n = min64(PANEL, side->features - column),
                         .k = depth.count,
                         .a = side->gates + depth.first * PANEL,
                         .a_rows = sequence->terms + rows.first,
                         .a_steps = sequence->panel_rows,
                         .b = b,
                         .c =
                             (float *)host(side->out.weight) + rows.first * side->features + column,
                         .c_rows = side->rows,
                         .accumulate = depth.first > 0,
                         .next_b = column + PANEL < side->features
                                       ? b + sequence->rows * PANEL
                                       : (const float *)side->packed.data + next.first * PANEL,
                         .lookahead = &lookahead});
    }
}

static void weight_block(const void *argument, int64_t chunk, int worker) {
    (void)worker;
    const WeightJob *job = argument;
    const Sequence *sequence = job->sequence;
    const Share panels = share_of(sequence->gates * sequence->unit_panels, job->chunks, chunk);
    const int64_t end = panels.first + panels.count, first = row_of_panel(sequence, panels.first);
    const Share rows = {first, row_of_panel(sequence, end) - first};
    const int64_t parts = divide_up(sequence->rows, DEPTH);
    for (int64_t part = 0; part < parts; part++) {
        const Share depth = share_of(sequence->rows, parts, part);
        for (const Side *side = job->sides; side < job->sides + 2; side++) {
            if (side->out.weight.address) add_to_weight(sequence, side, rows, depth);
            for (int64_t panel = panels.first; side->out.bias.address && panel < end; panel++)
                add_to_bias(sequence, side, panel, depth);
        }
    }
}

static reel_status weight_gradients(Context *context, const Sequence *sequence,
                                    const SequenceGradient *out) {
    const Recurrence *r = sequence->recurrence;
    const float *earlier = (float *)host(r->hidden) + r->reverse * r->batch * r->units;
    const int64_t panels = sequence->gates * sequence->unit_panels;
    WeightJob job = {
        sequence,
        {{host(sequence->gradient->inputs), host(r->x), r->features, sequence->x_rows, out->input},
         {host(sequence->gradient->sums), earlier, r->units, sequence->hidden_rows,
          out->recurrent}},
        min64(panels, even_chunks(max64(2, divide_up(panels, BLOCK_ROWS / PANEL))))};
    reel_status status = REEL_OK;
    for (Side *side = job.sides; side < job.sides + 2 && !status; side++) {
        const Unpacked source = {
            side->source, {0, side->features, 1}, sequence->rows, side->features, 1};
        if (side->out.weight.address)
            status = VARIANT(pack_groups)(context, &source, &side->packed);
    }
    if (!status)
        run_product(context, sequence, r->features + r->units, job.chunks, weight_block, &job);
    block_free(job.sides[0].packed.block);
    block_free(job.sides[1].packed.block);
    return status;
}

static reel_status run_pass(Context *context, const Sequence *sequence,
                            const SequenceGradient *out) {
    TRY(VARIANT(sequence_steps)(context, sequence, out->initial_hidden));
    TRY(weight_gradients(context, sequence, out));
    return out->x.address ? input_gradient(context, sequence, out->x) : REEL_OK;
}

reel_status VARIANT(sequence_gradient)(Context *context, const Recurrence *r,
                                       const RecurrenceGradient *given,
                                       const SequenceGradient *out) {
    const size_t bytes = (size_t)VARIANT(gate_floats)(r) * sizeof(float);
    const size_t second = r->kind == CELL_GRU ? bytes : 0;
    RecurrenceGradient gradient = *given;
    Block *block;
    TRY(scratch_allocate(context, bytes + second, &block, &gradient.inputs));
    gradient.sums = (Buffer){gradient.inputs.address + second};
    Sequence sequence;
    reel_status status = VARIANT(sequence_open)(context, r, &gradient, &sequence);
    if (!status) {
        status = run_pass(context, &sequence, out);
        block_free(sequence.block);
    }
    block_free(block);
    return status;
}

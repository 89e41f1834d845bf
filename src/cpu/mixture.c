// A counting sort: the terms are listed once to count those of each position, and again to place
// them.
#include "cpu/mixture.h"

typedef void (*ListTerms)(const void *source, Mixture *mixture, bool placing);

static void add_term(Mixture *mixture, bool placing, int64_t position, Term term) {
    if (placing)
        mixture->terms[mixture->starts[position + 1]++] = term;
    else
        mixture->starts[position + 2]++;
}

static reel_status build(Context *context, int64_t most_terms, ListTerms list, const void *source,
                         Mixture *mixture) {
    const size_t starts_bytes = (size_t)(mixture->positions + 2) * sizeof(int64_t);
    Buffer memory;
    TRY(scratch_allocate(context, starts_bytes + (size_t)most_terms * sizeof(Term), &mixture->block,
                         &memory));
    mixture->starts = memset(host(memory), 0, starts_bytes);
    mixture->terms = host((Buffer){memory.address + starts_bytes});
    list(source, mixture, false);
    for (int64_t p = 0; p < mixture->positions; p++)
        mixture->starts[p + 2] += mixture->starts[p + 1];
    list(source, mixture, true);
    return REEL_OK;
}

static void list_selection(const void *source, Mixture *mixture, bool placing) {
    const Selection *selection = source;
    const int64_t *index = host(selection->index);
    for (int64_t i = 0; i < selection->count; i++) {
        if (is_tied(selection, index[i])) add_term(mixture, placing, index[i], (Term){i, 1});
    }
}

reel_status mixture_of_selection(Context *context, const Selection *selection, Mixture *mixture) {
    *mixture = (Mixture){selection->count, selection->lanes.length};
    return build(context, selection->count, list_selection, selection, mixture);
}

typedef struct {
    const AxisMap *map;
    bool adjoint;
} DirectedMap;

static void list_map(const void *source, Mixture *mixture, bool placing) {
    const DirectedMap *directed = source;
    for (int64_t output = 0; output < directed->map->output; output++) {
        const Taps taps = map_taps(directed->map, output);
        for (int k = 0; taps.first >= 0 && k <= (taps.fraction != 0); k++) {
            const int64_t input = taps.first + k;
            add_term(
                mixture, placing, directed->adjoint ? input : output,
                (Term){directed->adjoint ? output : input, k ? taps.fraction : 1 - taps.fraction});
        }
    }
}

reel_status mixture_of_map(Context *context, const AxisMap *map, bool adjoint, Mixture *mixture) {
    *mixture = adjoint ? (Mixture){map->output, map->input} : (Mixture){map->input, map->output};
    return build(context, map->output * (map->kind == MAP_LINEAR ? 2 : 1), list_map,
                 &(DirectedMap){map, adjoint}, mixture);
}

#include "layers/call.h"
#include "layers/counts.h"
#include "ops/index.h"

static reel_tensor embed(const ModuleCall *call, reel_tensor index) {
    return reel_embedding(call->tape, index, own_tensor(call->self, "weight"),
                          module_settings(call->self));
}

static reel_status build(int64_t rows, int64_t features, const reel_embedding_config *config,
                         Module **layer) {
    static const ModuleType type = {"Embedding", embed};
    TRY(check_positive(rows, "rows"));
    TRY(check_positive(features, "features"));
    int64_t padding_row;
    TRY(embedding_padding_row(config, rows, &padding_row));
    *layer = module_new(&type, config, sizeof *config);
    if (!*layer) return last_failure();
    TRY(module_declare(*layer, "weight", REEL_PARAMETER, &REEL_SHAPE(rows, features),
                       layout_row_major(), &(reel_tensor_config){REEL_INIT_NORMAL, .value = 1}));
    (*layer)->members->initialiser.zeroed_row = padding_row + 1;
    return REEL_OK;
}

reel_module reel_embedding_new(int64_t rows, int64_t features,
                               const reel_embedding_config *config) {
    Module *layer = NULL;
    const reel_status status =
        build(rows, features, config ? config : &(reel_embedding_config){0}, &layer);
    return module_publish(layer, status, __func__);
}

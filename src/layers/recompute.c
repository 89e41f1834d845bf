// Choosing the modules that run again in the backward pass; call.c does the running.
#include "core/state.h"
#include "layers/in_use.h"
#include "layers/tree.h"

#include <reel/autograd.h>

static reel_status set_recomputed(Module *module, const char *path, bool recompute) {
    Place place = {0};
    if (path) TRY(tree_find(module, path, WANT_MODULE, &place));
    (path ? place.child->module : module)->recomputed = recompute;
    state_structure_changed();
    return REEL_OK;
}

reel_status reel_module_recompute(reel_module handle, const char *path, bool recompute) {
    Use use;
    Module *module = module_enter(&use, handle);
    return module_leave(&use, module ? set_recomputed(module, path, recompute) : last_failure(),
                        __func__);
}

// Which dtypes an operation takes, and which it computes in.
#include "autograd/record.h"

static bool sets_dtype(const OperandSpec *spec) {
    return spec->kind == OPERAND_FLOAT || spec->kind == OPERAND_ANY;
}

static reel_status wrong_dtype(const OperandSpec *spec, reel_dtype dtype, const char *expected) {
    return fail(REEL_ERROR_DTYPE, "%s must be %s, not %s: convert it with reel_cast", spec->role,
                expected, reel_dtype_name(dtype));
}

static reel_status check_kind(const OperandSpec *spec, reel_dtype dtype) {
    switch (spec->kind) {
    case OPERAND_FLOAT:
    case OPERAND_WIDE:
    case OPERAND_STATE:
        return dtype_is_float(dtype) ? REEL_OK : wrong_dtype(spec, dtype, "floating");
    case OPERAND_INT64: return dtype == REEL_INT64 ? REEL_OK : wrong_dtype(spec, dtype, "int64");
    case OPERAND_BOOL: return dtype == REEL_BOOL ? REEL_OK : wrong_dtype(spec, dtype, "bool");
    default: return REEL_OK;
    }
}

// The 16-bit dtype that float32 may be mixed with now, or else float32. Backward rules need no
// mixing: they are given the dtypes that the forward pass used.
static reel_dtype mixed_dtype(const Tape *tape) {
    if (tape->in_backward || tape->settings.precision == REEL_FULL_PRECISION) return REEL_FLOAT32;
    return tape->settings.precision == REEL_MIXED_BFLOAT16 ? REEL_BFLOAT16 : REEL_FLOAT16;
}

bool call_is_mixed(const Call *call) {
    return mixed_dtype(call->tape) != REEL_FLOAT32;
}

static bool mixes(reel_dtype dtype, reel_dtype low) {
    return dtype == REEL_FLOAT32 || dtype == low;
}

reel_status plan_precision(const Operation *operation, Call *call, reel_dtype *result) {
    const reel_dtype low = mixed_dtype(call->tape);
    const OperandSpec *first = NULL;
    reel_dtype shared = REEL_FLOAT32;
    for (size_t i = 0; i < call->count; i++) {
        const OperandSpec *spec = operand_spec(operation, i);
        const reel_dtype dtype = call->operands[i].array.dtype;
        if (!call->operands[i].array.storage) continue;
        TRY(check_kind(spec, dtype));
        if (!first && sets_dtype(spec)) {
            first = spec;
            shared = dtype;
        }
        const bool per_channel = spec->kind == OPERAND_WIDE || spec->kind == OPERAND_STATE;
        if (!first || dtype == shared || !(sets_dtype(spec) || per_channel)) continue;
        if (per_channel && dtype == dtype_wide(shared)) continue;
        if (!mixes(dtype, low) || !mixes(shared, low))
            return fail(REEL_ERROR_DTYPE,
                        "%s is %s, but %s is %s: convert one with reel_cast or reel_module_cast",
                        first->role, reel_dtype_name(shared),
                        spec == first ? "another" : spec->role, reel_dtype_name(dtype));
        shared = REEL_FLOAT32;
    }
    if (mixes(shared, low) && operation->precision == PRECISION_LOW) shared = low;
    if (mixes(shared, low) && operation->precision == PRECISION_FULL) shared = REEL_FLOAT32;
    *result = shared;
    const bool native = operation->precision == PRECISION_MOVE || operation->compose || !first ||
                        call->context->backend->computes_half;
    call->dtype = native ? shared : dtype_wide(shared);
    return REEL_OK;
}

reel_dtype operand_dtype(const OperandSpec *spec, const Operand *operand, reel_dtype dtype) {
    if (sets_dtype(spec)) return dtype;
    return spec->kind == OPERAND_WIDE ? dtype_wide(dtype) : operand->array.dtype;
}

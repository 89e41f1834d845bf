// The object behind a reel_optimizer.
#ifndef OPTIM_OPTIMIZER_H
#define OPTIM_OPTIMIZER_H

#include "core/state.h"
#include "tensor/tensor.h"

#include <reel/optimizer.h>

// The largest momentum or beta.
#define BELOW_ONE (1 - 0x1p-53)

// What is kept for one parameter. The state is NULL until it is first needed.
typedef struct {
    Tensor *parameter; // referred to, so that its address stays its identity
    const char *name;
    Tensor *moments[UPDATE_STATES];
    Tensor *steps;
    Array gradient; // only during a step
} Slot;

// The rates as one device has them.
typedef struct {
    Array array;
    UpdateRates values;
    bool uploaded;
} DeviceRates;

typedef struct {
    Object object;
    Object *module;
    char kind[16];
    UpdateRule rule;
    UpdateRates rates;

    uint64_t structure; // state_structure() when the fields below were made
    StateList listed;   // the module's, which the slots' names and parameters are lent from
    Slot *slots;
    UpdateItem *items; // room for as many
    size_t count;

    VECTOR(DeviceRates) devices;
} Optimizer;

Optimizer *optimizer_lock(reel_optimizer handle);

// Gives each of the module's present parameters a slot, keeping the state of those that had one.
reel_status optimizer_follow(Optimizer *optimizer);

// Makes the slot's state, or brings it to the parameter's device and dtype, with a context there.
reel_status slot_prepare(const Optimizer *optimizer, Slot *slot, Context *context);

void optimizer_free_slots(Optimizer *optimizer);

// Fails unless `value` is from `low` to `high`, which may be DBL_MAX or BELOW_ONE.
reel_status check_setting(const char *name, double value, double low, double high);

#endif

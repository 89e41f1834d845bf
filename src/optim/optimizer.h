// The object behind a reel_optimizer.
#ifndef OPTIM_OPTIMIZER_H
#define OPTIM_OPTIMIZER_H

#include "autograd/tape.h"
#include "core/state.h"

#include <reel/optimizer.h>

// The largest momentum or beta.
#define BELOW_ONE (1 - 0x1p-53)

// A number in a Method, which is checked, saved and loaded under this name.
typedef struct {
    const char *name;
    size_t offset;
    double high; // from 0 to this
} Setting;

enum { MUON_MAX_ITERATIONS = 99 };

typedef struct {
    UpdateRule adamw; // for the parameters that are not orthogonalised
    double eps, coefficients[3];
    int64_t iterations, scaling, nesterov;
} Muon;

// A kind of optimiser and its settings.
typedef struct {
    char kind[32];
    Setting settings[8]; // the weight decay aside; the first without a name ends them
    UpdateRule rule;
    UpdateRates rates;
    Muon muon;
} Method;

typedef enum { GROUP_RATE, GROUP_DECAY, GROUP_ADAMW } GroupKind;

typedef struct {
    GroupKind kind;
    char *pattern;
    double value; // a rate is a factor
} Group;

// What is kept for one parameter. The state is NULL until it is first needed.
typedef struct {
    Tensor *parameter; // referred to, so that its address stays its identity
    const char *name;
    UpdateRule rule; // with what its groups say
    Tensor *moments[UPDATE_STATES];
    Tensor *steps;
    Array gradient, direction; // only during a step; the second is Muon's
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
    Method method;
    double first_rate; // which groups' rates are given against
    VECTOR(Group) groups;

    uint64_t structure; // state_structure() when the fields below were made
    StateList listed;   // the module's, which the slots' names and parameters are lent from
    Slot *slots;
    UpdateItem *items; // room for as many
    size_t count;

    VECTOR(DeviceRates) devices;
} Optimizer;

// Ends the constructor `function`, whose checks so far came to `status`.
reel_optimizer optimizer_new(const char *function, reel_status status, reel_module module,
                             const Method *method);

// Whether the method reads the rates' momentum.
bool method_has_momentum(const Method *method);

Optimizer *optimizer_lock(reel_optimizer handle);

// Gives each of the module's present parameters a slot, keeping the state of those that had one.
reel_status optimizer_follow(Optimizer *optimizer);

// Makes the slot's state, or brings it to the parameter's device and dtype, with a context there.
reel_status slot_prepare(Slot *slot, Context *context);

// Whether that has nothing to do.
bool slot_is_prepared(const Slot *slot);

// Leaves `*state` with its values, or else zeros, on the context's device in `dtype`.
reel_status prepare_state(Tensor **state, Context *context, const Array *like, reel_dtype dtype);

// A rate, called `name`, as a multiple of the one that its optimiser was made with.
reel_status rate_factor(const char *name, double rate, double first_rate, double *factor);

// Gives each slot its rule.
void apply_groups(Optimizer *optimizer);

reel_status list_groups(Optimizer *optimizer, StateList *list);

// Sets the direction of a prepared slot whose rule is UPDATE_MUON, and changes nothing else.
// `rates` is on its device.
reel_status muon_direction(const Method *method, Tape *tape, const Array *rates, Slot *slot);

reel_status list_muon(Muon *muon, StateList *list);

void optimizer_free_slots(Optimizer *optimizer);

// Fails unless `value` is from `low` to `high`, which may be DBL_MAX or BELOW_ONE.
reel_status check_setting(const char *name, double value, double low, double high);

#endif

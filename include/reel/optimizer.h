// Optimisers, with PyTorch's formulas, and gradient clipping.
//
// An optimiser updates the parameters of one module. It follows the module when that is moved,
// cast or given a new child, and keeps it alive.
#ifndef REEL_OPTIMIZER_H
#define REEL_OPTIMIZER_H

#include <reel/error.h>

typedef struct reel_sgd_config {
    double momentum;
    double weight_decay;
    bool nesterov; // needs a momentum
    uint8_t reserved[111];
} reel_sgd_config;
REEL_FIXED_SIZE(reel_sgd_config, 128);

REEL_API reel_optimizer reel_sgd_new(reel_module module, double rate,
                                     const reel_sgd_config *config);

// Zero is a real value for the fields of the configs from here on, so every one is literal: start
// from the config's _defaults() call, which sets its marker, and change what differs.

// ---- Adam and its relatives

typedef struct reel_adam_config {
    uint64_t marker;
    double beta1;          // 0.9
    double beta2;          // 0.999
    double eps;            // 1e-8
    double weight_decay;   // 0 for Adam, 0.01 for AdamW
    double momentum_decay; // 0.004; only NAdam reads it
    bool amsgrad;          // Adam and AdamW only: divide by the largest second moment so far
    bool decoupled_decay;  // apply the decay to the weight, as AdamW always does
    uint8_t reserved[78];
} reel_adam_config;
REEL_FIXED_SIZE(reel_adam_config, 128);

REEL_API reel_adam_config reel_adam_defaults(void);
REEL_API reel_adam_config reel_adamw_defaults(void);

// Adam adds its weight decay to the gradient; AdamW applies it to the weight. The others have
// Adam's defaults.
REEL_API reel_optimizer reel_adam_new(reel_module module, double rate,
                                      const reel_adam_config *config);
REEL_API reel_optimizer reel_adamw_new(reel_module module, double rate,
                                       const reel_adam_config *config);
REEL_API reel_optimizer reel_adamax_new(reel_module module, double rate,
                                        const reel_adam_config *config);
REEL_API reel_optimizer reel_nadam_new(reel_module module, double rate,
                                       const reel_adam_config *config);
REEL_API reel_optimizer reel_radam_new(reel_module module, double rate,
                                       const reel_adam_config *config);

// ---- RMSProp, Adagrad and Adadelta, which add their weight decay to the gradient

typedef struct reel_rmsprop_config {
    uint64_t marker;
    double alpha;        // 0.99
    double eps;          // 1e-8
    double momentum;     // 0
    double weight_decay; // 0
    bool centered;       // divide by the gradient's deviation, not its root mean square
    uint8_t reserved[87];
} reel_rmsprop_config;
REEL_FIXED_SIZE(reel_rmsprop_config, 128);

REEL_API reel_rmsprop_config reel_rmsprop_defaults(void);
REEL_API reel_optimizer reel_rmsprop_new(reel_module module, double rate,
                                         const reel_rmsprop_config *config);

typedef struct reel_adagrad_config {
    uint64_t marker;
    double eps;          // 1e-10
    double rate_decay;   // 0; step i, from 0, divides the rate by 1 + i * rate_decay
    double initial_sum;  // 0; of the squared gradients
    double weight_decay; // 0
    uint64_t reserved[11];
} reel_adagrad_config;
REEL_FIXED_SIZE(reel_adagrad_config, 128);

REEL_API reel_adagrad_config reel_adagrad_defaults(void);
REEL_API reel_optimizer reel_adagrad_new(reel_module module, double rate,
                                         const reel_adagrad_config *config);

typedef struct reel_adadelta_config {
    uint64_t marker;
    double rho;          // 0.9
    double eps;          // 1e-6
    double weight_decay; // 0
    uint64_t reserved[12];
} reel_adadelta_config;
REEL_FIXED_SIZE(reel_adadelta_config, 128);

// Its usual rate is 1.
REEL_API reel_adadelta_config reel_adadelta_defaults(void);
REEL_API reel_optimizer reel_adadelta_new(reel_module module, double rate,
                                          const reel_adadelta_config *config);

// ---- Lion and Muon, which apply their weight decay to the weight

typedef struct reel_lion_config {
    uint64_t marker;
    double beta1;        // 0.9
    double beta2;        // 0.99
    double weight_decay; // 0
    uint64_t reserved[12];
} reel_lion_config;
REEL_FIXED_SIZE(reel_lion_config, 128);

// w -= rate * sign(beta1 * m + (1 - beta1) * g), and then m = beta2 * m + (1 - beta2) * g.
REEL_API reel_lion_config reel_lion_defaults(void);
REEL_API reel_optimizer reel_lion_new(reel_module module, double rate,
                                      const reel_lion_config *config);

// What the update of a matrix [rows, columns] is multiplied by.
typedef enum reel_muon_scaling {
    REEL_MUON_ORIGINAL = 0,    // sqrt(max(1, rows / columns))
    REEL_MUON_MATCH_ADAMW = 1, // 0.2 * sqrt(max(rows, columns)), so that AdamW's rate serves
    REEL_MUON_SPECTRAL = 2     // sqrt(rows / columns)
} reel_muon_scaling;

typedef struct reel_muon_config {
    uint64_t marker;
    double momentum;           // 0.95
    double weight_decay;       // 0.1
    double eps;                // 1e-7
    double coefficients[3];    // of the Newton-Schulz iteration: 3.4445, -4.775, 2.0315
    double adamw_rate;         // 1e-3; it keeps its proportion to the rate, as a group's does
    double adamw_beta1;        // 0.9
    double adamw_beta2;        // 0.999
    double adamw_eps;          // 1e-8
    double adamw_weight_decay; // 0
    int32_t iterations;        // 5; below 100
    reel_muon_scaling scaling; // REEL_MUON_ORIGINAL
    bool nesterov;             // true
    uint8_t reserved[87];
} reel_muon_config;
REEL_FIXED_SIZE(reel_muon_config, 192);

// Steps along the orthogonalised momentum of each parameter of two axes or more, taken as a matrix
// [axis 0, the rest]. Biases, norms' weights and other parameters of fewer axes get AdamW. The
// iteration's products have the tape's precision, where PyTorch's are always bfloat16.
REEL_API reel_muon_config reel_muon_defaults(void);
REEL_API reel_optimizer reel_muon_new(reel_module module, double rate,
                                      const reel_muon_config *config);

// Gives AdamW also to the parameters that match a pattern, as is usual for embeddings and the last
// layer. Call it before the first step, save or load.
REEL_API REEL_MUST_CHECK reel_status reel_muon_use_adamw(reel_optimizer muon, const char *pattern);

// ---- Any optimiser

REEL_API reel_status reel_optimizer_free(reel_optimizer optimizer);

// Updates each parameter that has a gradient on the tape and is not frozen: all of them or, on
// failure, none. It is an error if the tape has a failure, has no gradient for any of them, or was
// not reset after the last step, so that new gradients were added to those already applied.
REEL_API REEL_MUST_CHECK reel_status reel_optimizer_step(reel_optimizer optimizer, reel_tape tape);

// The learning rate; NaN on failure.
REEL_API double reel_optimizer_rate(reel_optimizer optimizer);
REEL_API REEL_MUST_CHECK reel_status reel_optimizer_set_rate(reel_optimizer optimizer, double rate);

// Parameter groups. These give the parameters that match a pattern (see <reel/module.h>) a rate or
// a weight decay of their own; where patterns overlap, the latest call wins. `rate` is theirs while
// the optimiser has the rate that it was made with: a schedule or reel_optimizer_set_rate() scales
// all rates in proportion. Parameters that the module gains later join the groups that they match.
REEL_API REEL_MUST_CHECK reel_status reel_optimizer_set_group_rate(reel_optimizer optimizer,
                                                                   const char *pattern,
                                                                   double rate);
REEL_API REEL_MUST_CHECK reel_status reel_optimizer_set_group_decay(reel_optimizer optimizer,
                                                                    const char *pattern,
                                                                    double weight_decay);

// The rate that the parameter at `path` has now; NaN on failure.
REEL_API double reel_optimizer_parameter_rate(reel_optimizer optimizer, const char *path);

// ---- Clipping

// Scales the module's gradients so that their joint 2-norm is at most `limit`, and returns the
// norm from before as a scalar result.
REEL_API reel_tensor reel_clip_gradient_norm(reel_tape tape, reel_module module, double limit);

// Clamps each element of the module's gradients to between -limit and limit.
REEL_API reel_status reel_clip_gradient_value(reel_tape tape, reel_module module, double limit);

#endif

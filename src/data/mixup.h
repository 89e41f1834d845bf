#ifndef DATA_MIXUP_H
#define DATA_MIXUP_H

#include "data/dataset.h"

// Blends each sample of `source`, whose inputs are float32, with another. NULL, with an error, on
// failure.
Dataset *mixup_new(Dataset *source, double alpha);

#endif

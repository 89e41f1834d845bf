// The table's products and convolutions.
#ifndef CPU_KERNELS_PRODUCTS_PRODUCTS_H
#define CPU_KERNELS_PRODUCTS_PRODUCTS_H

#include "cpu/cpu.h"

reel_status VARIANT(matmul)(Context *context, const MatmulArguments *arguments);
reel_status VARIANT(conv)(Context *context, const ConvArguments *arguments);
reel_status VARIANT(conv_grad_data)(Context *context, const ConvArguments *arguments);
reel_status VARIANT(conv_grad_filter)(Context *context, const ConvArguments *arguments);

#endif

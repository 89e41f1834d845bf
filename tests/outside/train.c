// Learns exclusive or, and exits with 1 if it cannot.
#if defined _GNU_SOURCE || defined CPU_VARIANT || defined __FAST_MATH__
#error "Reel's own flags have reached this program"
#endif

#include <reel/reel.h>

// The library has a function of this name too.
int memory_free;

int main(void) {
    const float points[] = {0, 0, 0, 1, 1, 0, 1, 1};
    const int64_t labels[] = {0, 1, 1, 0};
    reel_tensor x =
        reel_tensor_from(points, sizeof points, REEL_SHAPE(4, 2), REEL_FLOAT32, REEL_CPU);
    reel_tensor y = reel_tensor_from(labels, sizeof labels, REEL_SHAPE(4), REEL_INT64, REEL_CPU);
    reel_loader loader = reel_loader_new(reel_dataset_new(x, y, NULL), 4, NULL);
    reel_module model =
        reel_chain(reel_dense_new(2, 16, &(reel_dense_config){.activation.kind = REEL_TANH}),
                   reel_dense_new(16, 2, NULL));
    reel_fit_report report;
    if (reel_module_init(model, 0) || reel_fit(model, reel_adam_new(model, 0.05, NULL), loader,
                                               &(reel_fit_config){.epochs = 100}, &report)) {
        fprintf(stderr, "%s\n", reel_last_error());
        return 1;
    }
    printf("Reel %s: loss %.6f\n", reel_version(), report.train.loss);
    return !(report.train.loss < 0.05);
}

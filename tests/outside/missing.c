// With every optional part off, a call into each must fail and name its option.
#include <reel/distributed.h>
#include <reel/reel.h>
#include <string.h>

static int faults;

static void expect(reel_status status, const char *option) {
    const bool named = status && strstr(reel_last_error(), option);
    printf("%s %s: %s\n", named ? "ok" : "WRONG", option, status ? reel_last_error() : "no error");
    faults += !named;
}

int main(void) {
    FILE *file = fopen("empty.npy.gz", "wb");
    const uint8_t empty_gzip[20] = {0x1f, 0x8b, 8, [10] = 3};
    if (!file || !fwrite(empty_gzip, sizeof empty_gzip, 1, file) || fclose(file)) return 1;
    reel_tensor x = reel_tensor_new(REEL_SHAPE(2, 2), REEL_FLOAT32, REEL_CPU);
    reel_module model = reel_dense_new(2, 2, NULL);
    const reel_entry entry = reel_module_entry("model", model);
    if (reel_module_init(model, 0)) return 1;

    expect(reel_image_write("x.png", x), "REEL_IMAGES");
    expect(reel_check(reel_npy_read("empty.npy.gz")), "REEL_GZIP");
    expect(reel_checkpoint_save("x.h5", &entry, 1), "REEL_HDF5");
    expect(reel_weights_save("x.safetensors", model, NULL), "REEL_SAFETENSORS");
    expect(reel_onnx_export("x.onnx", model, &x, 1, NULL), "REEL_ONNX");
    expect(reel_check(reel_group_new(&(reel_group_config){.communicator = &faults})), "REEL_MPI");
    expect(reel_device_status(REEL_CUDA), "-DREEL_CUDA");
    return faults > 0;
}

#include "programs/program.h"
#include "support/files.h"
#include "support/values.h"

#include <reel/formats.h>
#include <stdlib.h>
#include <string.h>

// One size is odd and the other becomes so. Each image has one of three rows bright.
enum { COUNT = 15, HEIGHT = 3, WIDTH = 6, PIXELS = HEIGHT * WIDTH, SHOWN = 12 };

static void write_split(const char *images_path, const char *labels_path) {
    uint8_t images[16 + COUNT * PIXELS] = {0, 0, 8, 3, [7] = COUNT, [11] = HEIGHT, [15] = WIDTH};
    uint8_t labels[8 + COUNT] = {0, 0, 8, 1, [7] = COUNT};
    for (int i = 0; i < COUNT; i++) {
        labels[8 + i] = (uint8_t)(i % HEIGHT);
        memset(&images[16 + i * PIXELS + i % HEIGHT * WIDTH], 255, WIDTH);
    }
    write_bytes(images_path, images, sizeof images);
    write_bytes(labels_path, labels, sizeof labels);
}

START_TEST(it_draws_originals_above_good_reconstructions) {
    write_split("train-images-idx3-ubyte", "train-labels-idx1-ubyte");
    write_split("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte");
    assert_refuses(run_program("autoencoder --data . --out nowhere/out.png"), "nowhere");
    assert_says(run_program("autoencoder --data . --epochs 100 --out out.png"), "epoch 100: test");
    const reel_tensor picture = reel_image_read("out.png", 1);
    ASSERT_SHAPE(picture, REEL_SHAPE(1, 2 * HEIGHT, SHOWN * WIDTH));
    double *pixels = values_of(picture);
    for (int i = 0; i < SHOWN * PIXELS; i++) {
        const bool bright = i / WIDTH % HEIGHT == i / (SHOWN * WIDTH);
        ck_assert_double_eq(pixels[i], bright ? 255 : 0);
        ck_assert_double_eq_tol(pixels[SHOWN * PIXELS + i], pixels[i], 64);
    }
    free(pixels);
    reel_tensor_free(picture);
}
END_TEST

TESTS {
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_test(tests, it_draws_originals_above_good_reconstructions);
}

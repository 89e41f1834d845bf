#include "core/memory.h"
#include "data/dataset.h"
#include "data/framing.h"
#include "support/batches.h"

#include <math.h>
#include <string.h>

enum { HEIGHT = 5, WIDTH = 7, PIXELS = HEIGHT * WIDTH, COPIES = 600 };

// A channel or its negative, five times, in each layout and dtype. The values are Pillow's.
START_TEST(resizing_matches_pillow) {
    static const struct {
        Window window;
        int64_t height, width;
        double wanted[12];
    } cases[] = {
        {{0, 0, HEIGHT, WIDTH}, 2, 3, {91.4675, 97.5722, 90.9221, 128.8961, 100.4492, 77.3377}},
        {{0.25, 1.5, 2.5, 2.5},
         3,
         4,
         {43.6042, 42.1458, 72.5625, 101.1458, 174.1250, 90.3750, 158.5000, 198.1250, 89.6458,
          56.9375, 56.1042, 53.4375}}};
    enum { CHANNELS = 5 };
    const bool interleaved = _i & 1, from_bytes = _i & 2;
    uint8_t bytes[CHANNELS * PIXELS], rounded[CHANNELS * 12];
    float floats[CHANNELS * PIXELS], exact[CHANNELS * 12];
    for (int i = 0; i < CHANNELS * PIXELS; i++) {
        const int pixel = interleaved ? i / CHANNELS : i % PIXELS;
        const int channel = interleaved ? i % CHANNELS : i / PIXELS;
        const int value = (pixel * pixel * 7 + pixel * 3) % 256;
        bytes[i] = (uint8_t)(channel % 3 == 1 ? 255 - value : value);
        floats[i] = (float)bytes[i] / 255;
    }
    const Raster from = (interleaved ? raster_interleaved : raster_planar)(
        from_bytes ? (void *)bytes : floats, from_bytes ? REEL_UINT8 : REEL_FLOAT32, CHANNELS,
        HEIGHT, WIDTH);
    for (size_t c = 0; c < REEL_COUNT(cases); c++) {
        const int64_t height = cases[c].height, width = cases[c].width, count = height * width;
        const Raster to = raster_planar(exact, REEL_FLOAT32, CHANNELS, height, width);
        const Raster to_bytes = raster_planar(rounded, REEL_UINT8, CHANNELS, height, width);
        ASSERT_OK(resize_bilinear(&from, cases[c].window, &to));
        ASSERT_OK(resize_bilinear(&from, cases[c].window, &to_bytes));
        for (int i = 0; i < CHANNELS * count; i++) {
            const double value = cases[c].wanted[i % count];
            const double wanted = i / count % 3 == 1 ? 255 - value : value;
            ck_assert_double_eq_tol(255 * exact[i], wanted, 1e-3);
            ck_assert_double_le(fabs(rounded[i] - wanted), 0.501);
        }
    }
}
END_TEST

// Pixel i is the byte i + 1, in the picture and in its mask.
static reel_dataset numbered(void) {
    static uint8_t pixels[COPIES * PIXELS];
    for (int i = 0; i < COPIES * PIXELS; i++) pixels[i] = (uint8_t)(i % PIXELS + 1);
    return dataset_of((Samples){pixels, REEL_SHAPE(COPIES, 1, HEIGHT, WIDTH), REEL_UINT8},
                      (Samples){pixels, REEL_SHAPE(COPIES, HEIGHT, WIDTH), REEL_UINT8});
}

static Epoch augment(reel_dataset source, reel_augment_config config) {
    const reel_dataset dataset = reel_dataset_augment(source, &config);
    reel_dataset_free(source);
    const Epoch epoch = read_dataset(dataset);
    reel_dataset_free(dataset);
    return epoch;
}

START_TEST(a_centre_crop_cuts_and_pads_as_torchvision) {
    const reel_augment_config config = {
        .size = {2, 10}, .crop = REEL_CROP_CENTER, .mean = {0.5}, .std = {0.25}};
    const float wanted[] = {0, 15, 16, 17, 18, 19, 20, 21, 0, 0,
                            0, 22, 23, 24, 25, 26, 27, 28, 0, 0};
    const Epoch epoch = augment(numbered(), config);
    for (int i = 0; i < 20; i++) ck_assert(epoch.inputs[i] == (wanted[i] / 255 - 0.5F) / 0.25F);
    ck_assert_int_eq(epoch.target_count, COPIES * PIXELS);
    free_epoch(epoch);
}
END_TEST

START_TEST(random_crops_and_flips_reach_every_place_with_their_masks) {
    const reel_augment_config config = {.crop = REEL_CROP_RANDOM,
                                        .padding = 1,
                                        .flip = true,
                                        .flip_vertical = true,
                                        .mask = true,
                                        .mask_fill = 255};
    const Epoch epoch = augment(numbered(), config);
    bool seen[2][2][3][3] = {0};
    int kinds = 0;
    for (int sample = 0; sample < COPIES; sample++) {
        const double *mask = epoch.targets + sample * PIXELS, *middle = mask + PIXELS / 2;
        const int across = (int)(middle[1] - *middle),
                  down = (int)(middle[WIDTH] - *middle) / WIDTH;
        const int row = ((int)*middle - 1) / WIDTH, column = ((int)*middle - 1) % WIDTH;
        ck_assert(across * across == 1 && down * down == 1 && row >= 1 && row <= 3 && column >= 2 &&
                  column <= 4);
        kinds += !seen[across > 0][down > 0][row - 1][column - 2];
        seen[across > 0][down > 0][row - 1][column - 2] = true;
        int wrong = 0;
        for (int i = 0; i < PIXELS; i++) {
            const int y = row + down * (i / WIDTH - 2), x = column + across * (i % WIDTH - 3);
            const int value = y >= 0 && y < HEIGHT && x >= 0 && x < WIDTH ? y * WIDTH + x + 1 : 0;
            wrong += mask[i] != (value ? value : 255) ||
                     epoch.inputs[sample * PIXELS + i] != (float)value / 255;
        }
        ck_assert_int_eq(wrong, 0);
    }
    ck_assert_int_eq(kinds, 36);
    free_epoch(epoch);
}
END_TEST

// The pixels are a ramp, so one half a pixel away on both axes differs by (WIDTH + 1) / 2.
START_TEST(a_scaled_mask_stays_under_its_picture) {
    const reel_augment_config configs[] = {
        {.size = {9, 9}, .crop = REEL_CROP_RANDOM_RESIZED, .flip = true, .mask = true},
        {.size = {9, 9}, .crop = REEL_CROP_RANDOM, .shorter_side = 11, .padding = 12, .mask = true},
        {.size = {8, 20}, .flip_vertical = true, .mask = true}};
    const Epoch epoch = augment(numbered(), configs[_i]);
    ck_assert_int_eq(epoch.input_count, epoch.target_count);
    double farthest = 0;
    for (int i = 0; i < epoch.input_count; i++)
        farthest = fmax(farthest, fabs(255 * epoch.inputs[i] - epoch.targets[i]));
    ck_assert(farthest > 0.5 && farthest <= (WIDTH + 1) / 2.0 + 1e-3);
    free_epoch(epoch);
}
END_TEST

START_TEST(resized_crops_keep_to_their_area_and_ratio) {
    const reel_augment_config config = {
        .size = {8, 8}, .crop = REEL_CROP_RANDOM_RESIZED, .min_area = 0.3};
    double least = 1, most = 0;
    for (uint64_t key = 0; key < 500; key++) {
        const Window window = framing_draw(&config, key, 300, 400).window;
        ck_assert(window.top + window.height <= 300 && window.left + window.width <= 400);
        ck_assert_double_lt(fabs(log(window.width / window.height)), log(4.0 / 3) + 0.01);
        least = fmin(least, window.width * window.height / 120000);
        most = fmax(most, window.width * window.height / 120000);
    }
    ck_assert(least > 0.298 && least < 0.32 && most > 0.9);
    const Window strip = framing_draw(&config, 0, 30, 4000).window;
    ck_assert(strip.height == 30 && strip.width == 40 && strip.left == 1980);
}
END_TEST

// Bright only at its ends.
static reel_status read_wide_picture(const Dataset *dataset, int64_t index, int64_t least_side,
                                     Raster *picture, void **owned) {
    ck_assert(dataset && index == 3 && least_side == 2);
    *owned = ALLOCATE(uint8_t, 2 * 4);
    *picture = raster_interleaved(*owned, REEL_UINT8, 1, 2, 4);
    memcpy(picture->data, (uint8_t[]){255, 0, 0, 255, 255, 0, 0, 255}, 8);
    return REEL_OK;
}

START_TEST(scaling_starts_from_the_whole_picture) {
    const reel_dataset all = numbered();
    Dataset *inside = dataset_acquire(all);
    inside->read_picture = read_wide_picture;
    object_release(inside);
    const reel_augment_config config = {
        .size = {1, 4}, .crop = REEL_CROP_CENTER, .shorter_side = 2};
    const Epoch epoch = augment(reel_dataset_range(all, 3, 1), config);
    ck_assert(epoch.inputs[0] == 1 && epoch.inputs[1] == 0 && epoch.inputs[3] == 1);
    free_epoch(epoch);
    reel_dataset_free(all);
}
END_TEST

START_TEST(a_cutout_is_a_square_of_zeros_clipped_at_the_edges) {
    const Epoch epoch = augment(numbered(), (reel_augment_config){.mean = {-1}, .cutout = 3});
    int sizes[PIXELS + 1] = {0};
    for (int sample = 0; sample < COPIES; sample++) {
        int zeros = 0;
        for (int i = 0; i < PIXELS; i++) zeros += epoch.inputs[sample * PIXELS + i] == 0;
        sizes[zeros]++;
    }
    ck_assert(sizes[4] && sizes[6] && sizes[9] && sizes[4] + sizes[6] + sizes[9] == COPIES);
    free_epoch(epoch);
}
END_TEST

// A picture is one pixel that holds its label. For a weight w from Beta(a, a), the mean of
// w (1 - w) is a / (4 a + 2).
START_TEST(mixup_blends_pictures_and_labels_alike) {
    enum { SAMPLES = 4000, CLASSES = 4 };
    static double pixels[SAMPLES];
    static int64_t labels[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) pixels[i] = (double)(labels[i] = i % CLASSES);
    const double alpha = (double[]){0.2, 1, 8}[_i];
    const Epoch epoch =
        augment(dataset_of((Samples){pixels, REEL_SHAPE(SAMPLES, 1, 1, 1), REEL_FLOAT64},
                           (Samples){labels, REEL_SHAPE(SAMPLES), REEL_INT64}),
                (reel_augment_config){.mixup = alpha});
    double spread = 0, worst = 0;
    for (int i = 0; i < SAMPLES; i++) {
        const double *p = epoch.targets + i * CLASSES, own = p[i % CLASSES];
        worst = fmax(worst, fabs(p[0] + p[1] + p[2] + p[3] - 1) + (own < 0.5) +
                                fabs(p[1] + 2 * p[2] + 3 * p[3] - epoch.inputs[i]));
        spread += own * (1 - own) / SAMPLES;
    }
    ck_assert_double_lt(worst, 1e-6);
    ck_assert_double_eq_tol(spread, 0.75 * alpha / (4 * alpha + 2), 0.006);
    free_epoch(epoch);
}
END_TEST

START_TEST(a_config_that_does_not_fit_is_refused) {
    static const struct {
        reel_augment_config config;
        const char *words;
    } cases[] = {{{.size = {4}}, "the width is 0"},
                 {{.size = {INT64_MAX, 1}}, "the height"},
                 {{.crop = 4}, "crop is 4"},
                 {{.padding = 4}, "padding needs REEL_CROP_RANDOM"},
                 {{.shorter_side = 4}, "shorter_side needs"},
                 {{.min_area = 0.5}, "min_area needs"},
                 {{REEL_IMAGENET_STATISTICS}, "for 3 channels, but the pictures have 1"},
                 {{.std = {-1}}, "a std is -1"},
                 {{.mean = {NAN}}, "a mean is"},
                 {{.cutout = -1}, "cutout is -1"},
                 {{.mask = true, .mask_fill = -1}, "uint8"},
                 {{.mixup = 1}, "mixup takes one label"},
                 {{.reserved = {1}}, "reserved"}};
    const reel_dataset source = numbered(), flat = counting_dataset(3, NULL);
    for (size_t i = 0; i < REEL_COUNT(cases); i++) {
        ck_assert(reel_check(reel_dataset_augment(source, &cases[i].config)));
        ck_assert_msg(strstr(reel_last_error(), cases[i].words), "%s", reel_last_error());
    }
    ASSERT_FAILS(reel_check(reel_dataset_augment(flat, NULL)), REEL_ERROR_SHAPE,
                 "reel_dataset_augment: an input is []");
    reel_dataset_free(source);
    reel_dataset_free(flat);
}
END_TEST

TESTS {
    tcase_add_loop_test(tests, resizing_matches_pillow, 0, 4);
    tcase_add_test(tests, a_centre_crop_cuts_and_pads_as_torchvision);
    tcase_add_test(tests, random_crops_and_flips_reach_every_place_with_their_masks);
    tcase_add_loop_test(tests, a_scaled_mask_stays_under_its_picture, 0, 3);
    tcase_add_test(tests, resized_crops_keep_to_their_area_and_ratio);
    tcase_add_test(tests, scaling_starts_from_the_whole_picture);
    tcase_add_test(tests, a_cutout_is_a_square_of_zeros_clipped_at_the_edges);
    tcase_add_loop_test(tests, mixup_blends_pictures_and_labels_alike, 0, 3);
    tcase_add_test(tests, a_config_that_does_not_fit_is_refused);
}

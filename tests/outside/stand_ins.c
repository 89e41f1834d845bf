// Writes what the documents' readers bring themselves: two classes of photos, a new photo, and
// ResNet-18 weights. The pictures are plain colours, and the weights are random.
#include <reel/reel.h>
#include <string.h>
#include <sys/stat.h>

static reel_status write_picture(const char *path, int channel, int level) {
    uint8_t pixels[3][24][32] = {0};
    memset(pixels[channel], level, sizeof pixels[channel]);
    return reel_image_write(
        path, reel_tensor_from(pixels, sizeof pixels, REEL_SHAPE(3, 24, 32), REEL_UINT8, REEL_CPU));
}

int main(void) {
    if (mkdir("photos", 0777) || mkdir("photos/cats", 0777) || mkdir("photos/dogs", 0777)) return 1;
    reel_module model = reel_resnet_new(18, 1000, NULL);
    if (write_picture("photos/cats/1.png", 0, 250) || write_picture("photos/cats/2.png", 0, 200) ||
        write_picture("photos/dogs/1.png", 2, 250) || write_picture("photos/dogs/2.png", 2, 200) ||
        write_picture("new.jpg", 0, 225) || reel_module_init(model, 0) ||
        reel_weights_save("resnet18.safetensors", model, NULL)) {
        fprintf(stderr, "%s\n", reel_last_error());
        return 1;
    }
    return 0;
}

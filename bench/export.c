// Turns a checkpoint of the mnist or resnet example into an ONNX file, for export.py.
#include "common/command.h"
#include "workloads.h"

#include <reel/onnx.h>
#include <string.h>

enum { SIZE = 28, CLASSES = 10 }; // Fashion-MNIST's

static reel_module new_model(const char *name) {
    if (strcmp(name, "resnet20") == 0)
        return reel_resnet_new(20, CLASSES, &(reel_resnet_config){.channels = 1});
    for (const Workload *workload = workloads; workload->name; workload++) {
        if (strcmp(name, "convnet") == 0 && strcmp(name, workload->name) == 0)
            return workload->new_model(SIZE, CLASSES);
    }
    die("the model is convnet or resnet20, not \"%s\"", name);
}

int main(int argc, char **argv) {
    const char *checkpoint = NULL, *out = NULL;
    const Flag flags[] = {{"checkpoint", "FILE", "to read", .text = &checkpoint},
                          {"out", "FILE", "to write", .text = &out}};
    const Command command = {"Writes a trained convnet or resnet20 as ONNX.", "MODEL", flags,
                             REEL_COUNT(flags)};
    const reel_module model = new_model(parse_command(argc, argv, &command));
    const reel_entry entry = reel_module_entry("model", model);
    must(reel_checkpoint_load(checkpoint, &entry, 1, NULL));
    const reel_tensor image = reel_tensor_new(REEL_SHAPE(1, 1, SIZE, SIZE), REEL_FLOAT32, REEL_CPU);
    must(reel_onnx_export(out, model, &image, 1, NULL));
    reel_tensor_free(image);
    reel_module_free(model);
    return 0;
}

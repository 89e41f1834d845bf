// The data set whose samples are picture files, decoded as they are asked for.
#ifndef DATA_FILES_PICTURES_H
#define DATA_FILES_PICTURES_H

#include "data/dataset.h"
#include "data/files/picture_cache.h"
#include "io/names.h"

#include <reel/datasets.h>

typedef struct {
    Dataset dataset;
    reel_image_config config; // with its defaults filled in
    Names pictures;
    VECTOR(int64_t) labels; // one for each picture, or else...
    Names masks;            // ...one of these
    PictureCache *cache;    // in the same block; it changes while the rest is const
} Pictures;

// An empty one, whose maker adds the files and sets the size. `config` may be NULL.
reel_status pictures_new(const reel_image_config *config, bool with_masks, Pictures **made);

// Makers. The classes are those of the folder `train`, which may be `folder` itself. The caller
// releases `*made`, also after a failure.
reel_status read_class_folders(const char *folder, const char *train,
                               const reel_image_config *config, Dataset **made);
reel_status read_mask_folders(const char *images, const char *masks,
                              const reel_image_config *config, Dataset **made);

#endif

#include "checkpoint.h"

#include "command.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// A save makes a file beside the checkpoint and renames it, so that is what must be possible.
static void require_writable(const char *path) {
    char *probe;
    if (asprintf(&probe, "%s.XXXXXX", path) < 0) die("out of memory");
    const int file = mkstemp(probe), error = errno;
    if (file >= 0) {
        close(file);
        unlink(probe);
    }
    free(probe);
    if (file < 0) die("cannot write the checkpoint %s: %s", path, strerror(error));
}

void open_checkpoint(const char *path, bool resume, const reel_entry *state, size_t count) {
    struct stat info;
    const bool exists = stat(path, &info) == 0;
    if (exists && !S_ISREG(info.st_mode)) die("the checkpoint %s is not a regular file", path);
    require_writable(path);

    if (resume && exists) {
        if (reel_checkpoint_load(path, state, count, NULL))
            die("cannot resume, and left the file as it is: %s", reel_last_error());
        printf("resuming from %s\n", path);
    } else if (resume) {
        printf("%s does not exist yet: starting afresh\n", path);
    } else if (exists) {
        printf("%s will be replaced; --resume would continue from it\n", path);
    }
}

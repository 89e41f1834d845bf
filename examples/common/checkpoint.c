#include "checkpoint.h"

#include "stop.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void check_saving(const Saving *saving) {
    if (saving->resume && !saving->path) die("--resume needs --checkpoint FILE");
    if (saving->every && !saving->path) die("--save-every needs --checkpoint FILE");
}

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

void open_checkpoint(const Checkpoint *checkpoint) {
    const char *path = checkpoint->saving.path;
    const bool resume = checkpoint->saving.resume;
    if (!path) return;
    struct stat info;
    const bool exists = stat(path, &info) == 0;
    if (exists && !S_ISREG(info.st_mode)) die("the checkpoint %s is not a regular file", path);
    if (exists && access(path, W_OK))
        die("cannot write the checkpoint %s: %s", path, strerror(errno));
    require_writable(path);

    if (resume && exists) {
        if (reel_checkpoint_load(path, checkpoint->state, checkpoint->count, NULL))
            die("cannot resume, and left the file as it is: %s", reel_last_error());
        printf("resuming from %s\n", path);
    } else if (resume) {
        printf("%s does not exist yet: starting afresh\n", path);
    } else if (exists) {
        printf("%s will be replaced; --resume would continue from it\n", path);
    }
    catch_stop_signals(checkpoint->job, path, resume);
}

static void save(const Checkpoint *checkpoint) {
    must(reel_checkpoint_save(checkpoint->saving.path, checkpoint->state, checkpoint->count));
}

void checkpoint_step(const Checkpoint *checkpoint, int64_t step) {
    if (stop_is_asked()) close_checkpoint(checkpoint, step);
    if (checkpoint->saving.every && step % checkpoint->saving.every == 0) save(checkpoint);
}

void close_checkpoint(const Checkpoint *checkpoint, int64_t step) {
    if (!checkpoint->saving.path) return;
    save(checkpoint);
    exit_if_stopped(checkpoint->saving.path, step);
}

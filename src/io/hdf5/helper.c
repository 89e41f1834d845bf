#include "io/hdf5/helper.h"

#include "io/hdf5/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// The program, from program/program.cmake.
extern const unsigned char hdf5_helper_image[];
extern const size_t hdf5_helper_image_bytes;

#define HELPER_NAME "reel-hdf5-reader"

enum {
    EXECUTABLE = 0x10,   // MFD_EXEC, which Linux wants from 6.3 and refuses before
    SILENT_SECONDS = 600 // for a helper that is stopped, and so uses none of its processor time
};

// These give a descriptor, or -1 with errno set.

// A host may have closed its standard streams, whose numbers are the helper's own.
static int above_standard(int descriptor) {
    if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
    const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return moved;
}

static int open_image(void) {
    struct rlimit size = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &size);
    errno = EFBIG;
    if (size.rlim_cur < hdf5_helper_image_bytes) return -1; // the write might raise SIGXFSZ
    int image = memfd_create(HELPER_NAME, MFD_CLOEXEC | EXECUTABLE);
    if (image < 0 && errno == EINVAL) image = memfd_create(HELPER_NAME, MFD_CLOEXEC);
    errno = image < 0 ? errno : ENOMEM;
    if (image < 0 || write(image, hdf5_helper_image, hdf5_helper_image_bytes) ==
                         (ssize_t)hdf5_helper_image_bytes)
        return above_standard(image);
    close(image);
    return -1;
}

// These give an error number.

// In a session of its own, Ctrl-C does not reach it.
static int spawn(const char *program, int socket, int file, pid_t *process) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    int error = posix_spawn_file_actions_adddup2(&actions, file, HELPER_FILE);
    if (!error) error = posix_spawn_file_actions_adddup2(&actions, HELPER_FILE, STDERR_FILENO);
    if (!error) error = posix_spawn_file_actions_adddup2(&actions, socket, HELPER_SOCKET);
    if (!error)
        error = posix_spawn(process, program, &actions, &attributes,
                            (char *[]){(char[]){HELPER_NAME}, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static int spawn_program(int socket, int file, pid_t *process) {
    const char *chosen = secure_getenv("REEL_HDF5_READER");
    if (chosen && *chosen) return spawn(chosen, socket, file, process);
    const int image = open_image();
    if (image < 0) return errno;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", image);
    const int error = spawn(path, socket, file, process);
    close(image);
    return error;
}

static int connect_and_spawn(Helper *helper, int file) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return errno;
    const int own = above_standard(ends[0]), other = above_standard(ends[1]);
    pid_t process = 0;
    const int error = own < 0 || other < 0 ? EMFILE : spawn_program(other, file, &process);
    if (other >= 0) close(other);
    if (error && own >= 0) close(own);
    if (error) return error;
    const struct timeval patience = {SILENT_SECONDS};
    setsockopt(own, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(own, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    *helper = (Helper){process, getpid(), own};
    return 0;
}

reel_status helper_start(Helper *helper, int file) {
    const int error = connect_and_spawn(helper, file);
    if (!error) return REEL_OK;
    const bool shortage = error == ENOMEM || error == EMFILE || error == ENFILE || error == EAGAIN;
    return fail(error == ENOMEM ? REEL_ERROR_MEMORY : REEL_ERROR_IO,
                "cannot start the process that reads HDF5: %s%s", strerror(error),
                shortage ? ""
                         : ". Where programs may not run from memory, set REEL_HDF5_READER to the "
                           "path of " HELPER_NAME);
}

// A host that ignores SIGCHLD, or waits for any child, leaves nothing to wait for, and the number
// may then be another process's. So only one that is seen to be a running child is killed.
int helper_stop(Helper *helper) {
    const Helper ended = *helper;
    *helper = (Helper){0};
    if (!ended.process) return 0;
    int status = 0;
    if (ended.parent == getpid() && waitpid(ended.process, &status, WNOHANG) == 0) {
        kill(ended.process, SIGKILL);
        while (waitpid(ended.process, &status, 0) < 0 && errno == EINTR) continue;
    }
    close(ended.socket);
    return status;
}

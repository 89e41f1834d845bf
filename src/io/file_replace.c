// A file is replaced by writing a draft beside it and renaming that. The writer holds a lock on its
// draft, so an unlocked draft is one whose writer was killed, and the next writer removes it.
#include "core/memory.h"
#include "io/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT_NAME ".reel-%016" PRIx64 ".partial"
#define DRAFT_PATTERN ".reel-????????????????.partial"

enum { MAX_LINKS = 40, ATTEMPTS = 8 };

typedef struct {
    char *path;       // with no link at its end
    const char *name; // its last part
    DIR *folder;
    bool exists;
    mode_t mode; // of the file that exists
} Target;

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

// Unlike realpath(), this follows a link to a file that does not exist yet.
static char *follow_links(const char *start) {
    char *path = memory_copy_text(start);
    char link[PATH_MAX];
    for (int links = 0; path && links < MAX_LINKS; links++) {
        const ssize_t length = readlink(path, link, sizeof link);
        if (length <= 0) break;
        const int kept = link[0] == '/' ? 0 : (int)(last_part(path) - path);
        char *next = memory_format("%.*s%.*s", kept, path, (int)length, link);
        memory_free(path);
        path = next;
    }
    return path;
}

static reel_status examine(const char *path, Target *target) {
    struct stat facts;
    if (stat(path, &facts)) return errno == ENOENT ? REEL_OK : fail_system("examine the file");
    if (!S_ISREG(facts.st_mode))
        return fail(REEL_ERROR_IO, "cannot replace %s with a file",
                    S_ISDIR(facts.st_mode) ? "a folder" : "a pipe or a device");
    // A rename would ignore the file's protection.
    if (eaccess(path, W_OK) && errno != ENOENT) return fail_system("replace the file");
    target->exists = true;
    target->mode = facts.st_mode & ACCESSPERMS;
    return REEL_OK;
}

static reel_status open_target(const char *path, Target *target) {
    TRY(examine(path, target));
    target->path = follow_links(path);
    if (!target->path) return REEL_ERROR_MEMORY;
    target->name = last_part(target->path);
    char *folder = memory_format("%.*s.", (int)(target->name - target->path), target->path);
    if (!folder) return REEL_ERROR_MEMORY;
    target->folder = opendir(folder);
    if (!target->folder) fail_system("open the file's folder");
    memory_free(folder);
    return target->folder ? REEL_OK : last_failure();
}

static void remove_abandoned_drafts(DIR *folder) {
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (fnmatch(DRAFT_PATTERN, entry->d_name, 0)) continue;
        const int draft =
            openat(dirfd(folder), entry->d_name, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        if (draft < 0) continue;
        if (flock(draft, LOCK_EX | LOCK_NB) == 0) unlinkat(dirfd(folder), entry->d_name, 0);
        close(draft);
    }
}

static reel_status write_durably(int descriptor, const char *data, size_t bytes) {
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    for (size_t done = 0; done < bytes;) {
        // A write that crosses the limit is cut short, but one that starts there raises SIGXFSZ.
        errno = EFBIG;
        const ssize_t put =
            done < limit.rlim_cur ? write(descriptor, data + done, bytes - done) : -1;
        if (put < 0 && errno != EINTR) return fail_system("write the file");
        if (put > 0) done += (size_t)put;
    }
    return fsync(descriptor) ? fail_system("write the file") : REEL_OK;
}

static reel_status write_and_rename(const Target *target, const void *data, size_t bytes) {
    const int folder = dirfd(target->folder);
    uint64_t number;
    if (getentropy(&number, sizeof number)) return fail_system("name a temporary file");
    char name[sizeof DRAFT_PATTERN];
    snprintf(name, sizeof name, DRAFT_NAME, number);
    const int draft = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                             target->exists ? target->mode : DEFFILEMODE);
    if (draft < 0) return fail_system("create a file in the folder");

    // Some file systems have neither locks nor modes. No draft is taken for abandoned there.
    flock(draft, LOCK_EX | LOCK_NB);
    if (target->exists) fchmod(draft, target->mode);
    reel_status status = write_durably(draft, data, bytes);
    if (!status && renameat(folder, name, folder, target->name))
        status = fail_system("put the new file in place");
    if (status) unlinkat(folder, name, 0);
    close(draft);
    return status;
}

static reel_status replace(const Target *target, const void *data, size_t bytes) {
    remove_abandoned_drafts(target->folder);
    // Another writer may remove a draft in the instant before it is locked.
    reel_status status = REEL_ERROR_NOT_FOUND;
    for (int i = 0; i < ATTEMPTS && status == REEL_ERROR_NOT_FOUND; i++)
        status = write_and_rename(target, data, bytes);
    if (!status && fsync(dirfd(target->folder)) && errno != EINVAL)
        return fail_system("flush the folder, though the new file is in place");
    return status;
}

reel_status file_replace(const char *path, const void *data, size_t bytes) {
    Target target = {0};
    reel_status status = open_target(path, &target);
    if (!status) status = replace(&target, data, bytes);
    if (target.folder) closedir(target.folder);
    memory_free(target.path);
    return status;
}

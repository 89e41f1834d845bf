#include "core/machine.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

// A descriptor of the library's must close on exec, which scripts/check-api cannot see of fopen().
static FILE *open_text(const char *path) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (descriptor >= 0 && !file) close(descriptor);
    return file;
}

// Lowers `limit` to the number in a file. No file, or "max" in it, is no limit.
static void obey(size_t *limit, const char *folder, const char *name) {
    char path[PATH_MAX], text[32], *end;
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return;
    FILE *file = open_text(path);
    if (!file) return;
    if (fgets(text, sizeof text, file)) {
        const size_t bytes = strtoull(text, &end, 10);
        if (end != text && bytes < *limit) *limit = bytes;
    }
    fclose(file);
}

// A container sees its own group at the top of the mount, whatever the listing calls it.
static void obey_groups(Machine *machine, size_t *total, const char *mount, const char *controller,
                        const char *group) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s", mount, controller, group);
    const size_t top = strlen(mount) + strlen(controller);
    for (char *end = strchr(folder, '\0'); end && end >= folder + top; end = strrchr(folder, '/')) {
        *end = '\0';
        obey(&machine->memory, folder, *controller ? "memory.limit_in_bytes" : "memory.max");
        if (*controller)
            obey(total, folder, "memory.memsw.limit_in_bytes");
        else
            obey(&machine->swap, folder, "memory.swap.max");
    }
}

// A line is "0::/group" in version 2 of control groups, and "7:memory:/group" in version 1.
size_t machine_share(Machine machine, const char *listing, const char *mount) {
    size_t total = SIZE_MAX;
    FILE *file = open_text(listing);
    for (char line[PATH_MAX]; file && fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        const char *rest = line + strcspn(line, ":");
        if (strncmp(rest, "::", strlen("::")) == 0)
            obey_groups(&machine, &total, mount, "", rest + strlen("::"));
        if (strncmp(rest, ":memory:", strlen(":memory:")) == 0)
            obey_groups(&machine, &total, mount, "/memory", rest + strlen(":memory:"));
    }
    if (file) fclose(file);
    return machine.memory + machine.swap < total ? machine.memory + machine.swap : total;
}

static size_t own_share;

static void measure(void) {
    struct sysinfo facts;
    Machine machine = {SIZE_MAX, 0};
    if (sysinfo(&facts) == 0)
        machine = (Machine){facts.totalram * facts.mem_unit, facts.totalswap * facts.mem_unit};
    own_share = machine_share(machine, "/proc/self/cgroup", "/sys/fs/cgroup");
}

size_t machine_bytes(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, measure);
    return own_share;
}

#include "data/fork_gate.h"

#include <pthread.h>

// Readers overlap without end, so the writer must go first.
#define OPEN_GATE PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP

static pthread_rwlock_t gate = OPEN_GATE;
static _Thread_local bool inside;

static void shut(void) {
    pthread_rwlock_wrlock(&gate);
}

static void open_in_parent(void) {
    pthread_rwlock_unlock(&gate);
}

static void open_in_child(void) {
    gate = (pthread_rwlock_t)OPEN_GATE;
}

static void watch_forks(void) {
    pthread_atfork(shut, open_in_parent, open_in_child);
}

void fork_gate_enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_rwlock_rdlock(&gate);
    inside = true;
}

bool fork_gate_leave(void) {
    if (!inside) return false;
    inside = false;
    pthread_rwlock_unlock(&gate);
    return true;
}

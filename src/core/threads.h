// A pool that runs the numbered chunks of a job. Which thread takes which chunk varies, so a
// result must depend only on how the work was cut, and the cut only on shapes.
#ifndef CORE_THREADS_H
#define CORE_THREADS_H

#include "core/error.h"

// OpenBLAS serves no more callers than this at once.
enum { MAX_THREADS = 64 };

typedef struct ThreadPool ThreadPool;

// `worker` is below thread_pool_size(), and no two chunks that run at once have the same.
typedef void (*ChunkFunction)(const void *job, int64_t chunk, int worker);

// The cores that this process may run on, at most MAX_THREADS.
int threads_available(void);

// Lowers that, for a process that shares its cores with others of its job.
void threads_limit(int threads);

// The caller counts as one of the threads. The others start with the first job that needs them.
ThreadPool *thread_pool_new(int threads);
void thread_pool_free(ThreadPool *pool);

// A NULL pool is the calling thread alone.
int thread_pool_size(const ThreadPool *pool);

// Returns when every chunk is done. Not to be called from a chunk. Each thread starts on its own
// stretch of the chunks, so that successive jobs cut alike find their data in the same cache.
void thread_pool_run(ThreadPool *pool, int64_t chunks, ChunkFunction function, const void *job);

#endif

/* Preloaded into a child process, this lets it start $TEST_THREADS threads. It refuses the rest,
 * until the file $TEST_THREADS_BACK exists. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

typedef int create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    static atomic_int asked;
    const char *limit = getenv("TEST_THREADS"), *back = getenv("TEST_THREADS_BACK");
    if (limit && back && asked++ >= atoi(limit) && access(back, F_OK) != 0) return EAGAIN;
    return ((create *)dlsym(RTLD_NEXT, "pthread_create"))(thread, attributes, run, argument);
}

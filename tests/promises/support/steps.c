/* Preloaded into a child process, this stops it with SIGSTOP just before its file system call
 * number $TEST_STOP_AT, counted from 1. If $TEST_CALLS is set, only the calls that it lists count.
 * If $TEST_STEPS is set, it names each of them on standard error. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void step(const char *name) {
    static int count;
    const char *stop = getenv("TEST_STOP_AT"), *calls = getenv("TEST_CALLS");
    if (calls && !strstr(calls, name)) return;
    if (getenv("TEST_STEPS")) fprintf(stderr, "%s\n", name);
    if (stop && ++count == atoi(stop)) raise(SIGSTOP);
}

/* Each of these calls takes at most six integers or pointers, which are passed on as they came. */
typedef long call(long, long, long, long, long, long);
#define STEP(name) \
    long step_##name(long, long, long, long, long, long) __asm__(#name); \
    long step_##name(long a, long b, long c, long d, long e, long f) { \
        step(#name); \
        return ((call *)dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f); \
    }

STEP(open64)
STEP(openat64)
STEP(mkdir)
STEP(opendir)
STEP(readdir64)
STEP(unlink)
STEP(unlinkat)
STEP(fchown)
STEP(fchmod)
STEP(copy_file_range)
STEP(fsync)
STEP(rename)

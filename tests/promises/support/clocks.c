/* Preloaded into a child process, this shifts its clocks by the seconds in the file $TEST_CLOCKS.
 * The first number steps the wall clock. The second is a suspend, which every clock counts but
 * CLOCK_MONOTONIC. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = syscall(SYS_clock_gettime, clock, now);
    long wall = 0, slept = 0;
    char text[64] = {0};
    const char *path = getenv("TEST_CLOCKS");
    int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file >= 0) {
        if (read(file, text, sizeof text - 1) > 0) sscanf(text, "%ld %ld", &wall, &slept);
        close(file);
    }
    if (clock == CLOCK_REALTIME) now->tv_sec += wall + slept;
    if (clock == CLOCK_BOOTTIME) now->tv_sec += slept;
    return result;
}

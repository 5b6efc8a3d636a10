/* Preloaded into a child process, this leaves it without random numbers. */
#include <errno.h>
#include <sys/types.h>

ssize_t getrandom(void *buffer, size_t length, unsigned flags) {
    errno = EIO;
    return -1;
}

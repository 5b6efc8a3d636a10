/* Preloaded into a child process, this gives the name node.test the addresses in the file $TEST_NAMES. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int lookup(const char *, const char *, const struct addrinfo *, struct addrinfo **);

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    lookup *real = (lookup *)dlsym(RTLD_NEXT, "getaddrinfo");
    if (!name || strcmp(name, "node.test") != 0) return real(name, service, hints, found);

    FILE *list = fopen(getenv("TEST_NAMES"), "r");
    if (!list) return EAI_NONAME;
    char address[64];
    struct addrinfo **end = found;
    *found = NULL;
    while (fscanf(list, "%63s", address) == 1 && real(address, service, hints, end) == 0)
        while (*end) end = &(*end)->ai_next;
    fclose(list);
    return *found ? 0 : EAI_NONAME;
}

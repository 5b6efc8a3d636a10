/* scripts/release links this into the static qlock, so that it looks up names in /etc/hosts and DNS alone.
 *
 * Those two are built into glibc. For anything else that /etc/nsswitch.conf names, a static program would load
 * a library of the host, which was made for another glibc and can crash it. */

#include <stdlib.h>

#ifdef __GLIBC__
#if !__GLIBC_PREREQ(2, 34)
#error "a static qlock needs glibc 2.34 or later, which can look up names without loading a library"
#endif

#include <nss.h>

__attribute__((constructor)) static void use_built_in_lookups(void) {
    __nss_configure_lookup("hosts", "files dns");
}
#endif

/* Like fakechroot or libfaketime: wraps libc's functions, and allocates inside them. Also an auditor. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

#define WRAP(name)                                                                                   \
    long wrap_##name(long a, long b, long c, long d, long e, long f) __asm__(#name);                 \
    long wrap_##name(long a, long b, long c, long d, long e, long f) {                               \
        free(malloc(3 << 20));                                                                       \
        return ((long (*)(long, long, long, long, long, long))dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f); \
    }

WRAP(mmap) WRAP(munmap) WRAP(mprotect) WRAP(madvise) WRAP(getrandom) WRAP(clock_gettime) WRAP(syscall)
WRAP(open) WRAP(read) WRAP(write) WRAP(getenv) WRAP(secure_getenv) WRAP(sysconf) WRAP(getpagesize)

unsigned la_version(unsigned version) { return free(malloc(10)), version; }

/* A failed look-up allocates its message. */
__attribute__((constructor)) static void start(void) {
    if (dlsym(RTLD_NEXT, "no such symbol") || !dlerror()) abort();
}

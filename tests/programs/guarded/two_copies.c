/* two_copies LIBRARY LIBRARY: each copy of the allocator steps in front of the program's handler, which must
 * still get the program's own fault. */
#include <assert.h>
#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>

static char *page;

static void unprotect(int signal) { assert(signal == SIGSEGV && mprotect(page, 1, PROT_WRITE) == 0); }

int main(int argc, char **argv) {
    void (*in_front)(int) = unprotect;
    signal(SIGSEGV, unprotect);
    for (int index = 1; index < argc; index++) {
        void *library = dlopen(argv[index], RTLD_NOW);
        void *(*allocate)(size_t) = (void *(*)(size_t))dlsym(library, "malloc");
        void (*release)(void *) = (void (*)(void *))dlsym(library, "free");
        release(allocate(1 << 20));
        struct sigaction now;
        assert(sigaction(SIGSEGV, NULL, &now) == 0 && now.sa_handler != in_front);
        in_front = now.sa_handler;
    }
    page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *(volatile char *)page = 1;
}

/* A C program that loads each library it is given, in a scope of its own, and calls its run(). */
#include "check.h"

#include <dlfcn.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        CHECK(library);
        int (*run)(void) = (int (*)(void))dlsym(library, "run");
        CHECK(run && run() == 0);
    }
    return 0;
}

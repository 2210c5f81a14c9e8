/* A program that brings its own allocator. */
#include <stddef.h>

void *malloc(size_t size) {
    static _Alignas(16) char arena[1 << 20];
    static size_t used;
    used += (size + 15) & ~(size_t)15;
    return arena + sizeof arena - used;
}

int main(void) { return malloc(1) == NULL; }

/* Holds known amounts of memory in known functions. With a path, it also writes a profile halfway. */
#include <errno.h>
#include <ravelin.h>
#include <stdlib.h>

#define MIB (1 << 20)

/* Nothing is touched, so the big blocks cost no memory. */
static void keeps_small(void) {
    for (int i = 0; i < 300 * MIB / 500; i++) malloc(500);
}

static void keeps_large(void) {
    for (int i = 0; i < 50; i++) calloc(2, MIB);
}

static void keeps_grown(void) {
    for (int i = 0; i < 300 * MIB / 40000; i++) realloc(realloc(malloc(100), 39990), 40000);
}

static void **frees_later(void) {
    static void *blocks[10000];
    for (int i = 0; i < 10000; i++) blocks[i] = malloc(30 * 1024);
    return blocks;
}

int main(int count, char **arguments) {
    void **blocks = frees_later();
    if (count > 1 && ravelin_write_heap_profile("/no/such/folder") != ENOENT) return 1;
    if (count > 1 && ravelin_write_heap_profile(arguments[1]) != 0) return 1;
    for (int i = 0; i < 10000; i++) free(blocks[i]);
    keeps_small(), keeps_large(), keeps_grown();
    return 0;
}

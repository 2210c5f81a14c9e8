/* live_blocks COUNT: fills the heap with blocks of 16 to 64 bytes, then replaces some at random.
   Prints nanoseconds per allocation, nanoseconds per replacement, and overhead bytes per block. */
#include "scaling.h"
#include <sys/mman.h>
#include <unistd.h>

enum { REPLACEMENTS = 1000000 };

static double resident_bytes(void) {
    long pages;
    FILE *statm = fopen("/proc/self/statm", "r");
    if (!statm || fscanf(statm, "%*d %ld", &pages) != 1) {
        perror("/proc/self/statm");
        exit(1);
    }
    fclose(statm);
    return (double)pages * sysconf(_SC_PAGESIZE);
}

/* A virtual machine's host backs memory on first use, a cost that would fall on big heaps alone.
   The kernel takes huge pages and small ones from different lists, so both kinds are touched. */
static void warm_physical_memory(size_t bytes) {
    char *pages = mmap(NULL, 2 * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return;
    madvise(pages, bytes, MADV_HUGEPAGE);
    for (size_t at = 0; at < 2 * bytes; at += 4096)
        ((volatile char *)pages)[at] = 1;
    munmap(pages, 2 * bytes);
}

static size_t size_of(size_t index) { return 16 + index % 49; }

int main(int argc, char **argv) {
    int count = argc == 2 ? atoi(argv[1]) : 0;
    if (count < 1) {
        fputs("usage: live_blocks COUNT\n", stderr);
        return 2;
    }
    /* The table is made resident first, so that it counts as neither time nor overhead. */
    void *volatile *blocks = written_block(count * sizeof *blocks);
    for (int index = 0; index < count; index++)
        blocks[index] = NULL;

    warm_physical_memory((size_t)count * 96);
    size_t requested = 0;
    double empty = resident_bytes(), start = seconds();
    for (int index = 0; index < count; index++) {
        blocks[index] = written_block(size_of(index));
        requested += size_of(index);
    }
    double filled = seconds();
    uint64_t state = 1;
    for (int step = 0; step < REPLACEMENTS; step++) {
        uint32_t victim = below(&state, count);
        free(blocks[victim]);
        blocks[victim] = written_block(size_of(victim));
    }
    double replaced = seconds();
    printf("%f %f %f\n", (filled - start) * 1e9 / count, (replaced - filled) * 1e9 / REPLACEMENTS,
           (resident_bytes() - empty - requested) / count);
}

/* Times an allocate, touch and free against mmap, touch and munmap, in alternating rounds.
 * Then prints what the process holds. Usage: trap_pairs PAIRS [LIVE] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { SIZE = 48, ROUNDS = 10, MOST_MAPPED = 20000 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void *touched(void *block) {
    if (!block || block == MAP_FAILED) abort();
    *(volatile char *)block = 1;
    return block;
}

/* Raises `most` to the number after `key` in a file, or without a key to its count of lines. */
static void note(long *most, const char *path, const char *key) {
    char line[512];
    long value = 0;
    FILE *file = fopen(path, "r");
    if (!file) abort();
    while (fgets(line, sizeof line, file))
        value += !key ? 1 : strncmp(line, key, strlen(key)) == 0 ? atol(line + strlen(key)) : 0;
    fclose(file);
    if (value > *most) *most = value;
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    size_t pairs = strtoul(argv[1], NULL, 10) / ROUNDS, live = argc > 2 ? strtoul(argv[2], NULL, 10) : 1;
    if (pairs == 0 || live == 0) return 2;
    size_t mapped = pairs < MOST_MAPPED ? pairs : MOST_MAPPED, next = 0;
    void **blocks = touched(calloc(live, sizeof *blocks));
    for (size_t i = 0; i < live; i++) blocks[i] = touched(malloc(SIZE));

    double in_malloc = 0, in_mmap = 0;
    long pss = 0, tables = 0, mappings = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        for (size_t i = 0; i < pairs; i++, next = (next + 1) % live) {
            free(blocks[next]);
            blocks[next] = touched(malloc(SIZE));
        }
        double middle = now();
        for (size_t i = 0; i < mapped; i++)
            munmap(touched(mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), SIZE);
        in_mmap += now() - middle;
        in_malloc += middle - start;
        note(&pss, "/proc/self/smaps_rollup", "Pss:");
        note(&tables, "/proc/self/status", "VmPTE:");
        note(&mappings, "/proc/self/maps", NULL);
    }
    printf("malloc_ns=%.0f mmap_ns=%.0f pss_kib=%ld tables_kib=%ld mappings=%ld\n", in_malloc / (double)(pairs * ROUNDS),
           in_mmap / (double)(mapped * ROUNDS), pss, tables, mappings);
    free(blocks);
    return 0;
}

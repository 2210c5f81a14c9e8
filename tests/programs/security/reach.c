// What a runaway write can reach. `reach survey` looks at the pages that the allocator has mapped.
// `reach overwrite PAGES` fills that many pages each way from every block, and then uses the heap.
#include <fcntl.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(claim) ((claim) ? 0 : (dprintf(1, "failed: %s\n", #claim), _exit(1), 0))

enum { BLOCKS = 400, MOST_MAPPINGS = 2000 };
static const size_t SIZES[] = {24, 24, 100, 100, 1000, 1000, 5000, 70000, 1500000};

typedef struct { char *start, *end; } Range;
static Range old_mappings[MOST_MAPPINGS], mappings[MOST_MAPPINGS], blocks[BLOCKS];
static char *ever_used[BLOCKS];
static long page;
static int probe[2];

// The list ends with an empty range.
static void read_mappings(Range *list) {
    static char text[1 << 18];
    int file = open("/proc/self/maps", O_RDONLY);
    long length = 0, got;
    while ((got = read(file, text + length, sizeof text - 1 - length)) > 0) length += got;
    text[length] = 0;
    for (char *line = text; *line; line = strchr(line, '\n') + 1, list++) {
        list->start = (char *)strtoul(line, &line, 16);
        list->end = (char *)strtoul(line + 1, &line, 16);
    }
}

// This must come before the constructor that starts the heap.
static void remember_mappings(void) { read_mappings(old_mappings); }
__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = remember_mappings;

static int is_the_programs(const char *p) {
    for (const Range *range = old_mappings; range->end; range++) {
        if (p >= range->start && p < range->end) return 1;
    }
    return 0;
}

// The kernel answers with an error where a program would fault.
static int is_readable(const char *p) {
    char byte;
    return write(probe[1], p, 1) == 1 && read(probe[0], &byte, 1) == 1;
}

static int is_writable(char *p) {
    char byte;
    if (write(probe[1], p, 1) != 1) return 0;
    return read(probe[0], p, 1) == 1 || read(probe[0], &byte, 1) < 0;
}

static void allocate(Range *block) {
    size_t size = SIZES[rand() % (sizeof SIZES / sizeof *SIZES - (rand() % 20 != 0))];
    char *p = malloc(size);
    REQUIRE(p && !is_the_programs(p) && malloc_usable_size(p) == size);
    for (int i = 0; i < BLOCKS; i++) REQUIRE(p + size <= blocks[i].start || p >= blocks[i].end);
    p[0] = p[size - 1] = 1;
    *block = (Range){p, p + size};
}

static void release(Range *block) {
    free(block->start);
    *block = (Range){0};
}

// Judges a run of readable pages that holds data but no block, and counts it.
static void judge(Range run, int *metadata, int *read_only) {
    for (int i = 0; i < BLOCKS; i++) {
        if (ever_used[i] >= run.start && ever_used[i] < run.end) return;
    }
    if (!*run.start && memcmp(run.start, run.start + 1, run.end - run.start - 1) == 0) return;
    REQUIRE(!is_readable(run.start - 1) && !is_readable(run.end));
    ++*(is_writable(run.start) ? metadata : read_only);
}

static void survey(void) {
    int metadata = 0, read_only = 0;
    Range run = {0};
    read_mappings(mappings);
    for (const Range *range = mappings; range->end; range++) {
        for (char *p = range->start; p < range->end; p += page) {
            if (is_the_programs(p) || !is_readable(p)) continue;
            if (p != run.end) {
                if (run.end) judge(run, &metadata, &read_only);
                run.start = p;
            }
            run.end = p + page;
        }
    }
    judge(run, &metadata, &read_only);
    REQUIRE(metadata >= 1 && read_only == 1);
}

static void fill(char *from, long direction, long pages, uintptr_t word) {
    for (char *p = from; pages-- > 0 && !is_the_programs(p) && is_writable(p); p += direction * page) {
        if (*(uintptr_t *)p == word) return;
        for (long at = 0; at < page; at += sizeof word) memcpy(p + at, &word, sizeof word);
    }
}

// Where an allocator keeps lists in the heap, these words would make it return the chosen place.
static void overwrite(long pages) {
    static _Alignas(16) char target[64];
    const uintptr_t words[] = {(uintptr_t)target, (uintptr_t)blocks[0].start, UINTPTR_MAX};
    for (size_t turn = 0; turn < sizeof words / sizeof *words; turn++) {
        for (int i = 0; i < BLOCKS; i++) {
            char *first = ever_used[i] - (uintptr_t)ever_used[i] % page;
            fill(first, 1, pages, words[turn]);
            fill(first - page, -1, pages, words[turn]);
        }
        for (int step = 0; step < 3000; step++) {
            Range *block = &blocks[1 + rand() % (BLOCKS - 1)];
            block->start ? release(block) : allocate(block);
        }
    }
}

int main(int argc, char **argv) {
    page = sysconf(_SC_PAGESIZE);
    if (argc < 2 || pipe(probe) != 0) return 2;
    for (int i = 0; i < BLOCKS; i++) {
        allocate(&blocks[i]);
        ever_used[i] = blocks[i].start;
    }
    for (int i = 1; i < BLOCKS; i += 2) release(&blocks[i]);
    argc > 2 ? overwrite(atol(argv[2])) : survey();
    return 0;
}

// Runs one of libc's copies: copies FUNCTION SIZE MISTAKE. It prints the block concerned, as bugs.c does.
// The mistake `none` instead compares the function with libc's own, on many inputs.
#define _GNU_SOURCE
#include "../race.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <wchar.h>

// On the supported CPUs, all of them can be called so. Those without a count take the capacity third.
typedef char *Copy(char *to, const char *from, size_t count, size_t capacity);

static const char *name;
static size_t width;

static int is(const char *part) { return strstr(name, part) != NULL; }

static char *call(Copy *copy, char *to, const char *from, size_t count, size_t capacity) {
    int is_counted = is("mem") || is("nc");
    return copy(to, is("set") ? (char *)'x' : from, is_counted ? count : capacity, capacity);
}

// Fills `count` characters with a string of `length`, or with no terminator if that is too long.
static char *text(char *to, size_t count, size_t length) {
    for (size_t i = 0; i < count * width; i++) to[i] = i / width == length ? 0 : 'a' + i % 23;
    return to;
}

static char *on_heap(size_t count, size_t length) { return text(malloc(count * width), count, length); }

static char *announce(char *block, size_t count, size_t touched) {
    printf("%p %zu %zu\n", (void *)block, count * width, touched * width);
    fflush(stdout);
    return block;
}

// Every call touches the last byte of both blocks that it may, and none beyond.
static int matches_libc(Copy *checked) {
    Copy *original = (Copy *)dlsym(dlopen("libc.so.6", RTLD_NOW), name);
    if (original == checked) return 0;
    for (size_t count = 0; count < 40; count++) {
        for (size_t length = 0; length < 40; length++) {
            size_t old = is("cat") ? count % 3 : 0, taken = is("nc") && count < length ? count : length;
            size_t reads = is("mem") ? count : is("nc") && count <= length ? count : length + 1;
            size_t writes = is("mem") || is("ncpy") ? count : old + taken + 1;
            char *from = on_heap(reads, length), *to = on_heap(writes, old), expected[256];
            long end = call(original, text(expected, writes, old), from, count, writes) - expected;
            if (call(checked, to, from, count, writes) - to != end) return 0;
            if (memcmp(to, expected, writes * width) != 0) return 0;
            free(from);
            free(to);
        }
    }
    return 1;
}

// The source lies before the target, on it and behind it.
static int moves_within_a_block(Copy *checked) {
    char *block = malloc(80 * width), before[80 * sizeof(wchar_t)];
    for (size_t count = 0; count <= 20; count++) {
        for (size_t from = 0; from <= 40; from++) {
            text(block, 80, 80), text(before, 80, 80);
            checked(block + 20 * width, block + from * width, count, count);
            if (memcmp(block + 20 * width, before + from * width, count * width) != 0) return 0;
        }
    }
    return 1;
}

static char *shared;
static volatile int interruptions;
static void copy_in_handler(int signal) { memcpy(shared, &signal, sizeof signal); look_for_window(); interruptions++; }

// The handler keeps interrupting the allocator, also while that holds its locks.
static int survives_signals(void) {
    shared = malloc(sizeof(int));
    signal(SIGALRM, copy_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (size_t size = 1; interruptions < 300; size = size * 3 % 2000003)
        IN_WINDOW(free(realloc(malloc(size), size * 2)));
    return *shared == SIGALRM && meetings > 0;
}

// Runs before any ordinary constructor.
static int worked_early;
static void copy_early(void) {
    char *block = strcpy(memset(malloc(8), '-', 8), "abcde");
    memmove(block + 1, block, 4);
    memmove(block, block + 2, 2);
    worked_early = memcmp(block, "bcbcd\0--", 8) == 0;
}
__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = copy_early;

int main(int argc, char **argv) {
    if (argc != 4 || !worked_early) return 2;
    prctl(PR_SET_DUMPABLE, 0);
    name = argv[1];
    width = is("w") ? sizeof(wchar_t) : 1;
    Copy *copy = (Copy *)dlsym(RTLD_DEFAULT, name);
    size_t count = atol(argv[2]), ample = 4 * count;
    const char *mistake = argv[3];
    if (strcmp(mistake, "none") == 0) return !matches_libc(copy) || (is("move") && !moves_within_a_block(copy));
    if (strcmp(mistake, "signals") == 0) return !survives_signals();

    // As set up here, each function writes `count` characters.
    char *to = on_heap(count, 0), *from = on_heap(count, count - 1), local[256] = {0};
    size_t limit = is("ncat") ? ample : count;
    if (strcmp(mistake, "short-target") == 0) {
        to = announce(on_heap(count - 1, 0), count - 1, count);
    } else if (strcmp(mistake, "short-source") == 0) {
        from = announce(on_heap(count - 1, ample), count - 1, count);
    } else if (strcmp(mistake, "freed-target") == 0) {
        free(announce(to, count, count));
    } else if (strcmp(mistake, "freed-source") == 0) {
        free(announce(from, count, count));
    } else if (strcmp(mistake, "before-target") == 0) {
        to = announce(to, count, count) - 8;
    } else if (strcmp(mistake, "wrapped-count") == 0) {
        announce(to, count, limit = -1);
    } else if (strcmp(mistake, "short-local") == 0) {
        return call(copy, local, from, limit, count - 1) != NULL;
    }
    call(copy, to, from, limit, -1);
    // Only a program that goes on gets here. Its call was carried out.
    return strncmp(mistake, "short", 5) == 0 && *to == 0;
}

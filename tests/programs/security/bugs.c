// One heap bug for each run: bugs CASE SIZE ALIGNMENT first|warm [NUMBER]
// Before it commits the bug, a case prints what the report should name: block, size and offset.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

__attribute__((weak)) void free_sized(void *, size_t);
__attribute__((weak)) void free_aligned_sized(void *, size_t, size_t);
__attribute__((weak)) size_t ravelin_verify(void);

enum { CANARY = 8, SMALLEST_PAGE = 4096, MOST = 20000 };
static long size, alignment, number;

static char *from_one_site(long bytes) { return alignment > 16 ? aligned_alloc(alignment, bytes) : malloc(bytes); }

// Two calls make a call site, so all blocks are in one bucket, and can take each other's slots.
static char *allocate(long bytes) { return from_one_site(bytes); }

// A large block's padding can be empty, and a write there would fault instead.
static int is_at_page_edge(const char *p) { return (uintptr_t)p % SMALLEST_PAGE < 32; }

static char *block_of(long bytes) {
    char *p = allocate(bytes);
    while (is_at_page_edge(p) || is_at_page_edge(p + bytes + CANARY)) p = allocate(bytes);
    return p;
}

static char *block(void) { return block_of(size); }

static char *freed(void) {
    char *p = block();
    free(p);
    return p;
}

// Avoids stdio's buffer, which would be a block too.
static char *announce(char *p, long offset) {
    char line[64];
    if (write(1, line, snprintf(line, sizeof line, "%p %ld %ld\n", (void *)p, size, offset)) < 0) _exit(2);
    return p;
}

static char *flip(char *p, long offset) {
    announce(p, offset)[offset] ^= 'A';
    return p;
}

static void churn(long bytes, long rounds) {
    while (rounds--) free(allocate(bytes));
}

// Long enough that every candidate is drawn, bar a chance of 2^-100.
static void reuse(void) { churn(size, size > 10000 ? 1000 : 25000); }

// Nor is a page that is shared with a slot which the magazine kept, or gave out so late that it has it again.
static int is_flanked(char **blocks, long count, long index) {
    int below = 0, above = 0;
    for (long i = 0; i < count * 3 / 4; i++) {
        long distance = blocks[i] - blocks[index];
        below |= distance < 0 && distance > -3 * size, above |= distance > 0 && distance < 3 * size;
    }
    // A short burst is too sparse to have such a block, and is not purged.
    return size < SMALLEST_PAGE || count < 400 || (below && above);
}

// A freed block that so many frees have followed that it has left the cache for its bag.
static char *in_bag(long bytes) {
    static char *blocks[MOST];
    long count = bytes / size + 8 < MOST ? bytes / size + 8 : MOST;
    for (long i = 0; i < count; i++) blocks[i] = allocate(size);
    for (long i = 0; i < count; i++) free(blocks[i]);
    // The first and the last page of a sub-bag are never purged.
    long chosen = count / 8;
    while (size < 10000 && (labs((long)blocks[chosen] % 65536 - 25000) > 15000 || !is_flanked(blocks, count, chosen)))
        chosen++;
    return blocks[chosen];
}

static void overflow(void) { free(flip(block(), size + number)); }
static void overflow_nul(void) { char *p = announce(block(), size); p[size] = 0; free(p); }
static void overflow_then_resize(void) { free(realloc(flip(block(), size), size + 1)); }
static void overflow_then_move(void) { free(realloc(flip(block(), size), size * 8)); }
static void overflow_after_shrinking(void) { free(flip(realloc(block_of(size + 3), size), size)); }
static void overflow_then_verify(void) { flip(block(), size); ravelin_verify(); }
static void overflow_then_exit(void) { flip(block(), size); }
static void underflow(void) { free(flip(block(), -1)); }

static void canary_copied(void) {
    char *source = block(), *p = announce(block(), 0);
    memcpy(p + size, source + size, CANARY);
    free(p);
}

// Even the same size at the same address has a new canary.
static void canary_replayed(void) {
    char *old = announce(block(), 0), *p = old, canary[CANARY];
    memcpy(canary, old + size, CANARY);
    do free(p); while ((p = allocate(size)) != old);
    memcpy(p + size, canary, CANARY);
    free(p);
}

static void canary_replayed_after_resizing(void) {
    char *p = announce(block(), 0), canary[CANARY];
    memcpy(canary, p + size, CANARY);
    if (realloc(realloc(p, size - 1), size) != p) _exit(2);
    memcpy(p + size, canary, CANARY);
    free(p);
}

// Shrinking in place leaves padding behind the canary.
static void padding_after(void) {
    char *p = realloc(block_of(size + 16), size);
    free(flip(p, size + CANARY + 1));
}

// A block that starts inside an earlier one has the same slot and a greater offset.
static void padding_before(void) {
    for (char *earlier = freed();; earlier = freed()) {
        for (int i = 0; i < 2000; i++) {
            char *p = allocate(size);
            if (p > earlier && p < earlier + size) {
                free(flip(p, -16));
                return;
            }
            free(p);
        }
    }
}

static void write_first(void) { flip(freed(), 0); reuse(); }
static void write_last(void) { flip(freed(), size - 1); reuse(); }
static void write_all(void) { memset(announce(freed(), 0), 'A', size); reuse(); }
static void write_zeroes(void) { memset(announce(freed(), 0), 0, size); reuse(); }
static void write_then_verify(void) { flip(freed(), size / 2); ravelin_verify(); }
static void write_then_exit(void) { flip(freed(), size / 2); }
static void write_in_bag(void) { flip(in_bag(number), size / 2); churn(size > 100 ? 8 : 120, 5000000); }
static void write_then_trim(void) { flip(in_bag(4 << 20), size / 2); malloc_trim(0); }
static void read_freed(void) { _exit(*(volatile char *)announce(freed(), 0)); }

static void write_after_trim(void) {
    char *p = in_bag(4 << 20);
    malloc_trim(0);
    flip(p, size / 2);
    ravelin_verify();
}

// A large block may grow where it is, but moves if it shrinks far.
static void move_away(char *p) {
    if (realloc(p, size > 65536 ? 1 : size * 8) == p) _exit(2);
}

static void write_after_move(void) {
    char *p = block();
    move_away(p);
    flip(p, size / 2);
    ravelin_verify();
}

// Nothing is freed, so the slot stays in the delay queue, where only the patrol looks.
static void write_then_allocate(void) {
    flip(freed(), size - 1);
    for (long i = 0; i < number; i++) allocate(size);
}

static void write_then_churn(void) { flip(freed(), size - 1); churn(size, number); }

static void write_then_calloc(void) {
    flip(freed(), 0);
    for (int i = 0; i < MOST; i++) calloc(1, size);
}

static void *free_it(void *p) { free(p); return NULL; }

static void double_free(void) { free(announce(freed(), 0)); }
static void double_free_later(void) { char *p = announce(freed(), 0); allocate(size); free(p); }
static void resize_freed(void) { free(realloc(announce(freed(), 0), size)); }

static void free_after_move(void) {
    char *p = announce(block(), 0);
    move_away(p);
    free(p);
}

static void double_free_elsewhere(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, free_it, announce(freed(), 0));
    pthread_join(thread, NULL);
}

static void free_inside(void) { free(announce(block(), number) + number); }
static void free_inside_freed(void) { free(announce(freed() + 16, 0)); }
static void free_stack(void) { _Alignas(16) char local[32]; free(announce(local, 0)); }
static void free_static(void) { static _Alignas(16) char global[32]; free(announce(global, 0)); }
static void free_unreadable(void) { free(announce(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0), 0)); }
static void free_wild(void) { free(announce((char *)0x4141414141414140, 0)); }
static void free_wrong_size(void) { free_sized(announce(block(), size - 1), size - 1); }
static void free_wrong_alignment(void) { free_aligned_sized(announce(block(), 1L << 30), 1L << 30, size); }

// With `abort=off`: neither damaged slot may ever be handed out again.
static void go_on(void) {
    char *overflowed = flip(block(), size), *dangling = flip(freed(), 0);
    free(overflowed);
    reuse();
    for (int i = 0; i < (size > 10000 ? 200 : MOST); i++) {
        char *p = allocate(size);
        if (labs(p - overflowed) < size || labs(p - dangling) < size) _exit(3);
        free(p);
    }
    _exit(ravelin_verify() == 0 ? 0 : 4);
}

#define CASE(name) {#name, name}
static const struct { const char *name; void (*commit)(void); } CASES[] = {
    CASE(overflow), CASE(overflow_nul), CASE(overflow_then_resize), CASE(overflow_then_move),
    CASE(overflow_after_shrinking), CASE(overflow_then_verify), CASE(overflow_then_exit), CASE(underflow),
    CASE(padding_after), CASE(padding_before), CASE(write_first), CASE(write_last), CASE(write_all),
    CASE(write_zeroes), CASE(write_then_verify), CASE(write_then_exit), CASE(write_in_bag),
    CASE(write_then_trim), CASE(write_after_trim), CASE(write_after_move), CASE(write_then_allocate),
    CASE(write_then_calloc), CASE(read_freed), CASE(double_free), CASE(double_free_later), CASE(resize_freed),
    CASE(free_after_move), CASE(double_free_elsewhere), CASE(free_inside),
    CASE(free_inside_freed), CASE(free_stack), CASE(free_static), CASE(free_unreadable), CASE(free_wild),
    CASE(free_wrong_size), CASE(free_wrong_alignment), CASE(go_on), CASE(canary_copied),
    CASE(write_then_churn), CASE(canary_replayed), CASE(canary_replayed_after_resizing),
};

int main(int argc, char **argv) {
    if (argc < 5) return 2;
    prctl(PR_SET_DUMPABLE, 0);
    size = atol(argv[2]);
    alignment = atol(argv[3]);
    number = argc > 5 ? atol(argv[5]) : 0;
    // The first calls of a thread and of a size class take the slow way.
    if (strcmp(argv[4], "warm") == 0) {
        churn(1, 50);
        churn(size, 40);
    }
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        if (strcmp(CASES[i].name, argv[1]) == 0) {
            CASES[i].commit();
            return 0;
        }
    }
    return 2;
}

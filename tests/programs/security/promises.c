// The rows of the threat model's first table: promises CASE SEED SIZE...
// Commits the bug once for each size, in a child, and prints "SIZE,MOMENT,ENDING". The ending is the kind of
// report, "fault", or what the case returned.
#define _GNU_SOURCE
#include <assert.h>
#include <malloc.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((weak)) void free_sized(void *, size_t);
__attribute__((weak)) size_t ravelin_verify(void);
__attribute__((weak)) void *new_one(size_t) __asm__("_Znwm");
__attribute__((weak)) void *new_array(size_t) __asm__("_Znam");
__attribute__((weak)) void delete_one(void *) __asm__("_ZdlPv");
__attribute__((weak)) void delete_sized(void *, size_t) __asm__("_ZdlPvm");

enum { WORD = 8, KEPT = 64, DATA = 'D' };
enum { MALLOC, CALLOC, GROWN, ALIGNED, WAYS };
static const char UNNOTICED[] = "unnoticed";

// The parent reads this once the child has ended.
static struct { const char *volatile moment, *volatile ending; } *shared;
static size_t size, way;
static char *kept[KEPT];

static size_t below(size_t limit) { return (size_t)random() % limit; }
static void at(const char *moment) { shared->moment = moment; }

static char *from_one_site(void) {
    switch (way) {
    case CALLOC: return calloc(1, size);
    case GROWN: return size ? realloc(malloc(size / 2 + 1), size) : realloc(NULL, 0);
    case ALIGNED: return aligned_alloc(64, size);
    default: return malloc(size);
    }
}

// Two calls make a call site, so all blocks are in one bucket.
static char *block(void) {
    char *p = from_one_site();
    assert(p);
    return p;
}

static char *filled(void) { return memset(block(), DATA, size); }

static char *freed(char *p) {
    free(p);
    return p;
}

static size_t count_nonzero(const char *p) {
    size_t count = 0;
    if (*p || memcmp(p, p + 1, size - 1))
        for (size_t i = 0; i < size; i++) count += p[i] != 0;
    return count;
}

// Replaces blocks at random, and leaves some live.
static void traffic(size_t rounds) {
    while (rounds--) {
        char **place = &kept[below(size > 20000 ? 8 : KEPT)];
        free(*place);
        *place = block();
    }
}

static void end_traffic(void) {
    for (size_t i = 0; i < KEPT; i++) free(kept[i]);
}

static char *owner_of(const char *address) {
    for (size_t i = 0; i < KEPT; i++)
        if (kept[i] && (size_t)(address - kept[i]) < size) return kept[i];
    return NULL;
}

static const char *release(void *p) {
    at("free");
    free(p);
    return UNNOTICED;
}

static const char *release_or_resize(void *p) {
    at("free");
    free(below(2) ? p : realloc(p, size + 1));
    return UNNOTICED;
}

// Allocates until a new block has the address. A slot that is not drawn meanwhile is checked where it waits.
static const char *reuse(const char *address) {
    at("later");
    for (size_t round = 0; round < (size > 10000 ? 1000 : 25000); round++)
        if ((size_t)(address - freed(block())) < size) return "reused";
    ravelin_verify();
    return UNNOTICED;
}

// A pointer to a block that was freed two sweeps ago, with new blocks around that hold data.
static char *swept(void) {
    char *stale = freed(filled());
    for (int sweep = 0; sweep < 2; sweep++) {
        traffic(size > 20000 ? 20 : 200);
        malloc_trim(0);
    }
    for (size_t round = 0; round < (size > 20000 ? 4 : 300); round++) filled();
    return stale;
}

static const char *free_inside(void) { return release(block() + 1 + below(size)); }

static const char *free_foreign(void) {
    char *page = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *const pointers[] = {page, (char *)&page, (char *)kept, (char *)size, (char *)-size};
    return release(pointers[below(sizeof pointers / sizeof *pointers)]);
}

static const char *free_twice(void) { return release_or_resize(freed(block())); }

static const char *free_twice_late(void) {
    char *stale = freed(block());
    traffic(200);
    int is_taken = owner_of(stale) == stale;
    release(stale);
    return is_taken ? "taken" : UNNOTICED;
}

static const char *free_twice_after_sweeps(void) { return release(swept()); }

// The attacker allocates until the slot has a new block.
static const char *free_twice_after_a_spray(void) {
    way = MALLOC;
    char *stale = freed(block()), *victim;
    while ((size_t)labs((victim = block()) - stale) >= size) free(victim);
    release(stale);
    return victim == stale ? "taken" : UNNOTICED;
}

static const char *wrong_size(void) {
    size_t wrong = below(2) ? size + 1 : size - 1;
    int is_new = below(2);
    void *p = is_new ? new_one(size) : malloc(size);
    at("free");
    (is_new ? delete_sized : free_sized)(p, wrong);
    return UNNOTICED;
}

static const char *wrong_kind(void) {
    size_t mix = below(4);
    void *p = mix == 0 ? malloc(size) : mix == 1 ? new_one(size) : new_array(size);
    at("free");
    if (mix == 3) delete_sized(p, 1);
    else (mix == 1 ? free : delete_one)(p);
    // Only a block that was really freed can be freed twice.
    at("later");
    free(p);
    return UNNOTICED;
}

static const char *overflow(void) {
    char *p = filled();
    at("access");
    memset(p + size, below(2) ? 'A' : 0, 1 + below(below(2) ? WORD : 64));
    return release_or_resize(p);
}

static const char *overflow_by_a_high_byte(void) {
    char *p = block();
    p[size] = (char)(0x80 | below(0x80));
    return release(p);
}

static const char *underflow(void) {
    char *p = block();
    at("access");
    p[-1 - (long)below(WORD)] ^= (char)(1 + below(255));
    return release_or_resize(p);
}

// The block is never freed, so only the checks of new blocks can notice.
static const char *spill(void) {
    end_traffic();
    char *p = block();
    at("access");
    memset(p, 'A', size * 2 + below(size * 2));
    at("later");
    for (size_t round = 0; round < (size > 10000 ? 40 : 600); round++)
        if (count_nonzero(block())) return "inherited";
    return UNNOTICED;
}

static const char *write_into_another_block(void) {
    char *p = block(), *other = block();
    p[other - p + (long)below(size)] = 'A';
    free(other);
    release(p);
    ravelin_verify();
    return UNNOTICED;
}

static const char *write_freed(void) {
    char *stale = freed(block()) + below(size);
    at("access");
    *stale ^= (char)(1 + below(255));
    return reuse(stale);
}

static const char *write_freed_late(void) {
    char *stale = freed(block()) + below(size);
    traffic(200);
    at("access");
    *stale ^= 'A';
    at("later");
    int is_taken = owner_of(stale) != NULL;
    end_traffic();
    ravelin_verify();
    return is_taken ? "taken" : UNNOTICED;
}

static const char *write_after_sweeps(void) {
    char *stale = swept();
    at("access");
    stale[below(size)] ^= 'A';
    at("later");
    traffic(100);
    malloc_trim(0);
    return UNNOTICED;
}

static const char *zero_freed(void) {
    char *stale = freed(block());
    at("access");
    memset(stale, 0, size < WORD ? WORD : size);
    return reuse(stale + size / 2);
}

static const char *zero_a_freed_byte(void) {
    char *stale = freed(block()) + below(size);
    int is_changed = *stale != 0;
    *stale = 0;
    at(is_changed ? "canary" : "later");
    ravelin_verify();
    return is_changed ? "missed" : UNNOTICED;
}

static const char *found_in(const char *stale) {
    at("access");
    size_t count = count_nonzero(stale);
    return count == 0 ? "zeroes" : count < WORD ? "canary" : "data";
}

static const char *read_freed(void) { return found_in(freed(filled())); }
static const char *read_after_sweeps(void) { return found_in(swept()); }

static const char *read_past_the_end(void) {
    volatile char *p = block();
    (void)p[size + below(WORD)];
    return release((char *)p);
}

static const char *touch(volatile char *address) {
    at("access");
    if (below(2)) *address = 0;
    else (void)*address;
    return UNNOTICED;
}

static const char *touch_freed(void) {
    char *stale = freed(block());
    kept[0] = block();
    return touch(stale + below(size));
}

// Whatever size the program meant has wrapped to zero.
static const char *touch_empty(void) {
    size = 0;
    return touch(below(4) ? block() : new_array(0));
}

static const char *copy(void) {
    size_t mistake = below(4);
    char *good = malloc(size + 1), *bad = mistake < 2 ? block() : freed(block());
    at("access");
    if (mistake % 2) memcpy(good, bad, size + (mistake < 2));
    else memcpy(bad, good, size + (mistake < 2));
    return UNNOTICED;
}

static const char *read_new(void) {
    for (size_t round = 0; round < (size > 10000 ? 12 : 400); round++) {
        char *p = block();
        if (count_nonzero(p)) return "data";
        free(memset(p, DATA, size));
    }
    char *regrown = realloc(realloc(filled(), size / 2 + 1), size);
    return count_nonzero(regrown) == size / 2 + 1 ? "zeroes" : "data";
}

static const char *overflow_a_field(void) {
    char *p = block();
    memset(p, 'A', size / 2 + 1);
    return release(p);
}

#define CASE(name) {#name, name}
static const struct { const char *name, *(*commit)(void); } CASES[] = {
    CASE(free_inside), CASE(free_foreign), CASE(free_twice), CASE(free_twice_late), CASE(free_twice_after_a_spray),
    CASE(wrong_size), CASE(wrong_kind), CASE(overflow), CASE(overflow_by_a_high_byte), CASE(underflow), CASE(spill),
    CASE(write_into_another_block), CASE(write_freed), CASE(write_freed_late), CASE(zero_freed),
    CASE(zero_a_freed_byte), CASE(read_freed), CASE(read_past_the_end), CASE(touch_freed), CASE(touch_empty),
    CASE(copy), CASE(read_new), CASE(overflow_a_field), CASE(free_twice_after_sweeps), CASE(write_after_sweeps),
    CASE(read_after_sweeps),
};

static void try_in_a_child(const char *(*commit)(void)) {
    int ends[2], status;
    char said[4096] = "", kind[64] = "exit", line[200];
    unsigned seed = (unsigned)random();
    assert(pipe(ends) == 0);
    at("before");
    shared->ending = NULL;
    if (fork() == 0) {
        dup2(ends[1], STDERR_FILENO);
        srandom(seed);
        way = below(WAYS);
        // Half of the heaps are new, and the rest have live and freed neighbours.
        traffic(below(2) * below(size > 20000 ? 12 : 300));
        shared->ending = commit();
        _exit(0);
    }
    close(ends[1]);
    assert(wait(&status) > 0 && read(ends[0], said, sizeof said - 1) >= 0);
    close(ends[0]);
    int is_fault = WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV;
    int is_report = sscanf(said, "ravelin: %63[^:]", kind) == 1;
    const char *ending = is_report ? kind : is_fault ? "fault" : shared->ending ? shared->ending : kind;
    // Stdio's buffer would be a block too.
    assert(write(1, line, snprintf(line, sizeof line, "%zu,%s,%s\n", size, shared->moment, ending)) > 0);
}

int main(int argc, char **argv) {
    prctl(PR_SET_DUMPABLE, 0);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    srandom((unsigned)atol(argv[2]));
    // The heap starts here, once for all children.
    free(malloc(1));
    for (size_t index = 0; index < sizeof CASES / sizeof *CASES; index++)
        for (int word = 3; word < argc && strcmp(CASES[index].name, argv[1]) == 0; word++) {
            size = (size_t)atol(argv[word]);
            try_in_a_child(CASES[index].commit);
        }
    return 0;
}

/* Where pages lie, what they cost the kernel, and what a block inherits with them. */
#define _GNU_SOURCE
#include "exercise.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { GUARD_INSTALL = 102, ANY_ADVICE = -1 };

static int is_zero(const char *block, size_t size) { return !block[0] && !memcmp(block, block + 1, size - 1); }

/* The kernel answers with an error where a program would fault. */
static int faults(const void *address) {
    static int ends[2];
    char byte;
    if (!ends[1]) CHECK(pipe(ends) == 0);
    return write(ends[1], address, 1) != 1 || read(ends[0], &byte, 1) != 1;
}

static long page_faults(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_minflt;
}

/* The bytes of the mappings that have a flag, and that hold `address` unless that is null. */
static long flagged(const char *flag, const void *address) {
    static char line[512], buffer[4096];
    FILE *list = fopen("/proc/self/smaps", "r");
    CHECK(list && setvbuf(list, buffer, _IOFBF, sizeof buffer) == 0);
    long bytes = 0;
    for (uintptr_t start = 0, end = 0, one, other; fgets(line, sizeof line, list);) {
        if (sscanf(line, "%lx-%lx ", &one, &other) == 2) start = one, end = other;
        int holds = !address || (start <= (uintptr_t)address && (uintptr_t)address < end);
        if (holds && strncmp(line, "VmFlags:", 8) == 0 && strstr(line, flag)) bytes += end - start;
    }
    fclose(list);
    return bytes;
}

static void answer_with_success(int advice) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, advice, 0, advice != ANY_ADVICE),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}) == 0);
}

/* Leaves data where only a purge would remove it: in the middle of a block, and in what a block leaves. */
static void new_blocks_are_zero(void) {
    const size_t sizes[] = {5000, 100000, 600 * KIB, 1100 * KIB, 3 * MIB};
    for (const size_t *size = sizes; size < sizes + COUNT(sizes); size++)
        for (int round = 0; round < 24; round++) {
            char *block = calloc(1, *size);
            CHECK(block && is_zero(block, *size));
            block[*size / 2] = block[*size / 8 * 7] = 1;
            if (round % 3 == 0) CHECK(block = realloc(block, *size / 4 * 3));
            if (round % 6 == 0) CHECK(block = realloc(block, *size));
            free(block);
            if (round == 20) malloc_trim(0);
        }
    CHECK(ravelin_verify() == 0);
}

static void advice_is_ignored_from_the_start(void) {
    answer_with_success(ANY_ADVICE);
    execl("/proc/self/exe", "filtered", "new_blocks_are_zero", (char *)NULL);
    CHECK(0);
}

static void advice_is_ignored_later(void) {
    new_blocks_are_zero();
    answer_with_success(MADV_DONTNEED);
    new_blocks_are_zero();
    answer_with_success(ANY_ADVICE);
    new_blocks_are_zero();
}

/* As an emulator whose own pages are bigger: the kernel's checks are there, but a short purge does nothing. */
static void short_purges_are_ignored(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 5),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, getpagesize() - 1, 3, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 4 * getpagesize() - 1, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}) == 0);
    new_blocks_are_zero();
}

/* A kernel may lack the advice. The whole last page is meant, also where the block ends inside it. */
static void mark(char *block, size_t size, int how) {
    const int advice[] = {MADV_WIPEONFORK, MADV_DONTFORK, MADV_DONTDUMP, GUARD_INSTALL};
    if (how < 4) madvise(block, size, advice[how]);
    if (how == 4) mlock(block, size);
    if (how > 4) CHECK(mprotect(block, size, how == 5 ? PROT_READ : PROT_NONE) == 0);
}

static void marks_are_not_inherited(void) {
    for (int round = 0; round < 56; round++) {
        size_t size = 1280 * KIB + round % 2 * 100;
        char *marked = memset(aligned_alloc(getpagesize(), size), 1, size);
        mark(marked, size, round % 7);
        CHECK(ravelin_verify() == 0);
        free(marked);
        char *later = round % 4 < 2 ? malloc(size) : aligned_alloc(getpagesize(), size);
        CHECK(later && is_zero(later, size));
        memset(later, 1, size);
        const char *flags[] = {" wf", " dc", " dd", " lo"};
        for (size_t i = 0; round >= 42 && i < COUNT(flags); i++) CHECK(!flagged(flags[i], later + size / 2));
        free(later);
    }
}

/* The advice takes the canary, or its page. */
static void emptied_blocks_can_be_used_and_freed(void) {
    const int advice[] = {MADV_DONTNEED, MADV_WIPEONFORK, MADV_DONTFORK};
    for (size_t i = 0; i < COUNT(advice); i++) {
        size_t size = 1280 * KIB + 100;
        char *block = memset(aligned_alloc(getpagesize(), size), 1, size);
        int status;
        madvise(block, size, advice[i]);
        if (fork() == 0) {
            free(advice[i] == MADV_DONTFORK ? block : memset(block, 2, size));
            _exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
        free(memset(block, 3, size));
    }
}

static void *keeps_blocks(void *nothing) {
    for (int i = 0; i < 1500; i++) {
        free(aligned_alloc(getpagesize(), 140 * KIB));
        CHECK(malloc(140 * KIB) && malloc(140 * KIB));
    }
    return nothing;
}

static void a_growing_heap_leaves_no_seams(void) {
    long before = mappings();
    pthread_t other;
    CHECK(pthread_create(&other, NULL, keeps_blocks, NULL) == 0);
    keeps_blocks(NULL);
    CHECK(pthread_join(other, NULL) == 0);
    AT_MOST(mappings() - before, 100);
}

/* Whether a page is part of a huge one, which counts against a cgroup in full. Only root is told. */
static int lies_in_a_huge_page(const void *address) {
    int pages = open("/proc/self/pagemap", O_RDONLY), frames = open("/proc/kpageflags", O_RDONLY);
    uint64_t entry = 0, flags = 0;
    if (pread(pages, &entry, 8, (uintptr_t)address / getpagesize() * 8) == 8 &&
        pread(frames, &flags, 8, (entry & ((1ul << 55) - 1)) * 8) != 8)
        flags = 0;
    close(pages), close(frames);
    return flags >> 22 & 1;
}

static void trimmed_memory_stays_away(void) {
    enum { BLOCKS = 400000, ONE_IN = 4000 };
    char **blocks = filled(BLOCKS * sizeof *blocks);
    long before = resident(), huge = 0;
    for (int i = 0; i < BLOCKS; i++) blocks[i] = filled(200);
    for (int i = 0; i < BLOCKS; i++)
        if (i % ONE_IN) free(blocks[i]);
    malloc_trim(0);
    AT_MOST(resident() - before, 16 * MIB);
    /* With this flag the kernel does not collapse pages, even where huge ones are always on. */
    int has_huge_pages = access("/sys/kernel/mm/transparent_hugepage/enabled", F_OK) == 0;
    for (int i = 0; i < BLOCKS; i += ONE_IN) {
        CHECK(!has_huge_pages || i % (10 * ONE_IN) || flagged(" nh", blocks[i]));
        huge += lies_in_a_huge_page(blocks[i]);
    }
    /* A split can fail while the kernel holds the page. */
    AT_MOST(huge, 20);
}

/* Prints in MiB how far a slot, a large block and a huge one lie from libc, and from each other. */
static void distances(void) {
    intptr_t slot = (intptr_t)malloc(100), large = (intptr_t)malloc(2 * MIB), huge = (intptr_t)malloc(40 * MIB);
    const intptr_t libc = (intptr_t)stdout, all[] = {libc - slot, libc - large, libc - huge, slot - large, large - huge};
    for (size_t i = 0; i < COUNT(all); i++) printf("%ld\n", all[i] / MIB);
    for (long away = 2 * MIB; away < 64 * MIB; away *= 2)
        CHECK(faults((char *)slot + 4 * away) && faults((char *)slot - 4 * away) && faults((char *)large - away));
}

static void mappings_stay_within_the_budget(void) {
    enum { BLOCKS = 6000, BUDGET = 1000, CONSTANT = 100 };
    static char *blocks[BLOCKS];
    long before = mappings();
    unsigned seed = 1;
    for (int i = 0; i < BLOCKS; i++) CHECK(blocks[i] = malloc(140000));
    for (int i = 0; i < BLOCKS; i += 2) free(blocks[i]), blocks[i] = NULL;
    AT_MOST(mappings() - before, BUDGET + CONSTANT);
    for (int step = 1; step <= 12000; step++) {
        char **block = &blocks[rand_r(&seed) % BLOCKS];
        size_t size = (140000 << rand_r(&seed) % 6) + rand_r(&seed) % 100000;
        if (step % 3) free(*block), *block = NULL;
        if (step % 7) CHECK(*block = realloc(*block, size));
        if (step % 7) **block = 1;
        if (step % 2000 == 0) AT_MOST(mappings() - before, BUDGET + CONSTANT);
    }
    long mapped = stats().mapped_bytes;
    for (int i = 0; i < BLOCKS; i++) free(blocks[i]);
    AT_MOST(stats().mapped_bytes, mapped / 2);
}

static void churn_takes_no_faults(void) {
    for (int i = 0; i < 100; i++) CHECK(malloc(140000));
    for (int i = 0; i < 100; i++) free(filled(300 * KIB));
    long before = page_faults();
    for (int i = 0; i < 1000; i++) {
        char *block = filled(300 * KIB);
        free(block);
        CHECK(faults(block));
    }
    AT_MOST(page_faults() - before, 3000);
}

/* Without guards, a block can spill into its neighbours' addresses while they have no block. */
static void spills_reach_no_new_block(void) {
    enum { SIZE = 200 * KIB, BLOCKS = 40 };
    char *blocks[BLOCKS];
    long spilled = 0;
    for (int i = 0; i < BLOCKS; i++) blocks[i] = filled(SIZE);
    for (int i = 1; i < BLOCKS; i += 2) free(blocks[i]);
    for (int i = 0; i < BLOCKS; i += 2)
        for (char *at = blocks[i] + SIZE; at < blocks[i] + 2 * SIZE && !faults(at); at += KIB) *at = 1, spilled++;
    CHECK(spilled > BLOCKS / 4 * SIZE / KIB);
    for (int i = 0; i < BLOCKS; i++) CHECK(is_zero(calloc(1, SIZE), SIZE));
}

static void writes_before_an_aligned_block(void) {
    char *block = aligned_alloc(getpagesize(), 2 * MIB);
    block[-8] = 1;
    free(block);
}

/* The byte is written in a child, which must not get past its `free`. */
static void no_write_before_a_large_block_passes(void) {
    const size_t sizes[] = {1100 * KIB, 2 * MIB, 40 * MIB}, aligns[] = {16, 64, 4096, 2 * MIB};
    for (int round = 0; round < 96; round++) {
        if (round == 48)
            for (int i = 0; i < 40; i++) free(filled(sizes[i % 2]));
        int status;
        if (fork() == 0) {
            size_t size = sizes[round % 3];
            char *block = aligned_alloc(aligns[round / 3 % 4], size);
            CHECK(block && prctl(PR_SET_DUMPABLE, 0) == 0 && close(2) == 0);
            block[-1 - round % 8] = 5;
            if (round % 5 == 0) _exit(!realloc(block, size + 8));
            free(block);
            _exit(0);
        }
        CHECK(wait(&status) > 0 && WIFSIGNALED(status));
    }
}

/* The oldest block is checked last, so a report of its overflow shows that the others were passed. */
static void overflows_behind_closed_blocks(void) {
    char *oldest = malloc(2 * MIB);
    for (int round = 0; round < 8; round++) {
        size_t size = 1280 * KIB + round % 2 * 100;
        char *block = aligned_alloc(getpagesize() << round / 2, size);
        CHECK(block && mprotect(block, size, PROT_NONE) == 0);
    }
    CHECK(oldest && ravelin_verify() == 0);
    oldest[2 * MIB] ^= 1;
}

static void rests_with_closed_blocks(void) {
    overflows_behind_closed_blocks();
    sleep(30);
}

static void the_commit_charge_follows_the_blocks(void) {
    long before = flagged(" ac", NULL);
    for (int i = 0; i < 40; i++) {
        char *block = malloc((i % 2 ? 60 : 12) * MIB);
        CHECK(block && realloc(memset(block, 1, 100000), (i % 4 < 2 ? 100000 : 2 * MIB)));
    }
    CHECK(realloc(filled(200 * MIB), 50 * MIB));
    malloc_trim(0);
    AT_MOST(flagged(" ac", NULL) - before, (20 * 2 + 50 + 40) * MIB);
}

/* Between the small buffers, one grows far. */
static void grown_buffers_take_addresses_in_proportion(void) {
    long before = address_space();
    for (int i = 0; i < 2000; i++) {
        char *buffer = NULL;
        for (long size = 9 * KIB; size <= (i % 50 ? 72 * KIB : 4 * MIB); size *= 2)
            CHECK((buffer = realloc(buffer, size)) && memset(buffer, 1, size));
        if (i % 50 == 0) free(buffer);
    }
    AT_MOST(address_space() - before, 2000 * 72 * KIB * 8);
}

static void a_huge_block_grows_where_it_is(void) {
    char *block = malloc(40 * MIB), *next = malloc(40 * MIB);
    long before = address_space();
    CHECK(block && next && realloc(block, 400 * MIB) == block && realloc(next, 500 * MIB) == next);
    AT_MOST(address_space() - before, 830 * MIB);
}

static void one_home_makes_way_for_the_other(void) {
    static void *blocks[8000];
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 4; i++) blocks[i] = filled(6 * MIB);
        for (int i = 0; i < 4; i++) free(blocks[i]);
    }
    long with_buffers = resident();
    CHECK(with_buffers > 20 * MIB);
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(4000);
    long with_slots = resident();
    AT_MOST(with_slots, with_buffers + 16 * MIB);
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    filled(100 * MIB);
    AT_MOST(resident(), 120 * MIB);
}

static void barely_used_slots_stay_small(void) {
    static char *stacks[500];
    unsigned seed = 1;
    long before = resident();
    for (int round = 0; round < 20000; round++) {
        char **stack = &stacks[rand_r(&seed) % COUNT(stacks)];
        free(*stack);
        CHECK(*stack = malloc(60 * KIB));
        (*stack)[60 * KIB - 100] = 1;
    }
    AT_MOST(resident() - before, COUNT(stacks) * 7 * getpagesize());
}

CASES(CASE(new_blocks_are_zero), CASE(advice_is_ignored_from_the_start), CASE(advice_is_ignored_later),
      CASE(short_purges_are_ignored), CASE(marks_are_not_inherited), CASE(trimmed_memory_stays_away), CASE(distances),
      CASE(mappings_stay_within_the_budget), CASE(churn_takes_no_faults), CASE(spills_reach_no_new_block),
      CASE(writes_before_an_aligned_block), CASE(the_commit_charge_follows_the_blocks),
      CASE(grown_buffers_take_addresses_in_proportion), CASE(a_huge_block_grows_where_it_is),
      CASE(one_home_makes_way_for_the_other), CASE(barely_used_slots_stay_small),
      CASE(no_write_before_a_large_block_passes), CASE(overflows_behind_closed_blocks),
      CASE(rests_with_closed_blocks), CASE(emptied_blocks_can_be_used_and_freed), CASE(a_growing_heap_leaves_no_seams))

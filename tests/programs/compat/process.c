/* Start-up, privileges, signals and core dumps. */
#define _GNU_SOURCE
#include "gauge.h"

#include <malloc.h>
#include <ravelin.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#ifdef OPTIONS
const char *ravelin_options = OPTIONS;
#endif

static void starts(void) {
    churn(1000);
    CHECK(malloc_usable_size(malloc(1)) == 1);
}

static void start_up_allocates_nothing(void) { CHECK(mallinfo2().arena == 0); }

static void is_privileged(void) {
    CHECK(getauxval(AT_SECURE) && getenv("RAVELIN_OPTIONS"));
    starts();
}

/* The kernel treats a program as setgid if its group is not the real one. */
static void becomes_privileged(void) {
    CHECK(setegid(getgid() + 1) == 0);
    execl("/proc/self/exe", "privileged", "is_privileged", (char *)NULL);
    CHECK(0);
}

static sigjmp_buf recovery;
static void recover(int signal) { siglongjmp(recovery, signal); }

static void keeps_its_own_fault_handler(void) {
    struct sigaction old, own = {.sa_handler = recover};
    churn(1000);
    CHECK(sigaction(SIGSEGV, &own, &old) == 0 && old.sa_handler == SIG_DFL);
    volatile char *freed = filled(3 * MIB), *fenced = valloc(getpagesize());
    free((char *)freed);
    /* As a collector does with pages of its own blocks. */
    CHECK(mprotect((char *)fenced, getpagesize(), PROT_NONE) == 0);
    churn(5000), malloc_trim(0);
    if (!sigsetjmp(recovery, 1)) CHECK(*fenced && 0);
    if (!sigsetjmp(recovery, 1)) CHECK(*freed && 0);
    CHECK(mprotect((char *)fenced, getpagesize(), PROT_READ | PROT_WRITE) == 0);
    free((char *)fenced);
}

/* Calls `visit` for each readable anonymous mapping, and says whether a core dump would hold it. */
static void each_mapping(void (*visit)(const char *start, const char *end, int dumped)) {
    char line[512], access[8] = "";
    unsigned long start = 0, end = 0, from, to;
    int special = 0;
    FILE *file = fopen("/proc/self/smaps", "r");
    while (fgets(line, sizeof line, file)) {
        if (sscanf(line, "%lx-%lx %7s", &from, &to, access) == 3)
            start = from, end = to, special = strstr(line, "[v") || (strchr(line, '/') && access[1] != 'w');
        if (strncmp(line, "VmFlags:", 8) == 0 && access[0] == 'r' && !special)
            visit((char *)start, (char *)end, !strstr(line, " dd"));
    }
}

/* The key's pages are the only ones that are left out. They start with the round keys, 16 bytes each. */
static const volatile char *keys;
static long copies, dumped_bytes;

static int is_readable(const char *page) {
    if (sigsetjmp(recovery, 1)) return 0;
    return *(const volatile char *)page, 1;
}

static void find_keys(const char *start, const char *end, int dumped) {
    if (!dumped) keys = start;
    else dumped_bytes += end - start;
}

static void count_copies(const char *start, const char *end, int dumped) {
    for (const char *page = start; dumped && page < end; page += getpagesize()) {
        if (!is_readable(page)) continue;
        for (const char *at = page; at <= page + getpagesize() - 16; at += 4) {
            for (int round = 0; *(const int *)at && round < 11; round++) {
                int same = 0;
                while (same < 16 && at[same] == keys[16 * round + same]) same++;
                copies += same == 16;
            }
        }
    }
}

static void core_dump_is_small_and_has_no_key(void) {
    signal(SIGSEGV, recover);
    churn(1000);
    each_mapping(find_keys);
    CHECK(keys);
    each_mapping(count_copies);
    AT_MOST(copies, 0);
    AT_MOST(dumped_bytes - resident(), 16 * MIB);
}

CASES(CASE(starts), CASE(start_up_allocates_nothing), CASE(is_privileged), CASE(becomes_privileged),
      CASE(keeps_its_own_fault_handler), CASE(core_dump_is_small_and_has_no_key))

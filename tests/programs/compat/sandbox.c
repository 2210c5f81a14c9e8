/* Services that install a seccomp filter once they have started. Any call that it does not list kills them. */
#define _GNU_SOURCE
#include "exercise.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { THREADS = 4, END = -1 };

/* What glibc's malloc calls, apart from `madvise`, and then what this program needs for itself. */
#define USUAL_CALLS                                                                                      \
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_futex, SYS_write, SYS_clone, SYS_wait4, \
        SYS_set_robust_list, SYS_exit_group

/* Gives every thread one verdict for the listed calls, and another for the rest. */
static void confine(const int *calls, unsigned listed, unsigned rest) {
    struct sock_filter rules[64] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    unsigned short count = 1;
    for (; *calls != END; calls++) {
        rules[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, *calls, 0, 1);
        rules[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
    }
    rules[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, rest);
    struct sock_fprog filter = {count, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0);
}

static pthread_barrier_t step;

/* The peaks make the threads wait for locks, and the heap grow, age and shrink. */
static void *serves(void *unused) {
    pthread_barrier_wait(&step), pthread_barrier_wait(&step);
    for (int peak = 0; peak < 3; peak++) {
        void *blocks[4000];
        for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(i % 40 ? 40 << peak : 100 * KIB);
        for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
        churn(500);
    }
    /* A thread's exit makes calls of its own, so it waits for ever instead. */
    pthread_barrier_wait(&step), pthread_barrier_wait(&step);
    return unused;
}

static void serve_with_only(const int *calls) {
    pthread_barrier_init(&step, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) spawn(serves, NULL, MIB);
    pthread_barrier_wait(&step);
    confine(calls, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    pthread_barrier_wait(&step), pthread_barrier_wait(&step);
    pid_t child = fork();
    CHECK(exercise() == 0);
    if (child != 0) reap(child);
}

static void makes_only_glibcs_calls(void) { serve_with_only((int[]){USUAL_CALLS, SYS_madvise, END}); }
static void makes_no_madvise(void) { serve_with_only((int[]){USUAL_CALLS, END}); }

static void exercises(void) { CHECK(exercise() == 0); }

static void starts_without_madvise(void) {
    confine((int[]){SYS_madvise, END}, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    execl("/proc/self/exe", "confined", "exercises", (char *)NULL);
    CHECK(0);
}

CASES(CASE(makes_only_glibcs_calls), CASE(makes_no_madvise), CASE(exercises), CASE(starts_without_madvise))

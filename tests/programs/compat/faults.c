/* faults LIBRARY: runs a workload on the library again and again, failing its Nth system call, and then
 * every call from the Nth on. Prints the calls of a run in which none fails.
 *
 * A seccomp filter hands each call of the children to the main thread, from `execve` on. */
#define _GNU_SOURCE
#include "exercise.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { SURVIVED = 16, GOT_NULL = 1, COUNTED_A_SKIP = 2, NO_HEAP = 4 };

static const char *library;
static atomic_int listener = -1;

/* One run. The child waits for the main thread at each call, so the two threads take turns with these. */
static struct {
    atomic_long first, last, calls;
    atomic_int error;
    atomic_bool weakened;
    atomic_ulong start, end, unprotected;
} run;
static bool seen[1024];

static void find_library(pid_t child) {
    char line[1024];
    unsigned long start, end;
    snprintf(line, sizeof line, "/proc/%d/maps", child);
    FILE *maps = fopen(line, "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "libravelin") && strstr(line, " r-xp ") && sscanf(line, "%lx-%lx", &start, &end) == 2)
            run.start = start, run.end = end;
    fclose(maps);
}

static bool is_last_resort_of_a_defence(const struct seccomp_data *call) {
    return call->nr == SYS_madvise && call->args[2] == MADV_DONTDUMP;
}

static bool takes_access(const struct seccomp_data *call) {
    return (call->nr == SYS_mprotect && !(call->args[2] & PROT_WRITE)) ||
           (call->nr == SYS_mmap && call->args[3] & MAP_FIXED);
}

/* A marker, a new mapping and an `mprotect` each do the work of another that failed. */
static bool makes_fault(const struct seccomp_data *call, unsigned long address) {
    enum { GUARD_INSTALL = 102 };
    return address - call->args[0] < call->args[1] &&
           (call->nr == SYS_munmap || (call->nr == SYS_madvise && call->args[2] == GUARD_INSTALL) ||
            takes_access(call));
}

static void supervise(void) {
    while (listener < 0) usleep(100);
    for (;;) {
        struct seccomp_notif request = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) continue;
        struct seccomp_notif_resp response = {.id = request.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        const struct seccomp_data *call = &request.data;
        /* The loader protects the relocated data of each library before any of them runs. */
        if (!run.end && call->nr == SYS_mprotect) find_library(request.pid);
        if (call->instruction_pointer >= run.start && call->instruction_pointer < run.end) {
            if (run.last == 0) seen[call->nr] = true;
            if (++run.calls >= run.first && run.calls <= run.last) {
                response = (struct seccomp_notif_resp){.id = request.id, .error = -run.error};
                if (is_last_resort_of_a_defence(call)) run.weakened = true;
                if (takes_access(call)) run.unprotected = call->args[0];
            } else if (makes_fault(call, run.unprotected)) {
                run.unprotected = 0;
            }
        }
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
    }
}

static int attempt(long first, long last, int error) {
    run.first = first, run.last = last, run.error = error, run.calls = run.weakened = run.start = run.end = 0;
    run.unprotected = 0;
    pid_t child = vfork();
    if (child == 0) execl("/proc/self/exe", "victim", (char *)NULL), _exit(127);
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    int outcome = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    if ((outcome & ~7) != SURVIVED || ((run.weakened || run.unprotected) && !(outcome & (COUNTED_A_SKIP | NO_HEAP)))) {
        fprintf(stderr, "calls %ld to %ld failed with %d: status %#x\n", first, last, error, status);
        _exit(1);
    }
    return outcome;
}

static void *drive(void *unused) {
    struct sock_filter all[] = {BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)};
    CHECK(setenv("LD_PRELOAD", library, 1) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                       &(struct sock_fprog){COUNT(all), all});
    CHECK(listener >= 0 && attempt(0, 0, 0) == SURVIVED);
    long calls = run.calls;
    int outcomes = 0;
    for (long nth = 1; nth <= calls; nth++)
        outcomes |= attempt(nth, nth, ENOMEM) | attempt(nth, 1L << 40, nth % 2 ? EPERM : ENOSYS);
    CHECK(outcomes == (SURVIVED | GOT_NULL | COUNTED_A_SKIP | NO_HEAP));
    fprintf(stderr, "%ld calls\n", calls);
    for (size_t number = 0; number < COUNT(seen); number++)
        if (seen[number]) dprintf(1, "%zu\n", number);
    _exit(0);
    return unused;
}

int main(int argc, char **argv) {
    if (argc == 1) {
        int failed = exercise();
        struct ravelin_stats now = stats();
        return SURVIVED | (failed ? GOT_NULL : 0) | (now.guards_skipped ? COUNTED_A_SKIP : 0) |
               (now.guards_skipped + now.guards_placed ? 0 : NO_HEAP);
    }
    library = argv[1];
    alarm(600);
    spawn(drive, NULL, MIB);
    supervise();
}

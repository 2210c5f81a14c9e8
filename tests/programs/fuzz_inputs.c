/* Runs each argument as one input of a fuzzer, and prints it first. */
#include <malloc.h>
#include <pthread.h>
#include <ravelin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* A compiler that traces accesses would call these before each. */
RAVELIN_FUZZ_TRACE_ACCESSES

#ifdef CAMPAIGN
/* The sign of a fuzzer. Without it, the inputs are taken for replays. */
void LLVMFuzzerMutate(void) {}
#endif

static char *kept;
static int runs;
static volatile sig_atomic_t alarms;

static void *churn(void *unused) {
    for (int round = 0; round < 20000; round++) free(memset(malloc(round % 300), 1, round % 300));
    return unused;
}

static void *write_after_free(void *block) {
    free(block);
    *(char *)block = 0;
    return NULL;
}

static void allocate_in_handler(int signal) {
    (void)signal;
    free(malloc(100));
    alarms++;
}

static int test(const unsigned char *data, size_t size) {
#define IS(name) (size == strlen(name) && memcmp(data, name, size) == 0)
    pthread_t threads[4];
    if (IS("lazy") && !kept) kept = malloc(24);
    if (IS("replace")) kept = realloc(kept, 24);
    if (IS("leak")) kept = malloc(24);
    if (IS("overflow-kept")) kept[24] = 0;
    if (IS("free-kept")) free(kept);
    if (IS("write-kept")) kept[0] = 0;
    if (IS("oversized")) return malloc((size_t)1 << 40) == NULL;
    if (IS("creep"))
        while (malloc(1000)) {}
    if (IS("stale-realloc")) {
        char *old = malloc(24);
        kept = realloc(old, 25);
        old[0] = 0;
    }
    if (IS("stale-big")) write_after_free(malloc(5 << 20));
    if (IS("stale-in-thread")) {
        pthread_create(threads, NULL, write_after_free, malloc(24));
        pthread_join(threads[0], NULL);
    }
    if (IS("threads-and-fork")) {
        for (int index = 0; index < 4; index++) pthread_create(threads + index, NULL, churn, NULL);
        int status = 1;
        if (fork() == 0) _exit(churn(NULL) != NULL);
        wait(&status);
        for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
        return status;
    }
    if (IS("alarms")) {
        signal(SIGALRM, allocate_in_handler);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
        while (alarms < 100) churn(NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    }
    if (IS("mallinfo")) {
        size_t before = mallinfo2().uordblks;
        void *small = malloc(50000), *big = malloc(3 << 20);
        size_t gained = mallinfo2().uordblks - before;
        free(small), free(big);
        return gained < 50000 + (3 << 20) || gained > 4 << 20 || mallinfo2().uordblks != before;
    }
    if (IS("read-past")) return ((volatile char *)malloc(32))[32];
    if (IS("read-before")) return ((volatile char *)malloc(32))[-1];
    if (IS("read-input")) return ((const volatile unsigned char *)data)[size];
    if (IS("copy-past")) return memcpy(malloc(40), malloc(32), size + 24) == NULL;
    if (IS("overflow-short")) ((char *)malloc(30))[30] = 0;
    if (IS("late-read-freed"))
        for (int count = 0; count < 100; count++) free(malloc(8));
    if (IS("read-freed") || IS("late-read-freed")) {
        volatile char *block = malloc(32);
        free((void *)block);
        return block[0];
    }
    if (IS("load-past")) __sanitizer_cov_load1((char *)malloc(13) + 13);
    if (IS("load-astride")) __sanitizer_cov_load8((char *)malloc(13) + 6);
    if (IS("load-last-word")) __sanitizer_cov_load8((char *)malloc(13) + 8);
    if (IS("load-next-word")) __sanitizer_cov_load8((char *)malloc(16) + 16);
    if (IS("store-last-word")) __sanitizer_cov_store8((char *)malloc(13) + 8);
    if (IS("count")) return ++runs;
    if (IS("churn")) churn(NULL);
    return 0;
}

RAVELIN_FUZZ_TARGET(test);

int main(int count, char **inputs) {
    setbuf(stdout, NULL);
    for (int index = 1; index < count; index++) {
        printf("%s", inputs[index]);
        printf("=%d ", LLVMFuzzerTestOneInput((unsigned char *)inputs[index], strlen(inputs[index])));
    }
}

/* Correct programs, whose threads are stopped at awkward moments. Each checks that exact searches took place. */
#include "common.h"

#include <linux/io_uring.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/select.h>
#include <time.h>

static atomic_int is_over, progress;

static void *churn_until_over(void *unused) {
    while (!is_over) churn(100, 2000);
    return unused;
}

static void *nothing(void *unused) { return unused; }

/* Repeats `step` while another thread brings about 20 searches. */
static void beside_searches(void (*step)(void)) {
    pthread_t churner = spawn(churn_until_over, NULL);
    size_t steps = 0;
    for (time_t began = time(NULL); searches() < 20 || steps < 20; steps++) step(), CHECK(time(NULL) < began + 100);
    is_over = 1;
    pthread_join(churner, NULL);
}

static void start_some_threads(void) {
    pthread_t threads[8];
    pthread_attr_t smallest;
    pthread_attr_init(&smallest);
    pthread_attr_setstacksize(&smallest, PTHREAD_STACK_MIN);
    /* Such a thread starts with every signal blocked, and waits for its parent. */
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    pthread_attr_setaffinity_np(&smallest, sizeof cores, &cores);
    for (int i = 0; i < 8; i++) CHECK(pthread_create(&threads[i], i % 2 ? &smallest : NULL, nothing, NULL) == 0);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
}

static void threads_come_and_go(void) { beside_searches(start_some_threads); }

static void unmap_and_close(void) {
    char *pages = memset(map(1 << 20, 0), 1, 1 << 20);
    void *library = dlopen("libm.so.6", RTLD_NOW);
    CHECK(library && mprotect(pages, 1 << 19, PROT_NONE) == 0 && munmap(pages, 1 << 20) == 0 && dlclose(library) == 0);
}

static void mappings_come_and_go(void) { beside_searches(unmap_and_close); }

/* glibc has every thread follow, by the same signal. */
static void set_the_user(void) { CHECK(setuid(getuid()) == 0); }

static void users_change(void) { beside_searches(set_the_user); }

static void run_a_command(void) { CHECK(system("exit 3") == 3 << 8); }

static void commands_run(void) { beside_searches(run_a_command); }

/* The signal is blocked and pending when the new program starts, which then unblocks it. */
static void exec_with_a_stop_pending(void) {
    uint64_t own_signal = 1ul << 32, pending = 0;
    if (amount == 0) {
        CHECK(syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &own_signal, NULL, 8) == 0);
        return;
    }
    spawn(churn_until_over, NULL);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &own_signal, NULL, 8);
    while (!pending) syscall(SYS_rt_sigpending, &pending, 8);
    execl("/proc/self/exe", "stops", "exec_with_a_stop_pending", "0", NULL);
    CHECK(0);
}

static sem_t suspended;
static pthread_t mutator;

static void suspend(int signal) {
    sigset_t all_but_resume;
    sigfillset(&all_but_resume);
    sigdelset(&all_but_resume, SIGUSR2);
    int round = progress;
    sem_post(&suspended);
    while (progress == round) sigsuspend(&all_but_resume);
    sem_post(&suspended);
}

static void ignore(int signal) {}

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) {}
}

static void collect(void) {
    pthread_kill(mutator, SIGUSR1);
    await(&suspended);
    usleep(500);
    progress++;
    pthread_kill(mutator, SIGUSR2);
    await(&suspended);
}

static void own_collector(void) {
    struct sigaction action = {.sa_handler = suspend};
    sigfillset(&action.sa_mask);
    sigaction(SIGUSR1, &action, NULL);
    signal(SIGUSR2, ignore);
    mutator = spawn(churn_until_over, NULL);
    beside_searches(collect);
}

static void *await_any_signal(void *unused) {
    sigset_t all;
    int number;
    sigfillset(&all);
    CHECK(sigwait(&all, &number) == 0 && number == SIGTERM);
    return unused;
}

static void a_thread_awaits_all_signals(void) {
    block_all_signals();
    pthread_t waiter = spawn(await_any_signal, NULL);
    churn_through(5);
    pthread_kill(waiter, SIGTERM);
    pthread_join(waiter, NULL);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

/* Waits for `seconds`, and gives zero unless it was interrupted. */
static int wait_in(size_t way, double seconds) {
    double end = now() + seconds;
    struct timespec span = {seconds, (seconds - (long)seconds) * 1e9}, until = {end, (end - (long)end) * 1e9};
    switch (way) {
    case 0: return nanosleep(&span, NULL);
    case 1: return clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    case 2: return poll(NULL, 0, seconds * 1000);
    case 3: return select(0, NULL, NULL, NULL, &(struct timeval){span.tv_sec, span.tv_nsec / 1000});
    case 4: return ppoll(NULL, 0, &span, NULL);
    default: return pause();
    }
}

static atomic_int misses_allowed;

static int wait_or_retry(size_t way, double seconds) {
    int result;
    while ((result = wait_in(way, seconds)) != 0 && !is_over && misses_allowed-- > 0) {}
    return result;
}

static void *wait_twice(void *way) {
    for (double seconds = 0.125; (size_t)way != 5; seconds *= 2) {
        size_t before = searches();
        double began = now();
        CHECK(wait_or_retry((size_t)way, seconds) == 0 && now() - began >= seconds - 0.001 && seconds < 60);
        if (searches() > before + 2) break;
    }
    progress++;
    /* The program's own signal does end a wait. */
    CHECK(wait_or_retry((size_t)way, 1000) != 0 && is_over);
    return NULL;
}

static void waits_go_on(void) {
    enum { WAYS = 6 };
    pthread_t waiters[WAYS];
    signal(SIGUSR1, ignore);
    for (size_t way = 0; way < WAYS; way++) waiters[way] = spawn(wait_twice, (void *)way);
    while (progress < WAYS) churn_through(1);
    churn_through(3);
    is_over = 1;
    for (size_t way = 0; way < WAYS; way++)
        while (pthread_kill(waiters[way], SIGUSR1), usleep(1000), pthread_tryjoin_np(waiters[way], NULL) != 0) {}
}

/* Where the call must be looked up, a wait that begins in the instant of a stop is missed. */
static void most_waits_go_on(void) {
    misses_allowed = 3;
    waits_go_on();
}

static void mark_cleanup(void *unused) { progress++; }

static void *sleep_until_cancelled(void *unused) {
    pthread_cleanup_push(mark_cleanup, NULL);
    sleep(1000);
    pthread_cleanup_pop(0);
    return unused;
}

static void cancel_a_sleeper(void) {
    void *result;
    int before = progress;
    pthread_t sleeper = spawn(sleep_until_cancelled, NULL);
    usleep(3000);
    CHECK(pthread_cancel(sleeper) == 0 && pthread_join(sleeper, &result) == 0);
    CHECK(result == PTHREAD_CANCELED && progress == before + 1);
}

static void sleepers_are_cancelled(void) { beside_searches(cancel_a_sleeper); }

/* The kernel's polling thread is listed among the process's own, and takes no signal. */
static void kernel_workers(void) {
    struct io_uring_params parameters = {.flags = IORING_SETUP_SQPOLL};
    if (syscall(SYS_io_uring_setup, 4, &parameters) >= 0) CHECK(figure("/proc/self/status", "Threads:") == 2);
    churn_through(3);
}

static void one_thread_gets_no_signal(void) {
    int calls[] = {SYS_rt_tgsigqueueinfo, SYS_rt_sigqueueinfo, SYS_tgkill, SYS_kill};
    for (int i = 0; i < 4; i++) filter_call(calls[i], SECCOMP_RET_KILL_PROCESS);
    churn_through(3);
}

MAIN(CASE(threads_come_and_go), CASE(mappings_come_and_go), CASE(users_change), CASE(commands_run),
     CASE(exec_with_a_stop_pending), CASE(own_collector), CASE(a_thread_awaits_all_signals), CASE(waits_go_on),
     CASE(most_waits_go_on), CASE(sleepers_are_cancelled), CASE(kernel_workers), CASE(one_thread_gets_no_signal))

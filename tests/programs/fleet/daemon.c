/* What daemons do to their descriptors, and then a heap bug. Usage: daemon STEP... */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void free_twice(long times) {
    char *block = malloc(40);
    free(block);
    for (long i = 0; i < times; i++) free(block);
}

static void overflow(void) {
    char *block = malloc(12);
    block[12] ^= 1;
    free(block);
}

static void use_after_free(void) {
    volatile char *block = malloc(12);
    free((void *)block);
    *block = 1;
}

static void become_stderr(int descriptor) {
    assert(dup2(descriptor, 2) == 2);
    close(descriptor);
}

static void fill_pipe_as_stderr(void) {
    int ends[2];
    assert(pipe2(ends, O_NONBLOCK) == 0);
    while (write(ends[1], "x", 1) == 1) {}
    fcntl(ends[1], F_SETFL, 0);
    become_stderr(ends[1]);
}

/* Returns in a child. The parent prints what the client on its descriptor 2 has received. */
static void accept_client_as_stderr(void) {
    int ends[2];
    char received[4096];
    close(2);
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && ends[0] == 2);
    if (fork() == 0) return;
    close(2);
    printf("received %zd\n", read(ends[1], received, sizeof received));
    exit(0);
}

static void go_on_in_child(void) {
    int status;
    if (fork() == 0) return;
    wait(&status);
    exit(status != 0);
}

/* A report must leave these as they were. */
static void check_signals_and_errno(void) {
    sigset_t blocked;
    errno = EDOM;
    free_twice(1);
    assert(errno == EDOM && sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGPIPE));
}

int main(int count, char **steps) {
    int ends[2];
    signal(SIGPIPE, SIG_DFL);
    for (int i = 1; i < count; i++) {
#define STEP(name) if (strcmp(steps[i], name) == 0)
        STEP("double-free") free_twice(1);
        else STEP("repeat") free_twice(atol(steps[++i]));
        else STEP("overflow") overflow();
        else STEP("use-after-free") use_after_free();
        else STEP("unharmed") check_signals_and_errno();
        else STEP("pid") printf("%d\n", getpid()), fflush(stdout);
        else STEP("wait") getchar();
        else STEP("fork") go_on_in_child();
        else STEP("chdir") assert(chdir("/") == 0);
        else STEP("chroot") assert(chroot("jail") == 0 && chdir("/") == 0);
        else STEP("close-others") for (int other = 3; other < 1024; other++) close(other);
        else STEP("close-stderr") close(2);
        else STEP("open-data") assert(open("data", O_RDWR | O_CREAT, 0600) >= 0);
        else STEP("data-everywhere") for (int other = 4; other < 1000; other++) dup2(3, other);
        else STEP("freopen") assert(freopen("log", "w", stderr));
        else STEP("dup2-append") become_stderr(open("log", O_WRONLY | O_CREAT | O_APPEND, 0600));
        else STEP("dup2-kept") dup2(open("log", O_WRONLY | O_CREAT, 0600), 2);
        else STEP("client") accept_client_as_stderr();
        else STEP("full-pipe") fill_pipe_as_stderr();
        else STEP("broken-pipe") assert(pipe(ends) == 0), close(ends[0]), become_stderr(ends[1]);
        else STEP("no-room") setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0});
        else return 2;
    }
    return 0;
}

/* A library that guards its lock across fork(), and says so before anything has allocated. */
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int library_handler_calls;

static void allocate(void) { library_handler_calls++, free(malloc(2 << 20)), free(malloc(100000)); }
static void take(void) { pthread_mutex_lock(&lock), allocate(); }
static void release(void) { allocate(), pthread_mutex_unlock(&lock); }

__attribute__((constructor)) static void start(void) {
    pthread_atfork(take, release, release);
    /* glibc has room for 48 handlers. Then it allocates, with its own lock held. */
    for (int i = 0; i < 100; i++) pthread_atfork(NULL, NULL, NULL);
}

void with_library_lock(void (*work)(void)) {
    pthread_mutex_lock(&lock);
    work();
    pthread_mutex_unlock(&lock);
}

/* Linked with `-z initfirst`, so that its fork handlers run while Ravelin's have the heap ready for the fork. */
#include <pthread.h>
#include <stdlib.h>

void *freed_before_fork, *freed_in_parent;

static void prepare(void) { free(freed_before_fork); }

static void in_parent(void) { free(freed_in_parent); }

__attribute__((constructor)) static void start(void) { pthread_atfork(prepare, in_parent, NULL); }

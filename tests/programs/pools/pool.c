/* ravelin_pool_*, used well and badly. Usage: pool CASE */
#include "../race.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <ravelin.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static ravelin_pool *pool;
static char trace[64];

static size_t live_blocks(void) {
    struct ravelin_stats stats = {.size = sizeof stats};
    ravelin_get_stats(&stats);
    return stats.live_blocks;
}

static void note(void *text) { strcat(trace, text); }

static char *add_note(ravelin_pool *to, const char *text) {
    char *copy = ravelin_pool_strdup(to, text);
    int error = ravelin_pool_add_cleanup(to, note, copy);
    assert(error == 0);
    return copy;
}

static void order(void) {
    size_t before = live_blocks();
    add_note(pool, "f");
    ravelin_pool *first = ravelin_pool_create(pool), *middle = ravelin_pool_create(pool);
    add_note(first, "d");
    add_note(ravelin_pool_create(first), "c");
    add_note(ravelin_pool_create(pool), "b");
    add_note(middle, "a");
    char *cancelled = add_note(pool, "x");
    add_note(pool, "e");
    for (int i = 0; i < 100; i++) add_note(pool, "");
    assert(ravelin_pool_remove_cleanup(pool, note, cancelled) == 0);
    assert(ravelin_pool_remove_cleanup(pool, note, cancelled) == ENOENT);
    ravelin_pool_destroy(middle);
    ravelin_pool_clear(pool);
    assert(live_blocks() == before);
    add_note(pool, "g");
    ravelin_pool_destroy(pool);
    assert(strcmp(trace, "abcdefg") == 0);
}

static void use_more(void *same) {
    add_note(same, "b");
    add_note(ravelin_pool_create(same), "a");
}

static void destroy(void *other) { ravelin_pool_destroy(other); }

static void busy_cleanups(void) {
    size_t before = live_blocks();
    ravelin_pool *child = ravelin_pool_create(pool);
    add_note(pool, "d");
    ravelin_pool_add_cleanup(pool, destroy, pool);
    add_note(child, "c");
    ravelin_pool_add_cleanup(child, destroy, child);
    ravelin_pool_add_cleanup(child, use_more, child);
    ravelin_pool_destroy(pool);
    assert(strcmp(trace, "abcd") == 0 && live_blocks() == before);
}

static void *nest_deeply(void *unused) {
    size_t before = live_blocks();
    ravelin_pool *inner = pool;
    for (int depth = 0; depth < 20000; depth++) ravelin_pool_alloc(inner = ravelin_pool_create(inner), 1);
    ravelin_pool_clear(pool);
    assert(live_blocks() == before);
    return unused;
}

static void *make_children(void *unused) {
    for (int round = 0; round < 20000; round++) {
        ravelin_pool *child;
        IN_RACE(child = ravelin_pool_create(pool));
        ravelin_pool_alloc(child, 40);
        if (round % 100 != 0) ravelin_pool_destroy(child);
    }
    return unused;
}

static void in_threads(void *(*work)(void *), int count) {
    pthread_t threads[4];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    for (int i = 0; i < count; i++) pthread_create(&threads[i], &small, work, NULL);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void deep(void) { in_threads(nest_deeply, 1); }

static void siblings(void) {
    for (int attempt = 0; attempt < 100 && meetings == 0; attempt++) {
        in_threads(make_children, 4);
        size_t before = live_blocks();
        ravelin_pool_clear(pool);
        assert(live_blocks() == before - 4 * 200);
    }
    assert(meetings > 0);
}

static void bad_arguments(void) {
    assert(!ravelin_pool_alloc(pool, SIZE_MAX) && errno == ENOMEM);
    assert(!ravelin_pool_alloc(NULL, 1) && errno == EINVAL);
    assert(!ravelin_pool_calloc(pool, SIZE_MAX / 2 + 2, 2) && errno == ENOMEM);
    assert(!ravelin_pool_strdup(pool, NULL) && errno == EINVAL);
    assert(ravelin_pool_add_cleanup(pool, NULL, NULL) == EINVAL);
    assert(ravelin_pool_alloc(pool, 0) != ravelin_pool_alloc(pool, 0));
    ravelin_pool_clear(NULL);
    ravelin_pool_destroy(NULL);
}

static void wiped(void) {
    char *secret = ravelin_pool_strdup(pool, "hunter2");
    ravelin_pool_clear(pool);
    assert(memcmp(secret, "\0\0\0\0\0\0\0", 8) == 0);
}

static void overflow(void) {
    ravelin_pool_strdup(ravelin_pool_create(pool), "abc")[4] = 0;
    ravelin_pool_clear(pool);
}

static void write_after_clear(void) {
    char *stale = ravelin_pool_alloc(pool, 40);
    ravelin_pool_clear(pool);
    stale[8] = 'x';
    for (int i = 0; i < 10000; i++) ravelin_pool_alloc(pool, 40), ravelin_pool_clear(pool);
}

static void destroy_after_many_reuses(void) {
    ravelin_pool_destroy(pool);
    for (int use = 1; use < 1 << 16; use++) ravelin_pool_destroy(ravelin_pool_create(NULL));
    ravelin_pool_create(NULL);
    ravelin_pool_destroy(pool);
}

static void destroy_twice(void) {
    ravelin_pool_destroy(pool);
    ravelin_pool_create(NULL);
    ravelin_pool_destroy(pool);
}

static void stale_child(void) {
    ravelin_pool *child = ravelin_pool_create(pool);
    ravelin_pool_clear(pool);
    ravelin_pool_alloc(child, 1);
}

static void forged(void) {
    void **fake = calloc(1, 512);
    fake[0] = fake;
    ravelin_pool_clear((ravelin_pool *)fake);
}

/* With reports that do not abort: the lists must survive the loss of every byte around the objects. */
static void trampled(void) {
    enum { COUNT = 500 };
    static char *objects[COUNT];
    size_t before = live_blocks();
    ravelin_pool *child = ravelin_pool_create(pool);
    ravelin_pool_add_cleanup(child, note, "ran");
    for (int i = 0; i < COUNT; i++) objects[i] = ravelin_pool_alloc(i % 2 ? pool : child, (size_t)i + 1);
    assert(live_blocks() == before + COUNT);
    for (int i = 0; i < COUNT; i++) memset(objects[i], 0x41, (size_t)i + 1 + 8);
    ravelin_pool_destroy(pool);
    assert(strcmp(trace, "ran") == 0 && live_blocks() == before);
    struct ravelin_stats stats = {.size = sizeof stats};
    ravelin_get_stats(&stats);
    // Damage between two blocks is reported once, for both.
    assert(stats.violations > COUNT / 2 && stats.violations <= COUNT);
}

int main(int argc, char **argv) {
    assert(argc == 2);
    pool = ravelin_pool_create(NULL);
#define CASE(name) if (strcmp(argv[1], #name) == 0) return name(), 0
    CASE(order);
    CASE(busy_cleanups);
    CASE(deep);
    CASE(siblings);
    CASE(bad_arguments);
    CASE(wiped);
    CASE(overflow);
    CASE(write_after_clear);
    CASE(destroy_twice);
    CASE(destroy_after_many_reuses);
    CASE(stale_child);
    CASE(forged);
    CASE(trampled);
    return 2;
}

/* Preloaded into nginx: writes one byte past an object in one of nginx's own pools, and exits.
 * Usage: OVERFLOW="POOL_SIZE OBJECT_SIZE" */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* nginx exports these for its modules. */
void *ngx_create_pool(size_t size, void *log);
void *ngx_pnalloc(void *pool, size_t size);
void ngx_destroy_pool(void *pool);

__attribute__((constructor)) static void overflow(void) {
    static size_t quiet_log[32];
    size_t pool_size, size;
    if (sscanf(getenv("OVERFLOW"), "%zu %zu", &pool_size, &size) != 2) _exit(2);
    void *pool = ngx_create_pool(pool_size, quiet_log);
    ((char *)ngx_pnalloc(pool, size))[size] = 'x';
    ngx_destroy_pool(pool);
    _exit(0);
}

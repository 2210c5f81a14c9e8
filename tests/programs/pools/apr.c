/* An ordinary APR program, which knows nothing of Ravelin. Usage: apr CASE */
#include <apr_general.h>
#include <apr_strings.h>
#include <apr_thread_proc.h>
#include <assert.h>
#include <malloc.h>
#include <string.h>

static apr_pool_t *pool;

static apr_pool_t *child_of(apr_pool_t *parent) {
    apr_pool_t *child;
    apr_pool_create(&child, parent);
    return child;
}

static void overflow(void) {
    char *name = apr_palloc(pool, 16);
    apr_pstrdup(pool, "guest");
    strcpy(name, "0123456789abcdefroot");
    apr_pool_clear(pool);
}

static void overflow_of_formatted_text(void) {
    strcat(apr_psprintf(pool, "%d", 12345), "6");
    apr_pool_clear(pool);
}

/* APR destroys a grandchild by a call that no library can interpose. */
static void overflow_in_grandchild(void) {
    apr_pstrdup(child_of(child_of(pool)), "abc")[4] = 0;
    apr_pool_destroy(pool);
}

static void write_after_clear(void) {
    char *stale = apr_palloc(pool, 40);
    apr_pool_clear(pool);
    stale[8] = 'x';
    for (int i = 0; i < 10000; i++) apr_palloc(pool, 40), apr_pool_clear(pool);
}

static void formats(void) {
    static char expected[5000];
    for (int width = 0; width < 4990; width += width < 1100 ? 1 : 97) {
        int len = snprintf(expected, sizeof expected, "%*s|%.1f", width, "", 2.5);
        char *text = apr_psprintf(pool, "%*s|%.1f", width, "", 2.5);
        assert(strcmp(text, expected) == 0 && malloc_usable_size(text) == (size_t)len + 1);
    }
    assert(*apr_psprintf(pool, "%s", "") == 0);
}

static int cleanups;

static apr_status_t read_text(void *text) {
    cleanups += strcmp(text, "still here") == 0;
    return APR_SUCCESS;
}

static apr_status_t destroy(void *other) {
    apr_pool_destroy(other);
    return APR_SUCCESS;
}

static void lifetimes(void) {
    apr_pool_t *other = child_of(NULL);
    char *texts[] = {apr_pstrdup(pool, "still here"), apr_pstrdup(child_of(child_of(pool)), "still here"),
                     apr_pstrdup(other, "still here")};
    for (int i = 0; i < 3; i++) apr_pool_cleanup_register(pool, texts[i], read_text, apr_pool_cleanup_null);
    apr_pool_cleanup_register(pool, other, destroy, apr_pool_cleanup_null);
    for (int i = 0; i < 3; i++) assert(malloc_usable_size(texts[i]) == 11);
    apr_pool_clear(pool);
    assert(cleanups == 3);
    for (int i = 0; i < 3; i++) assert(malloc_usable_size(texts[i]) == 0 && strcmp(texts[i], "still here") != 0);
}

/* The child runs APR's cleanups before it reads its arguments, and the parent waits after its last one. */
static void subprocess(void) {
    apr_procattr_t *attributes;
    apr_proc_t *process = apr_palloc(pool, sizeof *process);
    const char *arguments[] = {"echo", apr_pstrdup(pool, "from a pool"), NULL};
    apr_procattr_create(&attributes, pool);
    apr_procattr_cmdtype_set(attributes, APR_PROGRAM_PATH);
    apr_proc_create(process, "echo", arguments, NULL, attributes, pool);
    apr_pool_note_subprocess(pool, process, APR_JUST_WAIT);
    apr_pool_clear(pool);
    puts("waited");
}

static void *work(apr_thread_t *thread, void *unused) {
    for (int round = 0; round < 5000; round++) {
        apr_pool_t *request = child_of(pool);
        char *text = apr_psprintf(child_of(child_of(request)), "%d", round);
        assert(malloc_usable_size(text) > 0 && apr_atoi64(text) == round);
        apr_pool_destroy(request);
    }
    apr_thread_exit(thread, APR_SUCCESS);
    return unused;
}

static void threads(void) {
    apr_thread_t *all[4];
    apr_status_t status;
    for (int i = 0; i < 4; i++) apr_thread_create(&all[i], NULL, work, NULL, pool);
    for (int i = 0; i < 4; i++) apr_thread_join(&status, all[i]);
}

static int aborts;

static int count_abort(int status) { return aborts += status == APR_ENOMEM; }

/* Under a memory limit of some megabytes. */
static void out_of_memory(void) {
    assert(apr_palloc(pool, (apr_size_t)-1) == NULL);
    apr_pool_abort_set(count_abort, pool);
    assert(apr_psprintf(pool, "%*s", 64 << 20, "") == NULL && aborts == 1);
    while (apr_palloc(pool, 32)) {}
    assert(aborts == 2);
    apr_pool_clear(pool);
    assert(apr_palloc(pool, 32) != NULL);
}

int run(const char *name) {
    apr_initialize();
    pool = child_of(NULL);
#define CASE(function) if (strcmp(name, #function) == 0) return function(), apr_terminate(), 0
    CASE(overflow);
    CASE(overflow_of_formatted_text);
    CASE(overflow_in_grandchild);
    CASE(write_after_clear);
    CASE(formats);
    CASE(lifetimes);
    CASE(subprocess);
    CASE(threads);
    CASE(out_of_memory);
    return 2;
}

int main(int argc, char **argv) { return argc == 2 ? run(argv[1]) : 2; }

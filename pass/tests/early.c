// In a static program, ifunc resolvers run before there is thread-local storage.
#include <sys/auxv.h>

static int succeed(void) { return 0; }
static int fail(void) { return 1; }
static __attribute__((noinline)) int has_pages(void) { return getauxval(AT_PAGESZ) != 0; }
static int (*resolve(void))(void) { return has_pages() ? succeed : fail; }
int chosen(void) __attribute__((ifunc("resolve")));

int main(void) { return chosen(); }

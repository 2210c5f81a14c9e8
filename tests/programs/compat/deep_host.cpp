// deep_host FUNCTION PLUG-IN [BUG]: opens the plug-in with RTLD_DEEPBIND, and passes blocks both ways.
#define HOST
#include "check.h"
#include "deep_plugin.cpp"

#include <dlfcn.h>

extern "C" const char *whose(void) { return "host"; }

template <class Result> static Result call(void *plugin, const char *name) {
    return reinterpret_cast<Result (*)()>(dlsym(plugin, name))();
}

static bool libc_has_one_writable_mapping() {
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[4096]; fgets(line, sizeof line, maps);) count += strstr(line, "/libc.so") && strstr(line, " rw");
    return fclose(maps) == 0 && count == 1;
}

int main(int argc, char **argv) {
    void *earlier[COUNT(ways)];
    for (size_t i = 0; i < COUNT(ways); i++) earlier[i] = ways[i].make(100);

    const int mode = RTLD_LAZY | RTLD_DEEPBIND;
    CHECK(!dlopen("no such library", RTLD_LAZY) && strstr(dlerror(), "no such library"));
    void *plugin = strcmp(argv[1], "dlopen") == 0 ? dlopen(argv[2], mode) : dlmopen(LM_ID_BASE, argv[2], mode);
    if (!plugin) return fputs(dlerror(), stderr), 1;
    CHECK(strcmp(call<const char *>(plugin, "whose_is_bound"), "plug-in") == 0);
    const Way *theirs = call<const Way *>(plugin, "plugin_ways");

    for (size_t i = 0; i < COUNT(ways); i++) {
        theirs[i].release(earlier[i], 100);
        for (size_t size = 0; size < 4 * MIB; size = 7 * size + 3) {
            theirs[i].release(memset(ways[i].make(size), 1, size), size);
            ways[i].release(memset(theirs[i].make(size), 1, size), size);
        }
    }
    CHECK(libc_has_one_writable_mapping());

    if (argc > 3 && strcmp(argv[3], "overflow") == 0) {
        char *block = static_cast<char *>(theirs[0].make(20));
        block[20] ^= 1;
        theirs[0].release(block, 20);
    } else if (argc > 3) {
        operator delete(operator new(20), 40);
    }
}

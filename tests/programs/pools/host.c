/* Runs apr.c as a plug-in, whose libapr nothing else can see. Usage: host PLUGIN CASE */
#include <dlfcn.h>

int main(int argc, char **argv) {
    void *plugin = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : 0;
    return plugin ? ((int (*)(const char *))dlsym(plugin, "run"))(argv[2]) : 2;
}

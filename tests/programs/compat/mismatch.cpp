// What real programs get wrong, and get away with on glibc.
#include "check.h"

#include <new>

int main(int, char **argv) {
    if (strcmp(argv[1], "size") == 0) ::operator delete(::operator new(48), 16);
    if (strcmp(argv[1], "new-free") == 0) free(::operator new(48));
    if (strcmp(argv[1], "malloc-delete") == 0) ::operator delete(malloc(48), 48);
    if (strcmp(argv[1], "array-delete") == 0) ::operator delete(::operator new[](48), 1);
}

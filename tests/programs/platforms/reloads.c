// On Windows: loads, runs and unloads a library again and again, which must use up no slot of TLS.
#include <stdio.h>
#include <windows.h>

static DWORD first_free_slot(void) {
    DWORD slot = TlsAlloc();
    return TlsFree(slot), slot;
}

int main(int count, char **arguments) {
    DWORD after_first = 0;
    for (int round = 0; round < 5; round++) {
        HMODULE library = LoadLibraryA(arguments[1]);
        if (!library || GetProcAddress(library, "run")() != 0 || !FreeLibrary(library)) return 2;
        if (GetModuleHandleA(arguments[1])) return 3;
        if (round == 0) after_first = first_free_slot();
    }
    printf("%lu slots lost\n", first_free_slot() - after_first);
}

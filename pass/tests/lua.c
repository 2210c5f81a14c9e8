// Runs one Lua script: the lua-src crate has the library but no interpreter.
// With a second argument it also prints the number of pools.
#include <lauxlib.h>
#include <lualib.h>

#include "../../capi/include/ravelin.h"

#pragma weak ravelin_get_stats

int main(int argc, char **argv) {
    lua_State *lua = luaL_newstate();
    if (argc < 2 || !lua)
        return 2;
    luaL_openlibs(lua);
    int failed = luaL_dofile(lua, argv[1]);
    if (failed)
        fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    lua_close(lua);
    struct ravelin_stats stats = {.size = sizeof stats};
    if (argc > 2 && ravelin_get_stats && ravelin_get_stats(&stats) == 0)
        fprintf(stderr, "%zu\n", stats.typed_pools);
    return failed;
}

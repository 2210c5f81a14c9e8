// Runs one Lua script: the lua-src crate has the library but no interpreter.
#include <lauxlib.h>
#include <lualib.h>

__attribute__((weak)) size_t distinct_tokens(void);

int main(int argc, char **argv) {
    lua_State *lua = luaL_newstate();
    if (argc != 2 || !lua)
        return 2;
    luaL_openlibs(lua);
    int failed = luaL_dofile(lua, argv[1]);
    if (failed)
        fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    lua_close(lua);
    if (distinct_tokens)
        fprintf(stderr, "%zu\n", distinct_tokens());
    return failed;
}

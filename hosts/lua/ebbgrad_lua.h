/* For an application that runs Lua itself, and passes tensors to and from its scripts.
 *
 * Each lua_State gets one context, which lua_close frees with all of its tensors. Like Lua's own
 * API, the functions that say so raise Lua errors.
 */
#ifndef EBBGRAD_LUA_H
#define EBBGRAD_LUA_H

#include <ebbgrad/ebbgrad.h>

struct lua_State;

/* The module's opener, for luaL_requiref(lua, "ebbgrad", luaopen_ebbgrad, 0). */
EBB_API int luaopen_ebbgrad(struct lua_State *lua);

/* The context in which to make tensors for this state, or NULL before the module is opened. */
EBB_API ebb_context *ebb_lua_context(struct lua_State *lua);

/* Consumes `x` and pushes it, with no copy; EBB_NONE becomes nil. Raises the context's pending
 * error, and clears it. Raises for a handle that is invalid or of another context. */
EBB_API void ebb_lua_push(struct lua_State *lua, ebb_tensor x);

/* A temporary for the tensor at a stack index, which stays valid when Lua lets go of it. EBB_NONE
 * if the value is no tensor, or was freed. It raises nothing. */
EBB_API ebb_tensor ebb_lua_to_tensor(struct lua_State *lua, int index);

#endif

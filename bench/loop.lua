-- The Lua side of loop.c: loop.lua SIDE PASSES. It frees nothing by hand.
local ebb = require "ebbgrad"

local side = tonumber(arg[1])
local x = ebb.ones {side, side}
for _ = 1, tonumber(arg[2]) do
    local y = (x + x) * x -- luacheck: ignore 211
end

-- What differs among Lua 5.1 to 5.4 and LuaJIT.
local test, expect, application = ...
local ebb = require "ebbgrad"

local has_integers = _VERSION >= "Lua 5.3"

-- For syntax that older versions cannot parse.
local function run(source, ...)
    return assert((rawget(_G, "loadstring") or load)(source))(...)
end

local function long(value)
    return ebb.tensor(value, {dtype = "int64"})
end

test("an integer comes out exactly, or not at all", function()
    local odd = long(2 ^ 53) + 1
    expect.equal((odd - long(2 ^ 53)):item(), 1)
    assert(long(2 ^ 60):item() == 2 ^ 60 and long(-2 ^ 63):item() == -2 ^ 63)
    if has_integers then
        expect.equal(tostring(odd:item()), "9007199254740993")
    else
        expect.error("cannot hold the integer 9007199254740993", odd.item, odd)
        expect.error("cannot hold the integer 9007199254740993", odd.totable, odd)
    end
    expect.error("has no dimension 1099511627776", odd.size, odd, 2 ^ 40)
    for _, number in ipairs {0 / 0, 1 / 0, 2 ^ 63, 0.5} do
        expect.error("must be an integer", ebb.manual_seed, number)
    end
end)

test("a whole double is an integer only where Lua has no others", function()
    local x, zero = long {3}, 0
    expect.equal((x * 2.0):dtype(), has_integers and "float32" or "int64")
    expect.equal({(x * 2):dtype(), (x * 2 ^ 70):dtype()}, {"int64", "float32"})
    expect.equal((x + -zero):dtype(), "int64")
    local negative_zero = -1 / math.huge
    assert(1 / (ebb.ones {1} * negative_zero):item() < 0)
    assert(1 / ebb.tensor {negative_zero}:item() < 0)
end)

test("each newer operator is a method too", function()
    local x = long {7}
    local expected = {3, 2, 15, 5, -8}
    local function check(results)
        for place, value in ipairs(expected) do expect.equal(results[place], {value}) end
    end
    check {
        x:floor_divide(2), x:bitwise_and(2), x:bitwise_or(8), x:bitwise_xor(2), x:bitwise_not(),
    }
    if has_integers then
        check(run("local x = ... return {x // 2, x & 2, x | 8, x ~ 2, ~x}", x))
    end
end)

if _VERSION >= "Lua 5.4" then
    test("a to-be-closed tensor goes with its block, on an error too", function()
        expect.error("stop", run, "local x <close> = ... error('stop')", ebb.ones {1000})
        assert(ebb.memory.stats().live_bytes == 0)
    end)
else
    test("a warning goes to the global warn, if there is one", function()
        local messages = {}
        local function loop()
            local function is_short(x) return ebb.tensor(#x < 2) end
            ebb.while_loop(is_short, function(x) return ebb.cat({x, x}, 1) end, long {0})
        end
        rawset(_G, "warn", function(message) messages[#messages + 1] = message end)
        loop()
        rawset(_G, "warn", nil)
        loop()
        expect.equal(#messages, 1)
    end)
end

test("a call lets go of what it held, with no collection", function()
    local yes, x = ebb.tensor(true), ebb.ones {1000}
    local function same(value) return value end
    collectgarbage("stop")
    local before = application.handles()
    ebb.cond(yes, same, same, x):free()
    local after = application.handles()
    collectgarbage("restart")
    expect.equal(after, before + 1) -- the argument that `same` got
end)

test("an error value crosses compiled code, the runtime and a coroutine", function()
    local x, token, calls = ebb.parameter(ebb.ones {1}), {}, 0
    local remove = x:register_hook(function()
        calls = calls + 1
        for index = 1, 100 do
            if index == 100 and calls % 2 == 0 then error(token) end
        end
    end)
    coroutine.wrap(function()
        for pass = 1, 300 do
            local succeeded, raised = pcall(x.backward, x * 2)
            assert(succeeded == (pass % 2 == 1) and (succeeded or raised == token))
        end
    end)()
    remove()
    expect.equal(x:grad(), {300})
end)

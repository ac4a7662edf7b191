local test, expect, application = ...
local ebb = require "ebbgrad"

local MEBIBYTE = 1 << 20

local function resident_bytes()
    local status <close> = assert(io.open("/proc/self/status"))
    return tonumber(status:read("a"):match("VmRSS:%s*(%d+)")) * 1024
end

test("a loop that frees nothing holds only a few tensors", function()
    local x = ebb.ones {1024, 1024}
    ebb.memory.reset_peak()
    for _ = 1, 100 do
        local y = (x + x) * x
        assert(y:numel() == x:numel())
    end
    assert(ebb.memory.stats().peak_bytes < 21 * MEBIBYTE)
end)

test("an allocation that would fail collects first", function()
    collectgarbage("stop")
    application.reserve()
    local second = application.reserve()
    collectgarbage("restart")
    expect.error("out of memory", application.reserve)
    second:free()
end)

test("resident size stays near the peak, and trim returns it", function()
    ebb.memory.trim()
    ebb.memory.reset_peak()
    math.randomseed(1)
    local start, most, scalars = resident_bytes(), 0, {}
    for step = 1, 500 do
        scalars[step] = ebb.ones({math.random(MEBIBYTE // 40, 4 * MEBIBYTE)})[1]:clone()
        most = math.max(most, resident_bytes())
    end
    assert(most - start < 1.5 * ebb.memory.stats().peak_bytes + 16 * MEBIBYTE)
    assert(ebb.memory.stats().peak_bytes < 40 * MEBIBYTE)
    collectgarbage()
    ebb.memory.trim()
    assert(resident_bytes() - start < 10 * MEBIBYTE)
    expect.equal(scalars[1] + scalars[500], 2)
end)

test("keep mode holds what the flags release", function()
    local held = {}
    for _, mode in ipairs {"keep", "flags"} do
        ebb.memory.mode(mode)
        local h = ebb.ones({MEBIBYTE // 4}, {requires_grad = true})
        for _ = 1, 10 do
            h = h + 1
        end
        collectgarbage()
        held[mode] = ebb.memory.stats().live_bytes // MEBIBYTE
    end
    expect.equal({held.keep, held.flags, ebb.memory.mode()}, {11, 1, "flags"})
    expect.error("not a memory mode", ebb.memory.mode, "none")
end)

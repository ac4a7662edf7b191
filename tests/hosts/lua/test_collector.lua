-- How the module paces Lua's collector. Cycles are counted, and nothing is timed.
local test, expect, application = ...
local ebb = require "ebbgrad"

local MEBIBYTE = 1048576
local has_modes = _VERSION == "Lua 5.4"

local function heap_bytes()
    return collectgarbage("count") * 1024
end

-- Calls `body` with a heap of `size` small tables, and a function that counts the cycles so far.
local function with_heap(mode, size, body)
    local previous = has_modes and collectgarbage(mode)
    local tables, cycles, counting = {}, 0, true
    for index = 1, size do tables[index] = {index, index} end
    local function watch()
        application.with_finalizer(function()
            cycles = cycles + 1
            if counting then watch() end
        end)
    end
    collectgarbage()
    watch()
    body(function() return cycles end)
    counting = false
    if previous then collectgarbage(previous) end
    assert(#tables == size)
end

-- Leaves `count` tensors of a MiB to the collector.
local function litter(count)
    for _ = 1, count do ebb.ones {MEBIBYTE / 4} end
end

for _, mode in ipairs(has_modes and {"incremental", "generational"} or {"incremental"}) do
    test("a first frame collects no large heap: " .. mode, function()
        with_heap(mode, 300000, function(cycles)
            litter(8)
            expect.equal(cycles(), 0)
        end)
    end)

    test("tensor garbage stays in proportion to a large heap: " .. mode, function()
        with_heap(mode, 150000, function()
            local heap = heap_bytes()
            ebb.memory.reset_peak()
            litter(150)
            assert(ebb.memory.stats().peak_bytes < 2.5 * heap, ebb.memory.stats().peak_bytes / heap)
        end)
    end)

    test("a budget that garbage fills ends in a collection: " .. mode, function()
        with_heap(mode, 150000, function(cycles)
            ebb.memory.budget(3 * MEBIBYTE)
            for _ = 1, 5 do application.reserve(MEBIBYTE) end
            ebb.memory.budget(false)
            assert(cycles() > 0)
        end)
    end)
end

-- A tensor that lives through two minor collections is old, and waits for a major one.
test("a call runs at most one minor collection", function()
    with_heap("generational", 0, function(cycles)
        for _ = 1, 20 do ebb.ones {2 * MEBIBYTE} end
        assert(cycles() > 0 and cycles() <= 20, cycles())
    end)
end)

test("a cycle over a large heap is spread over many calls", function()
    with_heap("incremental", 300000, function()
        local probe = setmetatable({}, {__mode = "v"}) -- it is emptied when marking ends
        local function arm() probe[1] = {} end
        for _ = 1, 150 do
            arm()
            local before = ebb.memory.stats().live_bytes
            litter(1)
            if probe[1] == nil then
                -- A full collection would have freed every tensor in the same call.
                assert(ebb.memory.stats().live_bytes > before / 2)
                return
            end
        end
        error("no cycle ended")
    end)
end)

test("a large heap is not collected whole at each eviction", function()
    with_heap("incremental", 100000, function(cycles)
        local w = ebb.parameter(ebb.ones {16384})
        ebb.memory.budget(ebb.memory.stats().live_bytes + 2 * MEBIBYTE)
        local x = w * 1
        for _ = 1, 100 do x = (x:move() * w):move():cumsum(1):move():tanh() end
        x:sum():backward()
        ebb.memory.budget(false)
        assert(ebb.memory.stats().rebuilt_bytes > 0 and cycles() < 10, cycles())
    end)
end)

test("old garbage of Lua's own does not pile up behind our steps", function()
    with_heap("generational", 0, function()
        local x, recent, base, most = ebb.ones {512, 1024}, {}, heap_bytes(), 0
        for pass = 1, 600 do
            recent[pass % 8] = string.rep("x", 4000) .. pass -- it lives long enough to grow old
            local _ = x + x
            most = math.max(most, heap_bytes())
        end
        assert(#recent[0] > 4000 and most < 4 * base, most)
    end)
end)

test("a finalizer that fails under pressure unwinds none of the runtime", function()
    collectgarbage("stop")
    ebb.memory.budget(3 * MEBIBYTE)
    application.reserve(2 * MEBIBYTE)
    application.with_finalizer(function() error("from a finalizer") end)
    application.with_finalizer(function() ebb.ones {1} end)
    expect.equal(ebb.ones {MEBIBYTE / 2}:mean(), 1)
    ebb.memory.budget(false)
    local knows, running = pcall(collectgarbage, "isrunning")
    collectgarbage("restart")
    assert(not (knows and running), "the collector was restarted")
end)

test("the report, the graph and the benchmark collect, and restart no collector", function()
    local model = ebb.nn.Module(function(self, x) return self.fc(x):sin():sum() end)
    model.fc = ebb.nn.Linear(64, 64)
    collectgarbage("stop")
    local function forward() return model(ebb.ones {256, 64}) end
    local loss = forward()
    local report = ebb.memory.report()
    local graph = ebb.memory.graph(forward())
    ebb.memory.benchmark(forward, {steps = 2, budget = "1G"})
    local knows, running = pcall(collectgarbage, "isrunning")
    collectgarbage("restart")
    assert(report:find("64.0 KiB +1  fc: linear.x"), report)
    assert(graph:find("held 64.0 KiB", 1, true) and not graph:find("shared 64.0 KiB", 1, true))
    assert(loss and not (knows and running), "the collector was restarted")
end)

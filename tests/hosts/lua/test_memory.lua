local test, expect, application = ...
local ebb = require "ebbgrad"

local MEBIBYTE = 1048576

local function read_file(path)
    local file = assert(io.open(path))
    local text = file:read("*a")
    file:close()
    return text
end

local function resident_bytes()
    return tonumber(read_file("/proc/self/status"):match("VmRSS:%s*(%d+)")) * 1024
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
        scalars[step] = ebb.ones({math.random(26214, 4 * MEBIBYTE)})[1]:clone()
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
        local h = ebb.ones({MEBIBYTE / 4}, {requires_grad = true})
        for _ = 1, 10 do
            h = h + 1
        end
        collectgarbage()
        held[mode] = math.floor(ebb.memory.stats().live_bytes / MEBIBYTE)
    end
    expect.equal({held.keep, held.flags, ebb.memory.mode()}, {11, 1, "flags"})
    expect.error("not a memory mode", ebb.memory.mode, "none")
end)

local function deep_loss(x, weight)
    local h = x
    for _ = 1, 12 do
        h = ebb.tanh(ebb.linear(h, weight))
    end
    return h:sum()
end

test("a budget that is exceeded in forward or backward can be caught", function()
    local x, weight = ebb.randn {8192, 32}, (ebb.randn {32, 32} * 0.2):requires_grad_()
    deep_loss(x, weight):backward()
    local expected = weight:grad()
    weight:set_grad(nil)
    collectgarbage()
    local base = ebb.memory.stats().live_bytes

    expect.equal(ebb.memory.budget(base + MEBIBYTE / 2), false)
    expect.error("1048576 bytes were needed", deep_loss, x, weight)
    ebb.memory.budget("64M")
    local loss = deep_loss(x, weight)
    expect.equal(ebb.memory.budget(base + MEBIBYTE / 2), 64 * MEBIBYTE)
    expect.error("bytes were needed", loss.backward, loss)
    loss:free()
    collectgarbage()
    expect.equal(ebb.memory.stats().live_bytes, base)

    ebb.memory.budget(base + 6 * MEBIBYTE)
    ebb.memory.reset_peak()
    deep_loss(x, weight):backward()
    ebb.memory.budget(false)
    assert(ebb.memory.stats().peak_bytes <= base + 6 * MEBIBYTE)
    assert((weight:grad() - expected):abs():sum():item() == 0)
    expect.error('"auto" or a size', ebb.memory.budget, "12X")
end)

test("the report, the graph and a trace name the ops", function()
    local path = os.tmpname()
    ebb.memory.trace_begin()
    local loss = deep_loss(ebb.ones {2, 2}, ebb.ones {2, 2}:requires_grad_())
    ebb.memory.trace_end(path)
    local trace = read_file(path)
    os.remove(path)
    assert(trace:find('"name":"tanh"', 1, true))
    assert(ebb.memory.report():find(" 12  linear.weight\n"), ebb.memory.report())
    assert(ebb.memory.graph(loss):find("^digraph .*no_need_buffer"))
end)

test("layers are named by their paths, also after an error", function()
    local function block()
        local module = ebb.nn.Module(function(self, x) return self.fc(x):sin() end)
        module.fc = ebb.nn.Linear(256, 256)
        return module
    end
    local model = ebb.nn.Module(function(self, x) return self.rest(self.first(x)) end)
    model.first, model.rest = block(), ebb.nn.Sequential(block())
    expect.error("linear", model, ebb.ones {3})
    ebb.memory.reset_peak()
    ebb.memory.watch_peak()
    local graph = ebb.memory.graph(model(ebb.ones {4096, 256}):sum())
    ebb.memory.watch_peak(false)
    for _, label in ipairs {"linear in first.fc", "sin in first", "sin in rest.0", "sum"} do
        assert(graph:find('"' .. label .. "\\n", 1, true), label)
    end
    assert(ebb.memory.describe_peak():find("4.0 MiB  first\n", 1, true), ebb.memory.describe_peak())
end)

test("an optimizer can step in backward", function()
    local weight = ebb.ones {2}:requires_grad_()
    local optimizer = ebb.optim.SGD({weight}, {lr = 0.25})
    optimizer:step_in_backward()
    weight:sum():backward()
    expect.equal(weight, {0.75, 0.75})
    expect.equal(weight:grad(), nil)
    optimizer:step()
    expect.equal(weight, {0.75, 0.75})
end)

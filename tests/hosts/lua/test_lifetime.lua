local test, expect, application = ...
local ebb = require "ebbgrad"

local function live_bytes()
    return ebb.memory.stats().live_bytes
end

test("free is at once, harmless twice, and use after it is an error", function()
    local x = ebb.ones {1000}
    x:free()
    assert(live_bytes() == 0)
    x:free()
    expect.error("was freed", x.sum, x)
    expect.error("was freed", function() return ebb.ones {1} + x end)
    expect.equal(tostring(x), "<freed tensor>")
end)

test("a moved tensor gives the op its buffer", function()
    local x = ebb.ones {100000}
    ebb.memory.reset_peak()
    local moved = x:move()
    local y = moved * moved
    assert(ebb.memory.stats().peak_bytes < 410000)
    expect.equal(y:sum(), 100000)
    expect.error("moved", x.sum, x)
    expect.error("moved", moved.sum, moved)
    expect.equal(y:move():add_(1):mean(), 2)
end)

test("an application's buffer is deleted once, last, in all six orders", function()
    for _, order in ipairs {{1, 2, 3}, {1, 3, 2}, {2, 1, 3}, {2, 3, 1}, {3, 1, 2}, {3, 2, 1}} do
        local x = application.lend()
        local view = x:slice(1, 2, 3)
        expect.equal(view, {2, 3})
        local releases = {application.release, function() x:free() end, function() view:free() end}
        for _, turn in ipairs(order) do
            assert(application.deletions() == 0)
            releases[turn]()
        end
        assert(application.deletions() == 1)
    end
end)

test("an application takes tensors out, with their history", function()
    local x = ebb.tensor({1, 2}, {requires_grad = true})
    application.negate(x):sum():backward()
    expect.equal(x:grad(), {-1, -1})
    x:free()
    assert(application.negate(x) == nil and application.negate("text") == nil)
    expect.error("neg: x: it is bool", application.negate, ebb.tensor {true})
end)

test("a layer outlives every other reference to its container", function()
    local layer = ebb.nn.Linear(2, 3)
    ebb.nn.Sequential(ebb.nn.Sequential(layer), ebb.nn.ReLU())
    collectgarbage()
    collectgarbage()
    expect.equal(layer(ebb.ones {2}):shape(), {3})
    assert(ebb.nn.Sequential(layer)[1] == layer)
end)

test("what a finalizer brings back is an error to use, not a crash", function()
    local back
    local function abandon(objects) application.with_finalizer(function() back = objects end) end
    abandon {ebb.nn.Linear(2, 2), ebb.ones {2}}
    collectgarbage()
    expect.error("was freed", back[1].parameters, back[1])
    expect.error("was freed", back[2].sum, back[2])
end)

test("both sides of a fork can multiply", function()
    ebb.set_num_threads(3)
    local function multiply()
        local x = ebb.ones {512, 512}
        expect.equal(x:matmul(x):mean(), 512)
    end
    multiply()
    assert(application.in_child(multiply))
    multiply()
end)

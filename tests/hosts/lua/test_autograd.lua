local test, expect = ...
local ebb = require "ebbgrad"

local function leaf(values)
    return ebb.parameter(ebb.tensor(values))
end

test("gradients accumulate, and a graph can be retained", function()
    local x = leaf {1, 2}
    local y = x * x
    y:backward(ebb.tensor {1, 10}, {retain_graph = true})
    y:sum():backward {retain_graph = false}
    expect.equal(x:grad(), {4, 44})
    expect.error("retain_graph", y.backward, y:sum())
    x:set_grad(nil)
    assert(x:grad() == nil)
end)

test("no_grad passes values through and ends on an error too", function()
    local x = leaf {1}
    local y, word = ebb.no_grad(function(factor) return x:mul_(factor) * 2, "done" end, 3)
    assert(not y:requires_grad() and word == "done")
    expect.equal(x, {3})
    expect.error("inside", ebb.no_grad, error, "inside")
    assert((x * 2):requires_grad())
end)

test("a hook can replace a gradient until it is removed", function()
    local x = leaf {1}
    local remove = x:register_hook(function(gradient) return gradient * 10 end)
    x:backward()
    remove()
    x:backward()
    expect.equal(x:grad(), {11})
end)

test("a hook's error value comes through whole, and the next backward works", function()
    local x, failure = leaf {1}, {}
    local y = x * 2
    local remove = y:register_hook(function() error(failure) end)
    assert(select(2, pcall(y.backward, y, {retain_graph = true})) == failure)
    remove()
    remove = y:register_hook(function() return 5 end)
    expect.error("must return a tensor", y.backward, y, {retain_graph = true})
    remove()
    y:backward()
    expect.equal(x:grad(), {2})
end)

test("a hook cannot yield through backward, but can run coroutines and backward", function()
    local x, other = leaf {1}, leaf {3}
    local remove = x:register_hook(coroutine.yield)
    expect.error("yield", coroutine.wrap(function() x:backward() end))
    remove()
    local inner = other * other
    inner:register_hook(function(gradient) return -gradient end)
    x:register_hook(function() coroutine.wrap(function() inner:backward() end)() end)
    x:backward()
    expect.equal(other:grad(), {-6})
    x:free()
end)

local square = ebb.define_op {
    name = "square",
    inputs = {
        {"x", read_for = {"x"}},
        {"shift", dispensable = true, no_need_buffer = true, broadcast = true},
    },
    attributes = {{"gain", 1}},
    forward = function(x, shift, gain) return x * x * gain + (shift or 0) end,
    backward = function(node, gradient, gain)
        return node:wants("x") and gradient * node:input("x") * 2 * gain or nil, gradient
    end,
}

test("a custom op has the two flags", function()
    local x, base = leaf {1, 3}, leaf {5}
    local shift = base * 1
    local y = square(x, shift, {gain = 2})
    expect.equal(y, {7, 23})
    shift:add_(1)
    y:sum():backward()
    expect.equal(x:grad(), {4, 12})
    expect.equal(base:grad(), {2})

    local h = x * 1
    y = square(h):sum()
    h:add_(1)
    expect.error("square: x: backward needs its data", y.backward, y)
end)

local function backward_through(forward, backward)
    local op = ebb.define_op {
        name = "faulty",
        inputs = {{"x", no_need_buffer = true}},
        forward = forward,
        backward = backward,
    }
    op(leaf {1}):backward()
end

test("a custom op's faults are errors", function()
    local escaped
    expect.error("in forward", backward_through, function() error("in forward") end, print)
    expect.error("must return tensors", backward_through, function() return 1 end, print)
    expect.error("in backward", backward_through, ebb.neg, function() error("in backward") end)
    expect.error("read its data", backward_through, ebb.neg, function(node) node:input(1) end)
    expect.error("no gradient", backward_through, ebb.neg, function(node) escaped = node end)
    expect.error("only during", escaped.has, escaped, "x")
    local misspelt = {name = "", inputs = {{"x", no_buffer = true}}}
    expect.error("bad entry 'no_buffer'", ebb.define_op, misspelt)
end)

local test, expect = ...
local ebb = require "ebbgrad"

local function leaf(values)
    return ebb.tensor(values, {dtype = "float64", requires_grad = true})
end

test("grad reaches any order and accumulates nowhere", function()
    local x, unused = leaf {2}, leaf {1}
    local first = ebb.grad(x ^ 3, x, {create_graph = true})
    local second, none = ebb.grad(first, {x, unused}, {allow_unused = true})
    expect.equal(first, {12})
    expect.equal(second, {12})
    assert(none == nil and x:grad() == nil)
    expect.error("allow_unused", ebb.grad, x * 2, unused)
end)

test("several roots, a retained gradient and a hook after accumulation", function()
    local x, seen = leaf {3}, {}
    local remove = x:register_accumulation_hook(function(y) seen[#seen + 1] = y:grad():item() end)
    local h = (x * 2):retain_grad()
    ebb.backward {h * h, x * 1}
    remove()
    expect.equal(h:grad(), {12})
    expect.equal(seen, {25})
end)

test("a checkpoint returns all results and repeats its random numbers", function()
    local x, runs = ebb.parameter(ebb.ones {64}), {}
    local y, word = ebb.checkpoint(function(input, p)
        runs[#runs + 1] = ebb.is_recomputing()
        return input:dropout(p) * input, "done"
    end, x, 0.5)
    y:sum():backward()
    expect.equal(x:grad(), (y * 2):totable())
    expect.equal({word, runs}, {"done", {false, true}})
    expect.error("inside", ebb.checkpoint, error, "inside")
end)

test("gradcheck tells right from wrong", function()
    local function right(a, b) return a:sin() * b end
    assert(ebb.gradcheck(right, {leaf {1, 2}, leaf {3}}, {order = 2}))
    expect.error("gradcheck", ebb.gradcheck, function(a) return a * a:detach() end, leaf {1})
end)

test("anomaly detection names the op", function()
    ebb.detect_anomaly(true)
    expect.error("sqrt", ebb.sqrt, leaf {-1})
    assert(ebb.detect_anomaly(false))
end)

test("a custom backward may write to its gradient", function()
    local double = ebb.define_op {
        name = "double",
        inputs = {{"x", no_need_buffer = true}},
        forward = function(x) return x * 2 end,
        backward = function(_, gradient) return gradient:mul_(2) end,
    }
    local x, y = leaf {1}, leaf {1}
    ebb.backward((double(x) + y) * 3)
    expect.equal({x:grad():item(), y:grad():item()}, {6, 3})
end)

test("a second run sees the objects of the first", function()
    local x, weight = leaf {0}, leaf {1}
    local function block(a, b, c)
        return (a * (rawequal(a, b) and rawequal(c, weight) and 2 or 3)):sin()
    end
    local h = x * 1
    local loss = ebb.checkpoint(block, h, h, weight)
    h:free()
    expect.equal(ebb.grad(loss, x), {2})
end)

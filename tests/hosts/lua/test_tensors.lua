local test, expect = ...
local ebb = require "ebbgrad"

test("an op has its help, and a composite op is a function and a method", function()
    expect.equal(ebb.help("normalize"),
        "normalize(x, p=2, dim=2, eps=1e-12)\nx / max(the p-norm of x over dim, eps).")
    expect.equal(ebb.normalize(ebb.tensor {{0, 2}}), {{0, 1}})
    expect.equal(ebb.tensor {-1, 3, 9}:relu6_(), {0, 3, 6})
    local x, target = ebb.tensor {1, 5}, ebb.tensor {0, 2}
    expect.equal(ebb.l1_loss(x, target, "sum", ebb.tensor {3, 1}):item(), 6)
end)

test("shapes are tables, and operators take numbers on either side", function()
    local x = ebb.ones({2, 3})
    expect.equal(x:shape(), {2, 3})
    expect.equal(x:sum():item(), 6)
    expect.equal((1 - x * 3 + x) / 4, {{-0.25, -0.25, -0.25}, {-0.25, -0.25, -0.25}})
    expect.equal(-(8 / ebb.tensor {2, 4}), {-4, -2})
    expect.equal(ebb.zeros({}):dim(), 0)
    expect.equal(tostring(ebb.tensor {1, 2}), "tensor([1., 2.], shape=[2], dtype=float32)")
end)

test("dtypes follow the values and the options", function()
    local largest = rawget(math, "maxinteger") or 2 ^ 53
    local x = ebb.tensor({largest - 1}, {dtype = "int64"}) + 1
    assert(x:dtype() == "int64" and x:item() == largest)
    expect.equal((x * 0.5):dtype(), "float32")
    expect.equal(ebb.tensor {true, false}, {true, false})
    expect.equal(ebb.full({1}, 200, "uint8") / 400, {0.5})
    assert(ebb.zeros({2}, {dtype = "float64", requires_grad = true}):requires_grad())
end)

test("dimensions and places count from 1", function()
    local x = ebb.tensor {{1, 2, 3}, {6, 5, 4}}
    expect.equal({#x, x:size(2), x:size(-2), x[2][1]:item(), x[-1][-1]:item()}, {2, 3, 2, 6, 4})
    expect.equal(x:sum(1), {7, 7, 7})
    expect.equal(x:sum({2}, true), {{6}, {15}})
    expect.equal(x:slice(2, 2, 3), {{2, 3}, {5, 4}})
    expect.equal(x[1]:slice(1, 1, -2), {1, 2})
    expect.equal(x[1]:slice {dim = 1, start = -2, ["end"] = -1}, {2, 3})
    expect.equal(x:transpose(1, 2):shape(), {3, 2})
    x[1] = 0
    x[2][3] = ebb.tensor(9)
    expect.equal(x, {{0, 0, 0}, {6, 5, 9}})
    expect.error("counts from 1", function() return x[0] end)
    expect.error("counts from 1", x.sum, x, 0)
    expect.error("out of range", function() return x[3] end)
end)

test("tensors of indices and classes count from 1 too", function()
    local x = ebb.tensor {{1, 2, 3}, {5, 5, 5}}
    expect.equal(x:argmax(2), {3, 1})
    expect.equal(x[1]:index_select(1, ebb.tensor({3, 1}, {dtype = "int32"})), {3, 1})
    expect.equal(ebb.randperm(4):sum(), 10)
    expect.equal(ebb.cross_entropy(x, ebb.tensor({3, -100}, {dtype = "int64"})), 0.407606)
    local targets = ebb.tensor({3, 1}, {dtype = "uint8"})
    local options = {ignore_index = 1, reduction = "none"}
    expect.equal(ebb.cross_entropy(x, targets, options), {0.407606, 0})
    expect.error("Lua counts from 1", ebb.cross_entropy, x, targets - 1)
end)

test("arguments go by place or by name, and a wrong one raises", function()
    local x, weight = ebb.ones {1, 3, 3}, ebb.ones {1, 1, 2, 2}
    expect.equal(ebb.conv2d(x, weight, {stride = 2, padding = 1}), {{{1, 2}, {2, 4}}})
    expect.equal(ebb.conv2d(x, weight, ebb.ones {1}, {2, 1}), {{{5, 5}}})
    expect.equal(select("#", x:max_pool2d(2)), 1)
    expect.error("no option 'strid'", ebb.conv2d, x, weight, {strid = 2})
    expect.error("'x' twice", ebb.relu, x, {x = x})
    expect.error("at most 1 arguments", ebb.relu, x, true)
    expect.error("weight must be a tensor, not nil", ebb.conv2d, x)
    expect.error("shape must be an integer, not 1.5", ebb.ones, {1.5})
    expect.error("keepdim must be true or false", x.sum, x, 1, 0)
    expect.error("cannot be 'max'", ebb.cross_entropy, x, x, {reduction = "max"})
    expect.error("not all of length 2", ebb.tensor, {{1, 2}, {3}})
    expect.error("must be a number", ebb.tensor, {"1"})
end)

test("an error has the shapes, leaks nothing, and the next op works", function()
    expect.error("x is [2, 3] and y is [4, 5]", ebb.matmul, ebb.ones {2, 3}, ebb.ones {4, 5})
    expect.error("out of memory", ebb.ones, {2 ^ 44})
    expect.equal(ebb.ones({1, 2}):matmul(ebb.ones {2}), {2})
end)

test("places count from 1 in every op that takes or gives them", function()
    local x = ebb.tensor {{3, 1, 2}, {4, 6, 5}}
    local values, places = x:sort(2)
    expect.equal(places, {{2, 3, 1}, {1, 3, 2}})
    expect.equal(x:gather(2, places), values:totable())
    expect.equal(select(2, x:topk(1)), {{1}, {2}})
    expect.equal(select(2, x:max(2)), {1, 2})
    expect.equal(x:narrow(2, 2, 2), {{1, 2}, {6, 5}})
    expect.equal(x[ebb.tensor({2, -2}, {dtype = "int64"})], {{4, 6, 5}, {3, 1, 2}})
    expect.equal(x[x:gt(4)], {6, 5})
    expect.equal(ebb.embedding(places[1], x:transpose(1, 2)), {{1, 6}, {2, 5}, {3, 4}})
    expect.equal(ebb.one_hot(places[1], 3), {{0, 1, 0}, {0, 0, 1}, {1, 0, 0}})
    x[x:gt(4)] = 0
    expect.equal(x, {{3, 1, 2}, {4, 0, 0}})
end)

test("ops take and give lists", function()
    local parts = ebb.tensor({1, 2, 3}):split(2)
    expect.equal(ebb.cat {parts[2], parts[1]}, {3, 1, 2})
    expect.error("list", ebb.cat, {parts[1], name = parts[2]}, 1)
    local weights = {ebb.zeros {4, 1}, ebb.zeros {4, 1}, false, false}
    local state = ebb.ones {1, 1, 1}
    local _, _, cell = ebb.lstm(ebb.ones {2, 1, 1}, state, state, weights)
    expect.equal(cell, {{{0.25}}})
end)

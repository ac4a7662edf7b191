local test, expect = ...
local ebb = require "ebbgrad"

local function reloaded(program)
    local path = os.tmpname()
    program:save(path)
    program = ebb.program.load(path)
    os.remove(path)
    return program
end

test("a model is captured, saved and run at another size", function()
    local model = ebb.nn.Sequential {ebb.nn.Linear(3, 4), ebb.nn.ReLU(), ebb.nn.Linear(4, 2)}
    local program = ebb.program.capture(model, {ebb.ones {1, 3}}, {dynamic = {{1, 1, 1, 8}}})
    program = reloaded(program)
    local x = ebb.randn {5, 3}
    expect.equal((program(x) - model(x)):abs():sum(), 0)
    expect.equal(program:ops(), {"linear", "relu", "linear"})
    expect.equal(#program:weights(), 4)
    expect.equal(program:weight_names(), {"0.weight", "0.bias", "2.weight", "2.bias"})
    assert(tostring(program):find("float32 [?, 2] = linear(", 1, true))
    expect.error("at most 8", program, ebb.ones {9, 3})
end)

test("a module that is written in Lua gives its weights their paths", function()
    local model = ebb.nn.Module(function(self, x) return self.head(self.body(x) * self.gain) end)
    model.body, model.head = ebb.nn.Linear(3, 4), ebb.nn.Linear(4, 2)
    model.gain = ebb.parameter(ebb.ones {1})
    expect.equal(reloaded(ebb.program.capture(model, {ebb.ones {1, 3}})):weight_names(),
                 {"body.weight", "body.bias", "gain", "head.weight", "head.bias"})
end)

test("a dynamic size is a tensor that ops take as a size or a place", function()
    local function ends(x)
        local count = #x
        return x:select(1, count), x:slice(1, 1, count - 1), x:reshape {x:numel(), 1} / count
    end
    local program = ebb.program.capture(ends, {ebb.ones {1}}, {dynamic = {{1, 1}}})
    local last, rest, scaled = program(ebb.tensor {3, 6, 9})
    expect.equal(last, 9)
    expect.equal(rest, {3, 6})
    expect.equal(scaled, {{1}, {2}, {3}})
    expect.equal(program:prune {outputs = 2}(ebb.tensor {1, 2}), {1})
end)

test("cond and while_loop have gradients, at once and captured", function()
    local function power(count, w)
        local _, h, last = ebb.while_loop(function(left)
            return left:gt(0)
        end, function(left, h)
            return left - 1, h * w, h
        end, count, ebb.ones {}, nil)
        return ebb.cond(h:gt(100), ebb.neg, ebb.clone, h), last
    end
    local program = reloaded(ebb.program.capture(power, {ebb.tensor(0), ebb.tensor(1)}))
    for _, run in ipairs {power, program} do
        local w = ebb.tensor(2, {requires_grad = true})
        local h, last = run(ebb.tensor(3), w)
        h:backward()
        expect.equal({h:item(), last:item(), w:grad():item()}, {8, 4, 12})
        expect.equal(run(ebb.tensor(7), w), -128)
        expect.equal(select(2, run(ebb.tensor(0), w)), nil)
    end
end)

test("errors come through a capture whole", function()
    local x, value = ebb.ones {1}, {}
    assert(select(2, pcall(ebb.program.capture, function() error(value) end, {x})) == value)
    expect.error("Branch with cond", ebb.program.capture, x.item, {x})
    expect.error("must be a tensor or nil", ebb.program.capture, x.dim, {x})
    expect.error("{input, dim}", ebb.program.capture, ebb.neg, {x}, {dynamic = {{1}}})
    assert(not ebb.program.is_capturing())
end)

test("a branch on a dynamic size is refused", function()
    local function halve(x) return x:size(1) == 1 and x or x / 2 end
    for _, rows in ipairs {1, 4} do
        expect.error("other results", ebb.program.capture, halve, {ebb.ones {rows}},
                     {dynamic = {{1, 1}}})
    end
end)

test("a module that makes layers or state needs a call before the capture", function()
    local forwards = {
        ['new parameters "head"'] = function(self, x)
            self.head = self.head or ebb.nn.Linear(2, 2)
            return self.head(x)
        end,
        ["sets total"] = function(self, x)
            self.total = self.total or ebb.zeros {2}
            return self.total:add_(x):clone()
        end,
    }
    for message, forward in pairs(forwards) do
        local model, x = ebb.nn.Module(forward), ebb.zeros {2}
        local function call(input) return model(input) end
        expect.error(message, ebb.program.capture, call, {x})
        model(x)
        expect.equal(ebb.program.capture(call, {x})(x):sum():item(), model(x):sum():item())
    end
end)

test("a step of Adam is refused, since Lua counts the steps", function()
    local w = ebb.parameter(ebb.ones {2})
    local optimizer = ebb.optim.Adam({w}, {lr = 0.1})
    local function step(x)
        optimizer:zero_grad()
        local loss = (w * x):sum()
        loss:backward()
        optimizer:step()
        return loss
    end
    step(ebb.ones {2})
    expect.error("counts its steps", ebb.program.capture, step, {ebb.ones {2}})
end)

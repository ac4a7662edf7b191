local test, expect = ...
local ebb = require "ebbgrad"
local nn = ebb.nn

test("optimizers have PyTorch's defaults and results", function()
    local rows = {
        {"SGD", {lr = 0.01, momentum = 0.9, nesterov = true}, {0.595703, -5.686277, 0.387647}},
        {"Adam", {lr = 0.01, betas = {0, 0.9}, eps = 0.1, weight_decay = 0.3},
            {0.952327, -2.050028, 0.456529}},
        {"AdamW", {lr = 0.01, weight_decay = 0.3}, {0.935517, -2.019897, 0.443095}},
    }
    for _, row in ipairs(rows) do
        local p = ebb.tensor({1, -2, 0.5}, {requires_grad = true})
        local optimizer = ebb.optim[row[1]]({p}, row[2])
        for _ = 1, 5 do
            optimizer:zero_grad()
            ebb.sum(p * p * p):backward()
            optimizer:step()
        end
        expect.equal(p, row[3])
    end
    expect.error("no option 'rate'", ebb.optim.SGD, {ebb.ones {1}}, {rate = 1})
    expect.error("betas must be a list of 2", ebb.optim.Adam, {ebb.ones {1}}, {betas = 0.5})
    expect.error("AdamW: beta2: 1 must", ebb.optim.AdamW, {ebb.ones {1}}, {betas = {0, 1}})
    expect.error("no option 'decoupled", ebb.optim.Adam, {}, {decoupled_weight_decay = true})
    expect.error("the list is empty", ebb.optim.Adam, {})
end)

test("the adaptive optimizers, and maximize, have PyTorch's results", function()
    local rows = {
        {"Adadelta", {rho = 0.5, weight_decay = 0.1},
            {0.984364, -1.984303, 0.484476, 0.234649}},
        {"Adagrad", {lr = 0.1, lr_decay = 0.2, initial_accumulator_value = 3},
            {0.75364, -1.716672, 0.399777, 0.233226}},
        {"Adamax", {lr = 0.05},
            {0.688829, -1.649861, 0.243825, 0.055971}},
        {"AMSGrad", {lr = 0.1, betas = {0.5, 0.5}},
            {0.497915, -1.361942, 0.159846, 0.028727}},
        {"NAdam", {lr = 0.05, weight_decay = 0.5, decoupled_weight_decay = true},
            {0.59743, -1.392966, 0.224775, 0.068689}},
        {"RAdam", {lr = 0.02},
            {0.679426, -0.299574, 0.451154, 0.241917}},
        {"RMSprop", {lr = 0.002, momentum = 0.5, centered = true},
            {0.849925, -1.843331, 0.362756, 0.135366}},
        {"SGD", {lr = 0.002, momentum = 0.5, maximize = true},
            {1.126807, -3.673151, 0.514427, 0.251764}},
    }
    for _, row in ipairs(rows) do
        local p = ebb.tensor({1, -2, 0.5, 0.25}, {requires_grad = true})
        local optimizer = ebb.optim[row[1]]({p}, row[2])
        for _ = 1, 8 do
            optimizer:zero_grad()
            ebb.sum(p ^ 4):backward()
            optimizer:step()
        end
        expect.equal(p, row[3])
    end
    expect.error("Adadelta: rho", ebb.optim.Adadelta, {ebb.ones {1}}, {rho = 2})
    expect.error("no option 'mu_product'", ebb.optim.NAdam, {ebb.ones {1}}, {mu_product = 1})
end)

test("layers take their options, and dropout follows the mode", function()
    local model = nn.Sequential(
        nn.Conv2d(2, 4, {3, 1}, {stride = 2, padding = {1, 0}, groups = 2, bias = false}),
        nn.Tanh(), nn.MaxPool2d(2, {ceil_mode = true}), nn.Flatten(), nn.Dropout(1),
        nn.Linear(16, 2), nn.Softmax(2))
    local parameters, x = model:parameters(), ebb.randn {1, 2, 6, 6}
    expect.equal({#parameters, parameters[1]:shape()}, {3, {4, 1, 3, 1}})
    local of_bias = parameters[3]:softmax(1):totable()
    expect.equal(model(x)[1], of_bias)
    assert(model:eval()(x)[1][1]:item() ~= of_bias[1])
    expect.error("no option 'pad'", nn.Conv2d, 1, 1, 1, {pad = 1})
    expect.error("negative size", nn.Linear, -1, 1)
end)

test("each epoch has every example once, even after a break", function()
    local values = ebb.tensor {1, 2, 4, 8, 16}
    local batches = ebb.batches({values, -values}, 2, {shuffle = true})
    assert(#batches == 3)
    for _ in batches:epoch() do -- luacheck: ignore 512
        break
    end
    local total = 0
    for x, y in batches:epoch() do
        expect.equal(-y, x:totable())
        total = total + x:sum():item()
    end
    expect.equal(total, 31)
    expect.error("/no/such/file", ebb.load_idx, "/no/such/file")
end)

test("a new epoch ends the one before it with an error, not with wrong batches", function()
    local batches = ebb.batches({ebb.ones {4}}, 1)
    expect.error("epoch", function()
        for _ in batches:epoch() do
            for _ in batches:epoch() do end
        end
    end)
end)

local test, expect = ...
local ebb = require "ebbgrad"
local nn = ebb.nn

local function start_training()
    ebb.manual_seed(3)
    local model = nn.Sequential(
        nn.Linear(16, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Dropout(0.2),
        nn.Linear(16, 16), nn.GELU(), nn.Linear(16, 16), nn.GELU(), nn.Linear(16, 1))
    local optimizer = ebb.optim.Adam(model:parameters(), {lr = 0.01})
    local count = 0
    return model, function()
        count = count + 1
        optimizer:zero_grad()
        local loss = (model(ebb.randn {512, 16}) - count):abs():mean()
        loss:backward()
        optimizer:step()
        return loss
    end
end

local function train(measures)
    local model, step = start_training()
    local losses, result = {}, nil
    for index = 1, 3 do
        if measures and index == 1 then
            result = ebb.memory.benchmark(step, {steps = 3})
        elseif measures then
            expect.error("half way", ebb.memory.benchmark, function()
                step()
                error("half way")
            end)
        end
        losses[index] = step():item()
    end
    model:eval() -- which reads the running statistics
    return losses, model(ebb.randn {8, 16}), result
end

test("training after a benchmark gives the same bits", function()
    local plain_losses, plain_output = train(false)
    local losses, output, result = train(true)
    assert((output - plain_output):abs():max():item() == 0)
    for index = 1, 3 do
        assert(losses[index] == plain_losses[index])
    end
    for _, name in ipairs {"keep", "flags", "lean", "budget"} do
        assert(result[name].fits and result[name].loss == losses[3])
    end
    assert(result.keep.peak_bytes > result.lean.peak_bytes)
    assert(result.budget.base_bytes + result.budget.peak_bytes <= result.budget.budget_bytes)
    assert(result.budget.peak_bytes < result.lean.peak_bytes)
    assert(tostring(result):find("^mode +base .*\nThe budget is %d+K%.$"))
    assert(result.json:find('{"mode": "flags", "fits": true', 1, true))
end)

test("a benchmark measures a given budget, and names what is wrong", function()
    local _, step = start_training()
    local row = ebb.memory.benchmark(step, {steps = 2, budget = "20K"}).budget
    assert(row.budget_bytes == 20480 and row.fits == false and row.peak_bytes == nil)
    expect.error("function expected", ebb.memory.benchmark, 1)
    expect.error("no option 'step'", ebb.memory.benchmark, step, {step = 2})
    expect.error("too few", ebb.memory.benchmark, step, {steps = 1})
    expect.error("a size such as", ebb.memory.benchmark, step, {budget = "much"})
end)

-- Beside these tables the collector seldom runs, and the step leaves it every activation.
local function with_littering_step(body)
    local tables, model = {}, nn.Sequential()
    for index = 1, 50000 do tables[index] = {} end
    for _ = 1, 20 do
        model:append(nn.Linear(32, 32))
        model:append(nn.GELU())
    end
    local optimizer, x = ebb.optim.Adam(model:parameters(), {lr = 1e-3}), ebb.randn {256, 32}
    body(function()
        optimizer:zero_grad()
        local y = x
        for index = 1, #model do y = model[index](y) end
        local loss = (y * y):mean()
        loss:backward()
        optimizer:step()
        return loss
    end)
    assert(#tables > 0)
end

test("garbage is no part of the base", function()
    with_littering_step(function(step)
        local result = ebb.memory.benchmark(step, {steps = 3, budget = "1G"})
        local loss, gradient_bytes = step(), 20 * (32 * 32 + 32) * 4
        collectgarbage()
        expect.equal(result.lean.base_bytes, ebb.memory.stats().live_bytes - gradient_bytes)
        loss:free()
    end)
end)

test("the lowest budget works in a plain loop, which leaves garbage and holds its loss", function()
    with_littering_step(function(step)
        local budget, loss = ebb.memory.benchmark(step).budget.budget_bytes, nil
        ebb.memory.budget(budget)
        local worked, message = pcall(function()
            for _ = 1, 30 do loss = step() end
        end)
        ebb.memory.budget(false)
        assert(worked and loss, message)
    end)
end)

test("a step may return anything", function()
    local function loss_of(step)
        return ebb.memory.benchmark(step, {steps = 2, budget = "1G"}).lean.loss
    end
    assert(loss_of(function() end) == nil and loss_of(function() return nil, 2 end) == nil)
    assert(loss_of(function() return 2.5, nil, {} end) == 2.5)
end)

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

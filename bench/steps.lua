-- The Lua side of the memory benchmark: steps.lua WORKLOAD MODE SCALE STEPS SEED.
-- It prints a line per step, as measure.c reads them.
local ebb = require "ebbgrad"
local nn = ebb.nn

local function classifier(model, shape)
    local x, y = ebb.randn(shape), ebb.randint(1, 11, {shape[1]})
    local optimizer = ebb.optim.SGD(model:parameters(), {lr = 0.01, momentum = 0.9})
    return function() return ebb.cross_entropy(model(x), y) end, optimizer
end

local workloads = {}

function workloads.mlp(scale)
    local layers = {}
    for layer = 1, 6 do
        table.insert(layers, nn.Linear(layer == 1 and 784 or 512, 512))
        table.insert(layers, nn.ReLU())
        table.insert(layers, nn.Dropout(0.1))
    end
    table.insert(layers, nn.Linear(512, 10))
    return classifier(nn.Sequential(layers), {2048 * scale, 784})
end

function workloads.cnn(scale)
    return classifier(nn.Sequential {
        nn.Conv2d(1, 32, 3, {padding = 1}), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 3, {padding = 1}), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Dropout(0.25), nn.Linear(128, 10),
    }, {256 * scale, 1, 28, 28})
end

function workloads.tiny(scale)
    local model = nn.Linear(16, 16)
    local x = ebb.randn {4 * scale, 16}
    return function()
        local h = x
        for _ = 1, 500 do
            h = (model(h) + x):tanh() * 0.9
        end
        return h:sum()
    end, ebb.optim.SGD(model:parameters(), {lr = 1e-4})
end

local function step(compute_loss, optimizer)
    optimizer:zero_grad()
    collectgarbage() -- the base must not count the last step's garbage, which would hide as much
    ebb.memory.reset_peak()
    local base = ebb.memory.stats().live_bytes
    local loss = compute_loss()
    local held = ebb.memory.stats().live_bytes - base
    loss:backward()
    optimizer:step()
    print(base, held, ebb.memory.stats().peak_bytes - base, ("%.17g"):format(loss:item()))
    io.flush()
end

ebb.memory.mode(arg[2])
ebb.manual_seed(tonumber(arg[5]))
local compute_loss, optimizer = workloads[arg[1]](tonumber(arg[3]))
for _ = 1, tonumber(arg[4]) do
    step(compute_loss, optimizer)
end

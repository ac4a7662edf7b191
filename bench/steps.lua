-- The Lua side of the memory benchmark: steps.lua WORKLOAD MODE SCALE STEPS SEED BUDGET.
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

local function convolution(inputs, outputs, side, stride)
    local padding = math.floor(side / 2)
    return nn.Conv2d(inputs, outputs, side, {stride = stride, padding = padding, bias = false})
end

local function residual(inputs, outputs)
    local stride = outputs / inputs
    local block = nn.Module(function(self, x)
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)):relu())) + self.shortcut(x)):relu()
    end)
    block.conv1, block.bn1 = convolution(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
    block.conv2, block.bn2 = convolution(outputs, outputs, 3, 1), nn.BatchNorm2d(outputs)
    block.shortcut = stride == 1 and nn.Identity()
        or nn.Sequential(convolution(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))
    return block
end

function workloads.resnet(scale)
    local model = nn.Sequential(convolution(3, 16, 3, 1), nn.BatchNorm2d(16), nn.ReLU())
    for _, stage in ipairs {{16, 16}, {16, 32}, {32, 64}} do
        for block = 1, 3 do
            model:append(residual(block == 1 and stage[1] or stage[2], stage[2]))
        end
    end
    model:append(nn.AdaptiveAvgPool2d(1)):append(nn.Flatten()):append(nn.Linear(64, 10))
    return classifier(model, {128 * scale, 3, 32, 32})
end

local function attend(block, x)
    local parts = block.qkv(x):split(x:size(3), 3)
    for place, part in ipairs(parts) do
        parts[place] = part:view({x:size(1), x:size(2), 4, -1}):transpose(2, 3)
    end
    local y = ebb.scaled_dot_product_attention(parts[1], parts[2], parts[3], {is_causal = true})
    return block.proj(y:transpose(2, 3):reshape(x:shape()))
end

local function transformer_block(width)
    local block = nn.Module(function(self, x)
        x = x + self.drop(attend(self, self.ln1(x)))
        return x + self.drop(self.fc2(self.fc1(self.ln2(x)):gelu()))
    end)
    block.ln1, block.ln2, block.drop = nn.LayerNorm(width), nn.LayerNorm(width), nn.Dropout(0.1)
    block.qkv, block.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
    block.fc1, block.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
    return block
end

local function gpt()
    local model = nn.Module(function(self, ids)
        local places = ebb.arange(1, ids:size(2) + 1, {dtype = "int64"})
        return self.head(self.ln(self.blocks(self.token(ids) + self.position(places))))
    end)
    model.token, model.position = nn.Embedding(4096, 256), nn.Embedding(256, 256)
    model.blocks = nn.Sequential()
    for _ = 1, 6 do
        model.blocks:append(transformer_block(256))
    end
    model.ln, model.head = nn.LayerNorm(256), nn.Linear(256, 4096, {bias = false})
    return model
end

local function language_model(model, tokens, batch, length)
    local x = ebb.randint(1, tokens + 1, {batch, length})
    local y = ebb.randint(1, tokens + 1, {batch * length})
    return function() return ebb.cross_entropy(model(x):flatten(1, 2), y) end,
        ebb.optim.AdamW(model:parameters(), {lr = 3e-4})
end

function workloads.gpt(scale)
    return language_model(gpt(), 4096, 16 * scale, 256)
end

function workloads.lora(scale)
    local model = gpt():requires_grad_(false)
    for _, block in ipairs(model.blocks) do
        local layer = nn.Module(function(self, x) return self.base(x) + self.up(self.down(x)) end)
        layer.base, layer.down = block.qkv, nn.Linear(256, 8, {bias = false})
        layer.up = nn.Linear(8, 3 * 256, {bias = false})
        block.qkv = layer
    end
    return language_model(model, 4096, 16 * scale, 256)
end

function workloads.lstm(scale)
    return language_model(nn.Sequential {
        nn.Embedding(128, 128),
        nn.LSTM(128, 256, {num_layers = 2, batch_first = true}),
        nn.Linear(256, 128),
    }, 128, 64 * scale, 128)
end

function workloads.pinn(scale)
    local model = nn.Sequential()
    for layer = 1, 4 do
        model:append(nn.Linear(layer == 1 and 1 or 64, 64)):append(nn.Tanh())
    end
    model:append(nn.Linear(64, 1))
    local points = ebb.randn {8192 * scale, 1}
    return function()
        local x = ebb.parameter(points)
        local slope = ebb.grad(model(x):sum(), x, {create_graph = true})
        local curvature = ebb.grad(slope:sum(), x, {create_graph = true})
        return ((curvature + x:sin()) ^ 2):mean()
    end, ebb.optim.Adam(model:parameters(), {lr = 1e-3})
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
ebb.memory.budget(arg[6] ~= "0" and arg[6])
for _ = 1, tonumber(arg[4]) do
    step(compute_loss, optimizer)
end

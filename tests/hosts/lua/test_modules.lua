local test, expect = ...
local ebb = require "ebbgrad"
local nn = ebb.nn

local function names(members)
    local list = {}
    for name in pairs(members) do
        list[#list + 1] = name
    end
    table.sort(list)
    return table.concat(list, " ")
end

local function residual()
    local block = nn.Module(function(self, x)
        return x + self.inner(x) * self.gain + self.shift
    end)
    block.inner, block.gain, block.shift = nn.Linear(2, 2), ebb.parameter(ebb.tensor {3}), 1
    return block
end

test("a module written in Lua has members, and runs inside a container", function()
    local model = nn.Sequential(residual(), nn.BatchNorm1d(2, {affine = false}))
    local x = ebb.randn {4, 2}
    collectgarbage()
    expect.equal(names(model:named_parameters()), "0.gain 0.inner.bias 0.inner.weight")
    expect.equal(names(model:named_buffers()), "1.num_batches_tracked 1.running_mean 1.running_var")
    expect.equal(model(x), model[2](x + model[1].inner(x) * 3 + 1):totable())
    assert(#model == 2 and not model:eval()[1].inner:is_training())
    model[1].inner:requires_grad_(false)
    model(x):sum():backward()
    assert(model[1].gain:grad() and not model[1].inner.weight:grad())
end)

test("an error in a module comes through its container", function()
    local model = nn.Sequential(nn.ReLU(), nn.Module(function() error("my own") end))
    expect.error("my own", model, ebb.ones {2})
    expect.error("child", model.append, model, model)
    expect.error("method's name", function() model.train = nn.ReLU() end)
end)

test("layers count from 1 and return their states", function()
    local embedding = nn.Embedding(3, 2, {padding_idx = 1})
    local ids = ebb.tensor({1, 3}, {dtype = "int64"})
    expect.equal(nn.Sequential(embedding)(ids), {{0, 0}, embedding.weight[3]:totable()})
    local lstm, x = nn.LSTM(2, 3), ebb.randn {4, 1, 2}
    local _, hidden, cell = lstm(x:narrow(1, 1, 3))
    expect.equal(lstm(x:narrow(1, 4, 1), hidden, cell)[1], lstm(x)[4]:totable())
    expect.equal(nn.GRUCell(2, 3)(x[1]):shape(), {1, 3})
    expect.equal(nn.MultiheadAttention(2, 1)(x, ebb.randn {4, 5, 2}):shape(), {4, 1, 2})
    expect.equal(nn.Conv1d(1, 3, 2, {padding = "same"})(x):shape(), {4, 3, 2})
    expect.equal(nn.LayerNorm(2, {eps = 3})(ebb.tensor {1, 3}), {-0.5, 0.5})
    expect.equal(nn.LeakyReLU(0.5)(ebb.tensor {-2, 2}), {-1, 2})
end)

test("LoRA wraps a layer by its name, and merges", function()
    local model, x = residual(), ebb.randn {4, 2}
    local plain = model(x):totable()
    assert(nn.add_lora(model, "inner", {rank = 1}) == 1)
    expect.equal(model(x), plain)
    model.inner.lora_B.weight = ebb.tensor({{1}, {2}}, {requires_grad = true})
    local adapted = model(x)
    nn.merge_lora(model)
    assert(model.inner.weight and (model(x) - adapted):abs():sum():item() < 1e-4)
end)

test("groups, schedules and clipping shape a step", function()
    local a, b = ebb.tensor({0}, {requires_grad = true}), ebb.tensor({0}, {requires_grad = true})
    local optimizer = ebb.optim.SGD({a}, {lr = 1})
    optimizer:add_param_group({b}, {lr = 10})
    optimizer:set_schedule {warmup_steps = 2}
    ebb.sum(a * 6 + b * 8):backward()
    expect.equal(nn.clip_grad_norm_({a, b}, 5), 10)
    optimizer:step()
    expect.equal({a:item(), b:item(), optimizer:step_count(), optimizer:lr(2)}, {-1.5, -20, 1, 10})
end)

test("a frozen parameter can be tied and registered, and stays frozen", function()
    local tokens, head = nn.Embedding(5, 3):requires_grad_(false), nn.Linear(3, 5)
    head.weight = tokens.weight
    head:register_parameter("again", tokens.weight):register_buffer("seen", ebb.ones {1})
    head.seen = ebb.zeros {1}
    expect.equal(names(head:state_dict()), "again bias seen weight")
    expect.equal(names(head:named_buffers()), "seen")
    assert(#head:parameters() == 2 and not tokens.weight:requires_grad())
end)

test("merging keeps a tied model's output, and lets the old layers go", function()
    local model = nn.Sequential(nn.Embedding(5, 3), nn.Sequential(nn.Linear(3, 5)))
    model[2][1].weight = model[1].weight
    assert(nn.add_lora(model, "1.0", {rank = 2}) == 1)
    model[2][1].lora_B.weight = ebb.parameter(ebb.randn {5, 2})
    local ids, old = ebb.tensor({1, 4}, {dtype = "int64"}), setmetatable({}, {__mode = "v"})
    local adapted = model(ids)
    old.wrapper = model[2][1]
    nn.merge_lora(model)
    collectgarbage()
    assert((model(ids) - adapted):abs():sum():item() < 1e-4 and not old.wrapper)
end)

test("weights are initialised in place, and a module releases its gradients", function()
    local layer = nn.Linear(200, 50)
    nn.init.kaiming_normal_(layer.weight)
    assert(math.abs(layer.weight:std():item() - 0.1) < 0.005)
    assert(nn.init.uniform_(layer.bias, 2, 3):min():item() >= 2)
    nn.init.constant_(layer.bias, 4)
    expect.equal(layer(ebb.ones({200}):zero_()):mean():item(), 4)
    layer(ebb.ones({200}):fill_(2)):sum():backward()
    expect.equal(layer.weight:grad():mean():item(), 2)
    layer:zero_grad()
    assert(layer.weight:grad() == nil)
    expect.error("the value", nn.init.constant_, layer.bias)
end)

test("attention ignores the padding of a sequence", function()
    local layer = nn.MultiheadAttention(2, 1, {batch_first = true})
    local short, long = ebb.randn {1, 2}, ebb.randn {3, 2}
    local x = ebb.pad_sequence({short, long}, 7, {batch_first = true})
    local padding = ebb.tensor({{0, 1, 1}, {0, 0, 0}}):bool()
    assert(layer(x, x, x, {key_padding_mask = padding})[1][1]:allclose(layer(short)[1]))
    assert(not ebb.allclose(layer(x)[1][1], layer(short)[1], {atol = 1e-3}))
    expect.equal(padding:long():dtype(), "int64")
    expect.error("there are allowed, key_padding_mask", layer, x, x, x, {attn_mask = padding})
end)

test("layers and parameters in a plain table are refused", function()
    local model = nn.Module()
    expect.error("nn.ModuleList", function() model.layers = {nn.Linear(4, 4)} end)
    expect.error("register_parameter", function() model.gains = {{ebb.parameter(ebb.ones {1})}} end)
    model.inner = nn.Module()
    model.first, model.inner.layers = nn.Linear(4, 4), {}
    model.inner.known = {model, model.first, 3, ebb.ones {1}}
    assert(#model:parameters() == 2)
    table.insert(model.inner.layers, nn.Dropout(0.5))
    for _, method in ipairs {"parameters", "state_dict", "eval"} do
        expect.error("'layers'", model[method], model)
    end
end)

test("a loss refuses a target that enlarges its input", function()
    for _, loss in ipairs {ebb.mse_loss, ebb.l1_loss, ebb.huber_loss, ebb.smooth_l1_loss} do
        expect.error("would enlarge", loss, ebb.ones {3, 1}, ebb.ones {3})
    end
end)

test("a layer in a plain table is refused even if another model holds it", function()
    local pretrained, model = nn.Sequential {nn.Linear(4, 4), nn.Linear(4, 4)}, nn.Module()
    expect.error("nn.ModuleList", function()
        model.layers = {pretrained[1], pretrained[2]}
        model:parameters()
    end)
end)

test("an option of 0 is not taken for its default", function()
    expect.error("stride must be positive", nn.Conv2d, 1, 1, 2, {stride = 0})
    expect.error("num_layers must be positive", nn.LSTM, 2, 2, {num_layers = 0})
    expect.error("rank must be positive", nn.LoRA, nn.Linear(2, 2), {rank = 0})
end)

local test, expect = ...
local ebb = require "ebbgrad"
local nn = ebb.nn
local path = os.tmpname()

test("tensors and metadata come back from files", function()
    ebb.save_npy(ebb.tensor {{1, 2}, {3, 4}}:transpose(1, 2), path)
    expect.equal(ebb.load_npy(path), {{1, 3}, {2, 4}})
    expect.error(path, ebb.load_safetensors, path)
    ebb.save_safetensors({["é"] = ebb.tensor {1.5}}, path, {note = "mine"})
    expect.error("must be a tensor", ebb.save_safetensors, {x = 1}, path)
    local tensors, metadata = ebb.load_safetensors(path)
    expect.equal({tensors["é"]:item(), metadata.note}, {1.5, "mine"})
end)

test("weights load whole or not at all", function()
    local saved, fitting, wide = nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(3, 2)
    local before = wide.bias:totable()
    ebb.save_weights(saved, path)
    ebb.load_weights(fitting, path)
    expect.equal(fitting.weight, saved.weight:totable())
    expect.error("[2, 2] there", ebb.load_weights, wide, path)
    expect.equal(wide.bias, before)
end)

test("a run resumes in the middle of an epoch", function()
    local function train(resumes)
        local run = {model = nn.Sequential(nn.Linear(1, 8), nn.Dropout())}
        run.optimizer = ebb.optim.Adam(run.model:parameters(), {lr = 0.1})
        run.batches = ebb.batches({ebb.tensor {{1}, {2}, {3}, {4}, {5}}}, 1, {shuffle = true})
        local first = resumes and ebb.load_checkpoint(path, run).epoch:item() or 1
        for epoch = first, 3 do
            for x in run.batches:epoch() do
                run.optimizer:zero_grad()
                run.model(x):sum():backward()
                run.optimizer:step()
                if run.optimizer:step_count() == 7 then
                    run.extra = {epoch = ebb.tensor {epoch}}
                    ebb.save_checkpoint(path, run)
                end
            end
        end
        return run.model[1].weight
    end
    local unbroken = train(false)
    assert((train(true) - unbroken):abs():sum():item() == 0)
end)

test("a version 1 checkpoint goes on as its run did", function()
    local first = nn.Linear(2, 3, {bias = false})
    local model = nn.Sequential(first, nn.BatchNorm1d(3), nn.Dropout(0.25))
    local run = {model = model, optimizer = ebb.optim.AdamW(model:parameters())}
    run.batches = ebb.batches({ebb.arange(0., 24):sin():view {12, 2}}, 4, {shuffle = true})
    local folder = debug.getinfo(1, "S").source:match "^@(.*)/hosts/lua/"
    local extra = ebb.load_checkpoint(folder .. "/stored/checkpoint-1-c.safetensors", run)
    for x in run.batches:epoch() do
        run.optimizer:zero_grad()
        model(x):exp():sum():backward()
        run.optimizer:step()
    end
    assert((model[1].weight - extra.weight_after_epoch):abs():sum():item() < 1e-4)
end)

os.remove(path)

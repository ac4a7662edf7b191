local test, expect = ...
local ebb = require "ebbgrad"
local stored = os.getenv("STORED")
local path, data = stored .. "/tiny-llama", stored .. "/tuning-1/data.jsonl"
local chat = {{role = "user", content = "Hi"}, {role = "assistant", content = " the"}}

test("ids count from 1, and labels keep -100", function()
    local tokenizer = ebb.models.tokenizer(path)
    expect.equal(tokenizer:encode(" the<|im_end|>", {special = true}), {262, 3})
    expect.equal(tokenizer:decode(tokenizer:encode("a\0<|im_end|>")), "a\0<|im_end|>")
    local ids, labels = tokenizer:encode_chat(chat)
    expect.equal(tokenizer:decode(ids), "user\nHi\nassistant\n the\n")
    labels = labels:totable()
    local unpack = rawget(table, "unpack") or rawget(_G, "unpack")
    expect.equal({unpack(labels, #labels - 3)}, {-100, 262, 3, -100})
    expect.error("no option 'name'", tokenizer.encode_chat, tokenizer,
        {{role = "user", content = "", name = "n"}})
    expect.error("must be a string", tokenizer.encode, tokenizer, 5)
end)

test("the logits' places are those ids, in the loss and in generation", function()
    local model = ebb.models.open(path)
    local ids = model:encode("abcd")
    local logits = model(ids:unsqueeze(1), model:cache(1, 4))[1]
    expect.equal(model:loss(ids),
        ebb.cross_entropy(logits:narrow(1, 1, 3), ids:narrow(1, 2, 3)):item())
    expect.equal(select(2, model:generate(ids, {tokens = 1})), {logits[4]:argmax(1):item()})
    local text, new = model:generate("abcd", {tokens = 5})
    expect.equal({model:decode(new), (model:generate(ids, {tokens = 5}))}, {text, text})
end)

test("a loop of one's own trains an adapter, which is saved and exported", function()
    local model, folder = ebb.models.open(path), os.tmpname()
    os.remove(folder)
    model:add_adapter {rank = 2, targets = "up_proj"}
    local optimizer = ebb.optim.Adam(model:parameters(), {lr = 0.05})
    local ids, labels = model:train():encode_chat(chat)
    local before = model:loss(ids, labels):item()
    for _ = 1, 10 do
        optimizer:zero_grad()
        model:loss(ids, labels):backward()
        optimizer:step()
    end
    assert(model:eval():loss(ids, labels):item() < before / 2)
    model:save_adapter(folder)
    ebb.models.open(path, {adapter = folder}):export(folder .. "/merged.gguf")
    expect.equal(ebb.models.open(folder .. "/merged.gguf"):evaluate(data), (model:evaluate(data)))
    expect.error("already", model.load_adapter, model, folder)
    for _, name in ipairs {"merged.gguf", "adapter_config.json", "adapter_model.safetensors", ""} do
        assert(os.remove(folder .. "/" .. name))
    end
end)

test("callbacks may yield, fail, and free the model", function()
    local model, steps = ebb.models.open(path), {}
    local options = {steps = 3, validation = data, on_step = coroutine.yield}
    local function tune() model:finetune(data, nil, options) end
    if _VERSION == "Lua 5.1" then -- its C functions have no continuations
        expect.error("yield across", coroutine.wrap(tune))
        options.on_step = function(state) steps[state.step] = state end
        tune()
    else
        for state in coroutine.wrap(tune) do
            steps[state.step] = state
        end
    end
    expect.equal({#steps, steps[3].validation_loss, steps[1].data.sequences},
        {3, (model:evaluate(data)), 3})
    expect.error("enough", model.generate, model, "a", {on_text = function() error("enough") end})
    expect.error("lr must be positive", model.finetune, model, data, nil, {lr = 0})
    local expected, pieces = model:generate(chat, {tokens = 6}), {}
    local text = model:generate(chat, {tokens = 6, on_text = function(piece)
        pieces[#pieces + 1] = piece
        model:free()
    end})
    expect.equal({text, table.concat(pieces)}, {expected, expected})
    expect.error("was freed", model.encode, model, "a")
end)

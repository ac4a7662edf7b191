local test, expect = ...
local ebb = require "ebbgrad"
local nn = ebb.nn
local path = os.tmpname()

local function build()
    return nn.Sequential(nn.Embedding(300, 64), nn.Linear(64, 512), nn.Linear(512, 4))
end

local function run(model)
    return model(ebb.tensor({300, 1, 7}, {dtype = "int64"}))
end

test("a model is built with no data, and loaded lazily", function()
    local saved = build()
    ebb.save_weights(saved, path)
    local before = ebb.memory.stats()
    local model = ebb.with_device("meta", build)
    expect.equal({model[2].weight:device(), ebb.zeros {1}:device()}, {"meta", "cpu"})
    expect.error("meta", run, model)
    ebb.load_weights(model, path, {lazy = true})
    assert(model[2].weight:is_file_backed() and not saved[2].weight:is_file_backed())
    expect.equal(ebb.memory.stats().read_bytes, before.read_bytes)
    expect.equal(run(model), run(saved):totable())
    assert(ebb.memory.stats().resident_file_bytes >= 64 * 512 * 4)
end)

test("the default device is put back after an error", function()
    expect.error("mine", ebb.with_device, "meta", error, "mine")
    expect.equal(ebb.zeros {1}:device(), "cpu")
    expect.error("cuda", ebb.with_device, "cuda", build)
end)

test("a file that is changed in place is named", function()
    ebb.save_safetensors({w = ebb.ones {100, 100}}, path)
    local w = ebb.load_safetensors(path, {lazy = true}).w
    assert(io.open(path, "w")):close()
    expect.error(path, w.sum, w)
end)

test("a quantized model goes through GGUF, and takes LoRA", function()
    local saved = build()
    local plain = run(saved)
    expect.equal(nn.quantize(saved, "q8_0"), 3)
    assert((run(saved) - plain):abs():max():item() < 0.05)
    ebb.save_gguf(saved:state_dict(), path)
    local model = ebb.with_device("meta", build)
    expect.equal(nn.quantize(model, {like = path}), 3)
    ebb.load_weights(model, path, {lazy = true})
    nn.add_lora(model, "1")
    expect.equal(run(model), run(saved):totable())
    run(model):sum():backward()
    assert(model[2].lora_B.weight:grad():abs():sum():item() > 0)
    expect.error("q3_k", nn.quantize, build(), "q3_k")
end)

test("GGUF's values keep their types", function()
    local blocks = ebb.quantize(ebb.ones {2, 32}, "q4_0")
    local given = {count = 3, ids = {-1, 2}, rate = 0.5, flag = true,
        words = {"a\0", "é"}, low = -5}
    ebb.save_gguf({w = blocks}, path, given, {w = "q4_0"}, {low = "int8"})
    local tensors, metadata, block_types, types = ebb.load_gguf(path)
    expect.equal(ebb.dequantize(tensors.w, block_types.w), ebb.ones {2, 32}:totable())
    for key, value in pairs(given) do
        expect.equal(metadata[key], value)
    end
    expect.equal({types.count, types.ids, types.rate, types.low},
        {"uint32", "int32", "float32", "int8"})
    expect.error("low", ebb.save_gguf, {}, path, {low = 300}, {}, {low = "int8"})
    expect.error("ids", ebb.save_gguf, {}, path, {ids = {1, "a"}})
end)

test("16-bit parameters lose no update", function()
    local w = ebb.ones({1}, "bfloat16"):requires_grad_()
    local optimizer = ebb.optim.Adam({w}, {lr = 1e-3})
    for _ = 1, 100 do
        optimizer:zero_grad()
        w:sum():backward()
        optimizer:step()
    end
    expect.equal(w, {0.8984375})
end)

os.remove(path)

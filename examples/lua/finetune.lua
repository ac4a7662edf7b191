-- Fine-tunes a language model with LoRA in 1 GiB, and lets it answer.
local ebb = require "ebbgrad"
local path, data, folder, question = ...
assert(question, "usage: lua finetune.lua MODEL DATA DIR QUESTION")

ebb.memory.budget("1G")
local model = ebb.models.open(path) -- it reads no weight yet

-- The folder gets the adapter, and a checkpoint from which a second run resumes.
model:finetune(data, folder, {
    lr = 1e-3,
    epochs = 3,
    on_step = function(state)
        print(("step %d of %d  loss %.3f"):format(state.step, state.steps, state.loss))
    end,
})

model:generate({{role = "user", content = question}}, {
    on_text = function(text)
        io.write(text)
        io.flush()
    end,
})
print()

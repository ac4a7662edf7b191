-- Trains a convolutional network on Fashion-MNIST, in any Lua that has the module:
--   luajit examples/lua/fashion_mnist.lua [DATA [EPOCHS [BUDGET]]]
local ebb = require "ebbgrad"
local nn = ebb.nn

local folder = arg[1] or "/usr/share/datasets/fashion-mnist"
local epochs = tonumber(arg[2]) or 4
ebb.memory.budget(arg[3]) -- such as 512M

local function load(part)
    local images = ebb.load_idx(folder .. "/" .. part .. "-images-idx3-ubyte.gz")
    local labels = ebb.load_idx(folder .. "/" .. part .. "-labels-idx1-ubyte.gz")
    -- The file counts classes from 0, and Lua from 1.
    return ebb.batches({images:unsqueeze(2) / 255, labels + 1}, 128, {shuffle = true})
end

local train, test = load("train"), load("t10k")
local model = nn.Sequential {
    nn.Conv2d(1, 16, 3, {padding = 1}), nn.ReLU(), nn.MaxPool2d(2),
    nn.Conv2d(16, 32, 3, {padding = 1}), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
    nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Dropout(0.25), nn.Linear(128, 10),
}
local optimizer = ebb.optim.Adam(model:parameters(), {lr = 4e-3})

for epoch = 1, epochs do
    local total = 0
    for images, labels in train:epoch() do
        optimizer:zero_grad()
        local loss = ebb.cross_entropy(model(images), labels)
        loss:backward()
        optimizer:step()
        total = total + loss:item()
    end
    optimizer:set_lr(optimizer:lr() / 2)
    print(("epoch %d  loss %.3f"):format(epoch, total / #train))
end

model:eval()
local right, seen = 0, 0
for images, labels in test:epoch() do
    right = right + ebb.no_grad(model, images):argmax(2):eq(labels):sum():item()
    seen = seen + #labels
end
print(("test accuracy %.1f%%"):format(100 * right / seen))

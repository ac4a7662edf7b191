-- Pauses beside a large Lua heap, as in a game: frames.lua [HEAP_MIB [FRAMES [COLLECTOR_MODE]]].
-- Each frame is a training step that leaves 4 MiB of tensors to the collector. Times are CPU time.
local ebb = require "ebbgrad"
local nn = ebb.nn

local heap, frames = tonumber(arg[1]) or 500, tonumber(arg[2]) or 1000
if arg[3] then collectgarbage(arg[3]) end
ebb.set_num_threads(1)

local entities = {}
while collectgarbage("count") < heap * 1024 do
    for _ = 1, 1000 do entities[#entities + 1] = {x = 0, y = 0} end
end

local model = nn.Sequential {nn.Linear(256, 16), nn.ReLU(), nn.Linear(16, 256)}
local optimizer = ebb.optim.SGD(model:parameters(), {lr = 0.01})
local first, longest, total = nil, 0, 0
for _ = 1, frames do
    local start = os.clock()
    local x = ebb.ones {1024, 256}
    optimizer:zero_grad()
    local difference = model(x) - x
    ebb.mean(difference * difference):backward()
    optimizer:step()
    local time = 1000 * (os.clock() - start)
    first, longest, total = first or time, math.max(longest, time), total + time
end
print(("%d tables: first frame %.0f ms, longest %.0f ms, mean %.1f ms; tensors' peak %.0f MiB")
    :format(#entities, first, longest, total / frames, ebb.memory.stats().peak_bytes / 2 ^ 20))

-- A user's script for main.c, which has the data. Change the model here, with nothing to compile.
local ebb = require "ebbgrad"
local nn = ebb.nn

return function(points, classes)
    local model = nn.Sequential {
        nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2),
    }
    local optimizer = ebb.optim.Adam(model:parameters(), {lr = 0.01})
    for step = 1, 400 do
        optimizer:zero_grad()
        local loss = ebb.cross_entropy(model(points), classes)
        loss:backward()
        optimizer:step()
        if step % 100 == 0 then
            print(("step %d  loss %.4f"):format(step, loss:item()))
        end
    end
    return function(x)
        return ebb.no_grad(model, x):argmax(2)
    end
end

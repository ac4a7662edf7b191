-- Runs the tests of one file, and reports in the Test Anything Protocol. The file gets `test`,
-- `expect` and the runner's `application`. A test fails if it leaves any tensor behind.
local path, application = ...
local ebb = require "ebbgrad"

local expect = {}

local function close(actual, expected)
    if type(expected) == "number" then
        return type(actual) == "number" and math.abs(actual - expected) <= 1e-5 * math.abs(expected)
    elseif type(expected) ~= "table" or type(actual) ~= "table" then
        return actual == expected
    end
    for place = 1, math.max(#actual, #expected) do
        if not close(actual[place], expected[place]) then
            return false
        end
    end
    return true
end

-- A tensor is compared as nested tables.
function expect.equal(actual, expected)
    if not close(ebb.is_tensor(actual) and actual:totable() or actual, expected) then
        error("unexpected " .. tostring(actual), 2)
    end
end

function expect.error(phrase, action, ...)
    local succeeded, message = pcall(action, ...)
    if succeeded or not tostring(message):find(phrase, 1, true) then
        error(("expected an error with %q, and got %s"):format(phrase, tostring(message)), 2)
    end
end

local function run(body)
    body()
    for _ = 1, 3 do -- finalizers let go of hooks, and hooks of tensors
        collectgarbage()
    end
    assert(ebb.memory.stats().live_bytes == 0 and application.handles() == 0, "tensors are left")
    assert(ebb.is_grad_enabled(), "recording is still off")
end

local count = 0
local function test(name, body)
    count = count + 1
    local passed, message = xpcall(function() run(body) end, debug.traceback)
    print(("%sok %d - %s"):format(passed and "" or "not ", count, name))
    if not passed then
        print("# " .. tostring(message):gsub("\n", "\n# "))
    end
end

assert(loadfile(path))(test, expect, application)
print("1.." .. count)

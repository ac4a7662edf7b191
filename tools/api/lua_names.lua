-- Lists the names of the Lua module and the methods of its classes, as lines for record.py.
local function list(path, members)
    for name, value in pairs(members) do
        if not (name == "__gc" or name == "__index" or name == "__name") then
            print(("lua %s: %s"):format(path, name))
            if type(value) == "table" then
                list(path .. "." .. name, value)
            end
        end
    end
end

list("ebbgrad", require "ebbgrad")
local classes = "Batches LanguageModel Layer Node Optimizer Parallel Program Tensor Tokenizer World"
for class in classes:gmatch("%a+") do
    list(class, debug.getregistry()["ebbgrad." .. class])
end

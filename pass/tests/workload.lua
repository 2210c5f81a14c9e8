-- Exercises the parser, the collector, callbacks, and errors and coroutines, which use longjmp.
local function tree(depth)
  return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) }
end
local function size(node)
  return node[1] and 1 + size(node[1]) + size(node[2]) or 1
end
for depth = 4, 16, 4 do print("tree", depth, size(tree(depth))) end

local words = {}
for i = 1, 20000 do words[i] = ("%x"):format(i * 7919 % 65521) end
table.sort(words, function(a, b) return a:reverse() < b:reverse() end)
local text, count = table.concat(words, " "):gsub("%a+", function(word) return word:upper() .. #word end)
print("text", #text, count, text:sub(1, 60))

local function fail(depth)
  if depth == 0 then error({ code = 3 }) end
  local _, problem = pcall(fail, depth - 1)
  error({ code = problem.code + 1 })
end
local codes = 0
for depth = 0, 150 do codes = codes + select(2, pcall(fail, depth)).code end
print("errors", codes)

local letters = 0
for word in coroutine.wrap(function() for _, word in ipairs(words) do coroutine.yield(word:rep(3)) end end) do
  letters = letters + #word
end
print("coroutines", letters)

for depth = 1, 80, 13 do
  print("parser", load("return " .. ("(1 + "):rep(depth) .. "#{ 'a', 'b' }" .. (")"):rep(depth))())
end
print(load("return (("))

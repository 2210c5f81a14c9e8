-- Parses order lines into records, groups and sorts them, and renders reports.
local state = 1
local function random(limit)
  state = (state * 1103515245 + 12345) % 2147483648
  return state // 65536 % limit + 1
end

local function parse(line)
  local record = { tags = {} }
  for key, value in line:gmatch("(%w+)=([^;]+)") do
    if key == "tag" then record.tags[#record.tags + 1] = value else record[key] = tonumber(value) or value end
  end
  return record
end

local history, length = {}, 0 -- luacheck: ignore 241
for day = 1, 30 do
  local by_customer = {}
  for order = 1, 2500 do
    local record = parse(("id=%d;customer=c%d;amount=%d;tag=t%d;tag=d%d"):format(order, random(400), random(900), random(50), day))
    by_customer[record.customer] = by_customer[record.customer] or {}
    table.insert(by_customer[record.customer], record)
  end
  for customer, orders in pairs(by_customer) do
    table.sort(orders, function(a, b) return a.amount * 10000 + a.id < b.amount * 10000 + b.id end)
    local lines = {}
    for i, order in ipairs(orders) do lines[i] = customer .. " " .. order.amount .. " " .. table.concat(order.tags, ",") end
    length = length + #table.concat(lines, "\n")
  end
  history[day % 10] = by_customer
end
print(length)

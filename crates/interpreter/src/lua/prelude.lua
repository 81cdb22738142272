-- Narrows the standard library to what scripts may use, and bounds what would loop inside C,
-- where the clock is not read.
local on_caught, search, kube = ...
local error, pcall, select, tonumber, tostring, type, unpack =
  error, pcall, select, tonumber, tostring, type, unpack
local format, gsub, sub = string.format, string.gsub, string.sub
local insert, remove, sort = table.insert, table.remove, table.sort
local LONGEST_LIST = 1000000

local function forbid(library, prefix, names)
  for i = 1, #names do
    local message = prefix .. names[i] .. " is not available to scripts"
    library[names[i]] = function() error(message, 2) end
  end
end
forbid(_G, "", {
  "collectgarbage", "dofile", "getfenv", "getmetatable", "load", "loadfile", "loadstring",
  "module", "newproxy", "rawequal", "rawget", "rawset", "setfenv", "setmetatable",
})
forbid(string, "string.", { "dump", "gsub", "rep" })
coroutine, gcinfo = nil, nil
os = { date = os.date, time = os.time }
function print() end

local add_all = kube.resourceAdd
function kube.resourceAdd(...) return add_all({ ... }) end

local modules = { kube = kube, math = math, os = os, string = string, table = table }
function require(name)
  return modules[name] or error("there is no module " .. tostring(name) .. "; only kube", 2)
end

-- A passed limit cannot be caught.
local function settle(ok, ...)
  if not ok then on_caught((...)) end
  return ok, ...
end
function _G.pcall(...) return settle(pcall(...)) end

local function handle(handler, ok, ...)
  if ok then return true, ... end
  local _, result = settle(pcall(handler, (...)))
  return false, result
end
function xpcall(body, handler) return handle(handler, settle(pcall(body))) end

local function check_range(name, first, last)
  first, last = tonumber(first), tonumber(last)
  if not (first and last and first >= 0 and first <= LONGEST_LIST and last >= -1 and last <= LONGEST_LIST) then
    error(name .. ": positions must be from 0 to " .. LONGEST_LIST, 3)
  end
end

local function length(name, list)
  if type(list) ~= "table" then error(name .. ": expected a table, got " .. type(list), 3) end
  return #list
end

function _G.unpack(list, first, last)
  check_range("unpack", first or 1, last or length("unpack", list))
  return unpack(list, first, last)
end

function table.insert(list, ...)
  check_range("table.insert", select("#", ...) > 1 and (...) or 1, length("table.insert", list))
  return insert(list, ...)
end

function table.remove(list, ...)
  check_range("table.remove", 1, length("table.remove", list))
  return remove(list, ...)
end

function table.sort(list, before)
  return sort(list, function(a, b)
    if before then return before(a, b) end
    return a < b
  end)
end

-- Karmada's Lua formats any value with %s, and knows Go's %v.
function string.format(template, ...)
  local values, count, at = { ... }, select("#", ...), 0
  local plain = gsub(template, "%%([-+ #%d.]*)(.?)", function(flags, verb)
    if verb == "%" then return end
    at = at + 1
    if verb == "s" or verb == "v" then
      values[at] = tostring(values[at])
      return "%" .. flags .. "s"
    end
  end)
  return format(plain, unpack(values, 1, count))
end

local function captures(text, first, last, ...)
  if not first then return nil end
  if select("#", ...) == 0 then return sub(text, first, last) end
  return ...
end

function string.find(text, pattern, from, plain) return search(text, pattern, from, plain) end
function string.match(text, pattern, from) return captures(text, search(text, pattern, from)) end

function string.gmatch(text, pattern)
  text = text .. ""
  if sub(pattern, 1, 1) == "^" then pattern = "%" .. pattern end
  local from = 1
  local function advance(first, last, ...)
    from = not first and #text + 2 or last < first and first + 1 or last + 1
    return captures(text, first, last, ...)
  end
  return function()
    if from <= #text + 1 then return advance(search(text, pattern, from)) end
  end
end
string.gfind = string.gmatch

-- Writes statuses, and swaps generations. It decides nothing: it copies what the aggregator has committed.
--
-- The ledger holds the mark of the last write and the size of each view. A flush, a restart or an
-- old dump shows as a wrong mark, and then nothing is written, so no view is ever half built.

local ledger, operation, base, last_mark, mark = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local fence, epoch = KEYS[2], tonumber(ARGV[5])
local FIRST = 6
local SIZE_OF = { status = 'HLEN', last_seen = 'HLEN', deadlines = 'ZCARD' }

local function sizes(of_ledger)
  local found = {}
  if redis.call('TYPE', of_ledger).ok ~= 'hash' then
    return found
  end
  local fields = redis.call('HGETALL', of_ledger)
  for at = 1, #fields, 2 do
    found[fields[at]] = fields[at + 1]
  end
  found.mark = nil
  return found
end

local function wipe(prefix)
  for view in pairs(sizes(prefix .. 'ledger')) do
    redis.call('UNLINK', prefix .. view)
  end
  redis.call('UNLINK', prefix .. 'ledger', prefix .. 'status', prefix .. 'last_seen', prefix .. 'deadlines')
end

local grown = {}
local function change(sign, command, view, ...)
  grown[view] = (grown[view] or 0) + sign * redis.call(command, base .. view, ...)
end

-- In a cluster, a shard's former owner writes nothing. The fence lapses, so that a new database's
-- lower epochs get their turn.
if epoch > 0 then
  if (tonumber(redis.call('GET', fence)) or 0) > epoch then
    return -1
  end
  redis.call('SET', fence, ARGV[5], 'EX', 30)
end

if operation == 'begin' then
  wipe(base)
  redis.call('DEL', ARGV[FIRST] .. 'fresh')
  grown = { status = 0, last_seen = 0, deadlines = 0 }
elseif redis.call('HGET', ledger, 'mark') ~= last_mark then
  return -1
end

if operation == 'statuses' then
  for at = FIRST, #ARGV, 5 do
    local id, key, version = ARGV[at], tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
    local json, online_in = ARGV[at + 3], ARGV[at + 4]
    local old = redis.call('HGET', base .. 'status', id)
    old = old and cjson.decode(old)
    if not old or key > old.key or (key == old.key and version >= old.version) then
      if old and old.state == 'ONLINE' then
        change(-1, 'SREM', 'online:' .. old.tenant, id)
      end
      if online_in ~= '' then
        change(1, 'SADD', 'online:' .. online_in, id)
      end
      if json ~= '' then
        change(1, 'HSET', 'status', id, json)
      else
        change(-1, 'HDEL', 'status', id)
        change(-1, 'HDEL', 'last_seen', id)
        change(-1, 'ZREM', 'deadlines', id)
      end
    end
  end
elseif operation == 'outlooks' then
  local seen = FIRST + 2
  local due = seen + tonumber(ARGV[FIRST])
  local undue = due + tonumber(ARGV[FIRST + 1])
  if due > seen then
    change(1, 'HSET', 'last_seen', unpack(ARGV, seen, due - 1))
  end
  if undue > due then
    change(1, 'ZADD', 'deadlines', unpack(ARGV, due, undue - 1))
  end
  if #ARGV >= undue then
    change(-1, 'ZREM', 'deadlines', unpack(ARGV, undue))
  end
elseif operation == 'grew' then
  grown = { last_seen = ARGV[FIRST], deadlines = ARGV[FIRST + 1] }
elseif operation == 'check' then
  local drift = 0
  for view, size in pairs(sizes(ledger)) do
    drift = drift + math.abs(redis.call(SIZE_OF[view] or 'SCARD', base .. view) - tonumber(size))
  end
  if drift > 0 then
    return drift
  end
  if ARGV[FIRST] then
    redis.call('SET', base .. 'fresh', ARGV[FIRST], 'PX', ARGV[FIRST + 1])
  end
elseif operation == 'publish' then
  local live = ARGV[FIRST]
  wipe(live)
  for at = FIRST + 1, #ARGV do
    redis.call('UNLINK', live .. 'online:' .. ARGV[at])
  end
  for view in pairs(sizes(ledger)) do
    if redis.call('EXISTS', base .. view) == 1 then
      redis.call('RENAME', base .. view, live .. view)
    end
  end
  redis.call('RENAME', ledger, live .. 'ledger')
  ledger = live .. 'ledger'
end

for view, by in pairs(grown) do
  redis.call('HINCRBY', ledger, view, by)
end
redis.call('HSET', ledger, 'mark', mark)
return 0

// node redis-callers.mjs weirgate POLICY|flexible REDIS_URL CALLERS KEYS MILLISECONDS
// Closed-loop callers on Redis. It prints what stores_load does.
import { Redis } from 'ioredis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { Limiter } from 'weirgate';

const [name, setting, callers, keys, millis] = process.argv.slice(2);
const storeClient = name === 'flexible' ? new Redis(setting, { enableAutoPipelining: true }) : undefined;
const limiter = storeClient ? new RateLimiterRedis({ storeClient, points: 1e9, duration: 3600 }) : new Limiter({ policy: setting });
const decide = storeClient ? (user) => limiter.consume(user) : (user) => limiter.check(user);
const users = Array.from({ length: Number(keys) }, (_, number) => `user-${number}`);

async function run(length) {
  const end = performance.now() + length;
  let decisions = 0;
  const call = async () => {
    for (; performance.now() < end; decisions++) await decide(users[Math.floor(Math.random() * users.length)]);
  };
  await Promise.all(Array.from({ length: Number(callers) }, call));
  return decisions;
}

// The warm-up lets the compiler settle. Its count is printed too, since Redis's CPU time includes it.
const warmUp = await run(400);
const [start, before] = [performance.now(), process.cpuUsage()];
const decisions = await run(Number(millis));
const { user, system } = process.cpuUsage(before);
console.log(decisions, decisions, Math.round((performance.now() - start) * 1000), user + system, warmUp);
storeClient?.disconnect();

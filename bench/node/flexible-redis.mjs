// rate-limiter-flexible on Redis, with closed-loop callers. It prints what stores_load does.
// Arguments: the folder that holds the peers, a Redis URL, callers, keys, milliseconds.
import { createRequire } from 'node:module';

const [peers, url, callers, keys, millis] = process.argv.slice(2);
const require = createRequire(`${peers}/`);
const { Redis } = require('ioredis');
const { RateLimiterRedis } = require('rate-limiter-flexible');

const storeClient = new Redis(url);
const limiter = new RateLimiterRedis({ storeClient, points: 1e9, duration: 3600 });
const users = Array.from({ length: Number(keys) }, (_, number) => `user-${number}`);

async function run(length) {
  const end = performance.now() + length;
  let decisions = 0;
  const call = async () => {
    for (; performance.now() < end; decisions++) await limiter.consume(users[Math.floor(Math.random() * users.length)]);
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
storeClient.disconnect();

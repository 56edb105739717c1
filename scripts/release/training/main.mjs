// The work that a profile-guided build learns from. `scripts/release/exercise` runs it where the release is installed.
//
// The compiler makes code that never ran here small rather than fast, so every feature on a request's path needs a
// scene. The counts give each its weight.
import { batches, checks, forwardAuth } from './decisions.mjs';
import { envoy, envoyConfig } from './envoy.mjs';
import { java, node, python } from './packages.mjs';
import { isInstalled } from './programs.mjs';
import { chats, graphql, logins, proxy, proxyWithLog, proxyWithTls } from './proxy.mjs';
import { accessLog, trace } from './replay.mjs';
import { play } from './scene.mjs';

await play(checks, 'one-limit', 'memory', 36_000);
await play(checks, 'one-limit', 'file', 5000);
await play(checks, 'one-limit', 'redis', 10_000);
await play(checks, 'far-store', 'redis', 5000);
await play(checks, 'every-algorithm', 'memory', 8000);
await play(checks, 'every-algorithm', 'file', 3000);
await play(checks, 'every-algorithm', 'redis', 3000);

await play(batches, 'one-limit', 'memory', 90_000);
await play(batches, 'one-limit', 'redis', 15_000);
await play(batches, 'every-algorithm', 'memory', 20_000);

await play(forwardAuth, 'one-limit', 'memory', 8000);
await play(forwardAuth, 'every-algorithm', 'memory', 4000);

await play(envoy, 'one-limit', 'memory', 18_000);
await play(envoy, 'one-limit', 'redis', 18_000);
await play(envoy, 'every-algorithm', 'memory', 3000);
await play(envoyConfig, 'ratelimit', 'memory', 6000);
await play(envoyConfig, 'ratelimit', 'redis', 12_000);

await play(proxy, 'one-limit', 'memory', 30_000);
await play(proxy, 'one-limit', 'redis', 4000);
await play(proxy, 'every-algorithm', 'memory', 4000);
await play(proxy, 'saas', 'file', 3000);
await play(proxy, 'lookup', 'memory', 3000);
await play(proxyWithLog, 'one-limit', 'memory', 4000);
if (isInstalled('openssl')) await play(proxyWithTls, 'one-limit', 'memory', 4000);
else console.log('proxyWithTls: left out, as there is no openssl');
await play(logins, 'login', 'memory', 3000);
await play(graphql, 'graphql', 'memory', 2000);
await play(chats, 'llm', 'memory', 1500);

await play(accessLog, 'one-limit', 'memory', 30_000);
await play(trace, 'every-algorithm', 'memory', 15_000);

for (const calls of [node, python, java]) {
  await play(calls, 'one-limit', 'memory', 24_000);
  await play(calls, 'one-limit', 'file', 24_000);
  await play(calls, 'one-limit', 'redis', 3000);
  await play(calls, 'every-algorithm', 'file', 6000);
}

// node crowd.mjs URL CLIENTS REQUESTS_EACH: prints the seconds taken, the successes and the refusals.
import { createFetch } from 'weirgate/fetch';

const [url, clients, each] = process.argv.slice(2);
const init = { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{"user": "fetch"}' };
let [succeeded, refused] = [0, 0];

async function counted(request) {
  const response = await fetch(request);
  if (response.status === 429) refused++;
  return response;
}

async function client() {
  const paced = createFetch({ fetch: counted });
  for (let sent = 0; sent < each; sent++) {
    const response = await paced(url, init);
    await response.arrayBuffer();
    if (response.ok) succeeded++;
  }
}

// Node loads its HTTP client on first use.
await fetch(url, { ...init, body: '{"user": "warm-up"}' });
const start = performance.now();
await Promise.all(Array.from({ length: clients }, client));
console.log((performance.now() - start) / 1000, succeeded, refused);

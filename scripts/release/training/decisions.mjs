// The decision API and forward auth.
import { headersOf, http1, JSON_BODY } from './clients.mjs';
import { withWeirgate } from './programs.mjs';
import { below, concurrently, visit } from './traffic.mjs';

/** @import { Client } from './clients.mjs' */
/** @import { Scene } from './scene.mjs' */
/** @import { Visit } from './traffic.mjs' */

/**
 * @param {Scene} scene
 * @param {(client: Client) => Promise<void>} use
 */
function serving({ policy, store, env }, use) {
  return withWeirgate(['serve', '--policy', policy, '--store', store], env, async (port) => {
    const client = http1(port);
    await use(client).finally(client.close);
  });
}

/** @param {Visit} visit callers say more or less about a request */
function attributesOf(visit) {
  const kind = below(10);
  if (kind < 4) return { user: visit.user };
  if (kind < 5) return { ip: visit.ip, method: visit.method, path: visit.path };
  return kind < 9 ? visit : { ...visit, cost: 1 + below(3) };
}

/** @param {Scene} scene */
export function checks(scene) {
  return serving(scene, (client) => {
    /** @type {(path: string, body: object) => ReturnType<Client['send']>} */
    const post = (path, body) => client.send('POST', path, JSON_BODY, JSON.stringify(body));
    return concurrently(scene.count, 48, async (visit) => {
      const { status, body } = await post(below(50) ? '/v1/check' : '/v1/peek', attributesOf(visit));
      scene.tally.addStatus(status);
      const { ticket } = JSON.parse(body.toString());
      if (!ticket) return;
      if (below(8) === 0) await post('/v1/renew', { ticket });
      const settled = await post('/v1/settle', { ticket, status: below(3) ? 401 : 200, tokens: below(900) });
      if (settled.status !== 200) throw new Error(`a ticket was not settled: ${settled.body}`);
    });
  });
}

/** @param {Scene} scene */
export function batches(scene) {
  return serving(scene, (client) =>
    concurrently(Math.ceil(scene.count / 60), 8, async () => {
      const batch = Array.from({ length: 10 + below(101) }, () => attributesOf(visit()));
      const { body } = await client.send('POST', '/v1/batch', JSON_BODY, JSON.stringify(batch));
      for (const { allowed } of JSON.parse(body.toString())) scene.tally.add(allowed);
    }),
  );
}

/** @param {Scene} scene */
export function forwardAuth(scene) {
  return serving(scene, (client) =>
    concurrently(scene.count, 32, async (visit) => {
      const asked = { 'x-forwarded-method': visit.method, 'x-forwarded-uri': visit.path, 'x-forwarded-host': 'shop.example' };
      const path = below(2) ? '/v1/forward-auth' : '/v1/auth-request';
      scene.tally.addStatus((await client.send('GET', path, { ...headersOf(visit), ...asked })).status);
    }),
  );
}

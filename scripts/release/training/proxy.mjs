// The proxy, in front of an application.
import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { withApplication } from './application.mjs';
import { headersOf, http1, http2, JSON_BODY } from './clients.mjs';
import { run, withWeirgate } from './programs.mjs';
import { below, concurrently } from './traffic.mjs';

/** @import { Answer, Client } from './clients.mjs' */
/** @import { Scene } from './scene.mjs' */
/** @import { Visit } from './traffic.mjs' */

/** @typedef {(client: Client, visit: Visit) => Promise<Answer>} Send */

/**
 * @param {Scene} scene
 * @param {Send} send
 * @param {{ flags?: string[], connect?: (port: number) => Client }} [options]
 */
function proxying({ policy, store, env, count, tally }, send, { flags = [], connect = http1 } = {}) {
  return withApplication((url) => {
    const args = ['proxy', '--upstream', url, '--policy', policy, '--store', store, ...flags];
    return withWeirgate(args, { ...env, APPLICATION: url }, async (port) => {
      const client = connect(port);
      await concurrently(count, 40, async (visit) => {
        tally.addStatus((await send(client, visit)).status);
      }).finally(client.close);
    });
  });
}

/** @type {Send} */
function browse(client, visit) {
  const { method, path, user } = visit;
  const headers = headersOf(visit);
  if (method === 'GET') return client.send(method, path === '/search' ? `${path}?q=lamp&page=${below(9)}` : path, headers);
  return client.send(method, path, { ...headers, ...JSON_BODY }, JSON.stringify({ user, note: 'soon '.repeat(below(200)) }));
}

/** @param {Scene} scene */
export const proxy = (scene) => proxying(scene, browse);

/** @param {Scene} scene */
export const proxyWithLog = (scene) => proxying(scene, browse, { flags: ['--access-log', 'proxy.log'] });

/** @param {Scene} scene */
export async function proxyWithTls(scene) {
  const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=training -addext subjectAltName=IP:127.0.0.1';
  await run(['openssl', ...request.split(' '), '-keyout', 'tls.key', '-out', 'tls.crt']);
  const flags = ['--tls-cert', 'tls.crt', '--tls-key', 'tls.key'];
  await proxying(scene, browse, { flags, connect: (port) => http2(port, readFileSync('tls.crt')) });
}

/** @param {Scene} scene */
export function logins(scene) {
  return proxying(scene, (client, { ip, user }) => {
    const fields = { email: user, password: 'correct horse' };
    const [type, body] = below(2)
      ? ['application/json', JSON.stringify(fields)]
      : ['application/x-www-form-urlencoded', String(new URLSearchParams(fields))];
    return client.send('POST', '/login', { 'x-forwarded-for': ip, 'content-type': type }, body);
  });
}

/** @param {Scene} scene */
export function graphql(scene) {
  const queries = ['{ items { id name price } }', 'mutation Buy { buy(id: 7) { total } }', '{ __schema { types { name } } }'];
  const ids = () => Array.from({ length: below(40) }, () => below(5000));
  const operation = () => ({ query: queries[below(3)], variables: { ids: ids() } });
  return proxying(scene, (client, { ip }) => {
    const headers = { 'x-forwarded-for': ip, ...JSON_BODY };
    const body = JSON.stringify(below(3) ? operation() : Array.from({ length: 2 + below(12) }, operation));
    if (below(6)) return client.send('POST', '/graphql', headers, body);
    return client.send('POST', '/graphql', { ...headers, 'content-encoding': 'gzip' }, gzipSync(body));
  });
}

/** @param {Scene} scene */
export function chats(scene) {
  return proxying(scene, (client) => {
    const key = below(20) ? ['demo-search', 'demo-research'][below(2)] : 'unknown';
    const message = () => ({ role: 'user', content: 'Is the "brass" lamp in stock?\n'.repeat(1 + below(30)) });
    const messages = Array.from({ length: 1 + below(6) }, message);
    const call = { model: below(2) ? 'small-model' : 'large-2', messages, max_tokens: 200, stream: below(2) === 0 };
    return client.send('POST', '/v1/chat/completions', { authorization: `Bearer ${key}`, ...JSON_BODY }, JSON.stringify(call));
  });
}

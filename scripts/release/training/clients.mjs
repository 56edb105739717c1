// HTTP clients that keep their connections open, and the headers that callers send.
import { createHmac } from 'node:crypto';
import { Agent, request } from 'node:http';
import { connect } from 'node:http2';
import { JWT_SECRET } from './scene.mjs';
import { below } from './traffic.mjs';

/** @import { Readable } from 'node:stream' */
/** @import { Visit } from './traffic.mjs' */

/**
 * @typedef {{ status: number, body: Buffer }} Answer
 * @typedef {Record<string, string>} Headers
 * @typedef {{ send(method: string, path: string, headers: Headers, body?: string | Buffer): Promise<Answer>,
 *   close(): void }} Client
 */

export const JSON_BODY = { 'content-type': 'application/json' };

/**
 * @param {Readable} stream
 * @returns {Promise<Buffer>}
 */
export function readAll(stream) {
  return new Promise((resolve, reject) => {
    /** @type {Buffer[]} */
    const chunks = [];
    stream.on('data', (chunk) => chunks.push(chunk));
    stream.on('end', () => resolve(Buffer.concat(chunks))).on('error', reject);
  });
}

/**
 * @param {number} port
 * @returns {Client}
 */
export function http1(port) {
  const agent = new Agent({ keepAlive: true });
  return {
    send: (method, path, headers, body) =>
      new Promise((resolve, reject) => {
        const sent = request({ agent, host: '127.0.0.1', port, method, path, headers }, (response) => {
          readAll(response).then((body) => resolve({ status: response.statusCode ?? 0, body }), reject);
        });
        sent.on('error', reject).end(body);
      }),
    close: () => agent.destroy(),
  };
}

/**
 * @param {number} port
 * @param {Buffer} [ca] the server's certificate, if it speaks TLS
 * @returns {Client}
 */
export function http2(port, ca) {
  const origin = `${ca ? 'https' : 'http'}://127.0.0.1:${port}`;
  const sessions = Array.from({ length: 3 }, () => connect(origin, { ca }));
  return {
    async send(method, path, headers, body) {
      const stream = sessions[below(sessions.length)].request({ ':method': method, ':path': path, ...headers });
      let status = 0;
      stream.on('response', (head) => (status = head[':status'] ?? 0)).end(body);
      const answer = await readAll(stream);
      return { status, body: answer };
    },
    close: () => sessions.forEach((session) => session.close()),
  };
}

/** @type {Map<string, string>} */
const tokens = new Map();

/** @param {Visit} visit */
function tokenOf({ user, tier }) {
  let token = tokens.get(user);
  if (!token) {
    const parts = [{ alg: 'HS256', typ: 'JWT' }, { sub: user, plan: tier, exp: Math.floor(Date.now() / 1000) + 3600 }];
    const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.');
    tokens.set(user, (token = `${signed}.${createHmac('sha256', JWT_SECRET).update(signed).digest('base64url')}`));
  }
  return token;
}

const BROWSER = {
  'user-agent': 'Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0',
  accept: 'text/html,application/xhtml+xml,*/*;q=0.8',
  'accept-language': 'en-GB,en;q=0.5',
  'accept-encoding': 'gzip, deflate, br',
  cookie: 'theme=dark; consent=yes',
};

/**
 * What a browser or a program sends, once a load balancer has passed it on.
 * @param {Visit} visit
 * @returns {Headers}
 */
export function headersOf(visit) {
  const forwarded = { 'x-forwarded-for': visit.ip };
  const kind = below(10);
  if (kind < 2) return { ...forwarded, ...BROWSER };
  if (kind < 6) return { ...forwarded, accept: 'application/json', authorization: `Bearer ${tokenOf(visit)}` };
  if (kind < 7) return { ...forwarded, 'x-api-key': `demo-${visit.tier}` };
  return forwarded;
}

// Envoy's rate limit service, with many calls at once on a few connections.
import { http2 } from './clients.mjs';
import { withWeirgate } from './programs.mjs';
import { below, concurrently } from './traffic.mjs';

/** @import { Scene } from './scene.mjs' */
/** @import { Visit } from './traffic.mjs' */

/** @typedef {Record<string, string | undefined>} Descriptor */

const METHOD = '/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit';
const HEADERS = { 'content-type': 'application/grpc', te: 'trailers', 'grpc-timeout': '2000m', 'x-envoy-internal': 'true' };
const [OK, OVER_LIMIT] = [1, 2];

/**
 * A Protocol Buffers field of up to 16 kB, which holds text or other fields.
 * @param {number} number
 * @param {string | Buffer[]} content
 */
function field(number, content) {
  const bytes = typeof content === 'string' ? Buffer.from(content) : Buffer.concat(content);
  const length = bytes.length < 128 ? [bytes.length] : [(bytes.length & 127) | 128, bytes.length >> 7];
  return Buffer.concat([Buffer.from([(number << 3) | 2, ...length]), bytes]);
}

/** @param {Descriptor[]} descriptors */
function encodeCall(descriptors) {
  /** @param {[string, string | undefined]} entry */
  const encodeEntry = ([key, value = '']) => field(1, [field(1, key), field(2, value)]);
  const fields = [field(1, 'shop'), ...descriptors.map((entries) => field(2, Object.entries(entries).map(encodeEntry)))];
  const call = Buffer.concat([Buffer.alloc(5), ...fields]);
  call.writeUInt32BE(call.length - 5, 1);
  return call;
}

/**
 * @param {Scene} scene
 * @param {string[]} limits the flags that name them
 * @param {(visit: Visit) => Descriptor[]} describe
 */
function calling({ store, env, count, tally }, limits, describe) {
  return withWeirgate(['serve', ...limits, '--store', store], env, async (port) => {
    const client = http2(port);
    await concurrently(count, 192, async (visit) => {
      const { body } = await client.send('POST', METHOD, HEADERS, encodeCall(describe(visit)));
      // The verdict is the first field, after five bytes of framing and one of tag.
      if (body[6] !== OK && body[6] !== OVER_LIMIT) throw new Error(`unexpected answer ${body.toString('hex')}`);
      tally.add(body[6] === OK);
    }).finally(client.close);
  });
}

/** @param {Scene} scene */
export function envoy(scene) {
  return calling(scene, ['--policy', scene.policy], ({ ip, ...others }) => [
    below(2) ? { user: others.user } : { remote_address: ip, ...others },
  ]);
}

/** @param {Scene} scene its policy is a file of envoyproxy/ratelimit's */
export function envoyConfig(scene) {
  return calling(scene, ['--envoy-config', 'policies/ratelimit.yaml'], ({ user, ip, path }) =>
    below(3) ? [{ user }] : [{ remote_address: ip }, { user, path }],
  );
}

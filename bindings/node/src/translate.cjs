'use strict';
// Turns JavaScript's values into what the native part takes.
const { fileURLToPath } = process.getBuiltinModule('node:url');

/** The native part takes this for a name, and then the name of an attribute that has no value. */
const NULL = 'null:';

/**
 * An `account` that is not one value. A client can send such a thing in a sign-in's body, so it gets 400, as it does from
 * the proxy. It has the fields of an `http-errors` error, which Express, Fastify and NestJS all answer with its status.
 */
class AccountError extends TypeError {
  status = 400;
  statusCode = 400;
  expose = true;
}

/** @type {(options: object) => string} */
function optionsJson(options) {
  const plain = Object.entries(options).map(([option, value]) => {
    // JSON would drop a function and turn NaN into null, and the option would silently take its default.
    if (typeof value === 'function') throw new TypeError(`option \`${option}\` cannot be a function`);
    if (typeof value === 'number' && !Number.isFinite(value)) throw new TypeError(`option \`${option}\` cannot be ${value}`);
    return [option, value instanceof URL && value.protocol === 'file:' ? fileURLToPath(value) : value];
  });
  return JSON.stringify(Object.fromEntries(plain));
}

/** @type {(options: unknown) => void} */
function expectOptions(options) {
  if (typeof options !== 'object' || !options || Array.isArray(options)) {
    throw new TypeError("options must be an object, such as { limit: '100/minute' }");
  }
}

/** @type {(name: string, value: unknown) => string} */
function attributeText(name, value) {
  // Lone surrogates would all become one replacement character, and so share a counter.
  if (typeof value === 'string' && value.isWellFormed()) return value;
  if (typeof value === 'bigint' || typeof value === 'boolean' || Number.isFinite(value)) return String(value);
  const Mistake = name === 'account' ? AccountError : TypeError;
  throw new Mistake(`attribute \`${name}\` must be a well-formed string, a finite number or a boolean`);
}

/** @type {(attributes: unknown) => string[] | undefined} */
function flatten(attributes) {
  if (attributes == null) return undefined;
  if (typeof attributes !== 'object' || Symbol.iterator in attributes) {
    throw new TypeError("attributes must be an object, such as { user: 'ann' }");
  }
  const flat = [];
  for (const name of Object.keys(attributes)) {
    const value = /** @type {Record<string, unknown>} */ (attributes)[name];
    // The native part takes the empty name for a bare value.
    if (!name) throw new TypeError('an attribute needs a name');
    if (value == null) flat.push(NULL, name);
    else flat.push(name, attributeText(name, value));
  }
  return flat;
}

/**
 * A client is its attributes, or the bare value of the limit's key.
 * @type {(client: unknown) => string[] | undefined}
 */
function clientAttributes(client) {
  return client != null && typeof client !== 'object' ? ['', attributeText('key', client)] : flatten(client);
}

/** @type {(what: string, length: unknown) => number | string} */
function lengthOfTime(what, length) {
  if (typeof length === 'string' || (typeof length === 'number' && Number.isFinite(length) && length >= 0)) return length;
  throw new TypeError(`${what} must be a number of milliseconds, 0 or more, or text such as '30s'`);
}

module.exports = { AccountError, attributeText, clientAttributes, expectOptions, flatten, lengthOfTime, optionsJson };

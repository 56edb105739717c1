'use strict';
// Writes a decision's headers, and its refusal.
const { native } = require('../native.cjs');
const { read } = require('./property.cjs');

/** @import { Response } from 'express' */

const EXPOSE = 'Access-Control-Expose-Headers';

/** @type {string[]} */
const sharedTexts = [];

/** @type {(item: string | number) => string} */
const text = (item) => (typeof item === 'string' ? item : (sharedTexts[item] ??= native.sharedText(item)));

/** @type {(headers: (string | number)[], res: Response) => void} */
function writeHeaders(headers, res) {
  for (let at = 0; at < headers.length; at += 2) {
    const name = text(headers[at]);
    if (name === EXPOSE) addToList(name, text(headers[at + 1]), res);
    else read(res, 'setHeader').call(res, name, text(headers[at + 1]));
  }
}

/**
 * The application's CORS middleware may have run already, and what it allows stands.
 * @type {(headers: string[], res: Response, hasOwnBody: boolean) => void}
 */
function writeRefusalHeaders(headers, res, hasOwnBody) {
  const hasCors = res.getHeader('Access-Control-Allow-Origin') !== undefined;
  for (let at = 0; at < headers.length; at += 2) {
    const [name, value] = [headers[at], headers[at + 1]];
    const isLeft = name === 'Content-Type' ? hasOwnBody : hasCors && name.startsWith('Access-Control-Allow-');
    if (name === 'Vary') addToList(name, value, res);
    else if (!isLeft) res.setHeader(name, value);
  }
}

/** @type {(name: string, value: string, res: Response) => void} */
function addToList(name, value, res) {
  const listed = read(res, 'getHeader').call(res, name);
  if (!listed) read(res, 'setHeader').call(res, name, value);
  else if (!String(listed).includes(value)) res.setHeader(name, `${listed}, ${value}`);
}

module.exports = { writeHeaders, writeRefusalHeaders };

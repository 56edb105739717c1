// The application behind the proxy: a shop, its record of customers, and an LLM API.
import { createServer } from 'node:http';
import { readAll } from './clients.mjs';
import { listen } from './programs.mjs';
import { below } from './traffic.mjs';

/** @import { IncomingMessage, ServerResponse } from 'node:http' */

const PAGE = Buffer.from('<li>A lamp, in brass</li>\n'.repeat(5000));
const USAGE = { prompt_tokens: 300, completion_tokens: 60, total_tokens: 360 };

/**
 * @param {{ model: string, stream?: boolean }} call
 * @param {ServerResponse} response
 */
function complete({ model, stream }, response) {
  if (!stream) {
    const choices = [{ index: 0, message: { role: 'assistant', content: 'It is in stock. '.repeat(15) } }];
    return response.setHeader('content-type', 'application/json').end(JSON.stringify({ model, choices, usage: USAGE }));
  }
  /** @param {object} event */
  const send = (event) => response.write(`data: ${JSON.stringify({ object: 'chat.completion.chunk', model, ...event })}\n\n`);
  response.setHeader('content-type', 'text/event-stream');
  for (let words = 5 + below(30); words > 0; words--) send({ choices: [{ index: 0, delta: { content: 'word ' } }] });
  send({ choices: [], usage: USAGE });
  return response.end('data: [DONE]\n\n');
}

/**
 * @param {IncomingMessage} request
 * @param {ServerResponse} response
 */
async function answer(request, response) {
  const body = request.method === 'GET' ? '' : await readAll(request);
  if (request.url === '/v1/chat/completions') return complete(JSON.parse(body.toString()), response);
  if (request.url === '/customer') {
    const key = String(request.headers.authorization ?? request.headers['x-api-key']);
    return response.end(JSON.stringify({ user: key.slice(-12), tier: below(5) ? 'free' : 'premium' }));
  }
  if (request.url === '/login' && below(3)) response.statusCode = 401;
  response.setHeader('content-type', 'text/html');
  if (below(40)) return response.end(PAGE.subarray(0, 20 + below(1500)));
  // Written in two parts, this is sent in chunks.
  response.write(PAGE.subarray(0, below(PAGE.length)));
  return response.end('</ul>');
}

/** @param {(url: string) => Promise<void>} use */
export async function withApplication(use) {
  const server = createServer({ keepAliveTimeout: 0 }, answer);
  await use(`http://127.0.0.1:${await listen(server)}`).finally(() => server.close().closeAllConnections());
}

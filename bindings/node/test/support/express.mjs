import express5 from 'express';
import express4 from 'express4';
import oldest from 'express-oldest';
import { serve } from './serve.mjs';

export const VERSIONS = { '4.0.0': oldest, 4: express4, 5: express5 };

export const ok = (req, res) => res.json(req.rateLimit ?? {});
// eslint-disable-next-line no-unused-vars -- Express knows an error handler by its four parameters.
export const failed = (error, req, res, next) => res.status(500).send(error.message);
export const from = (address) => ({ 'x-forwarded-for': address });

/** Serves an application, and returns a function that sends it a GET. */
export async function client(t, app) {
  const url = await serve(t, app.use(ok).use(failed));
  const get = (headers, path = '/', signal) => fetch(url + path, { headers, signal });
  get.statuses = async (...requests) => {
    const statuses = [];
    for (const request of requests) statuses.push((await (typeof request === 'string' ? get({}, request) : get(request))).status);
    return statuses;
  };
  return get;
}

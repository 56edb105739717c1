export interface Clock {
  /** Monotonic milliseconds. */
  now(): number;
  /** Milliseconds since 1970. */
  unixTime(): number;
  /** Rejects when the signal aborts. */
  sleep(ms: number, signal: AbortSignal): Promise<void>;
}

export interface FetchOptions {
  /** Attempts after the first. Default 5. */
  retries?: number;
  /** The first backoff, which doubles with each attempt. Default 500. */
  baseDelayMs?: number;
  /** The longest wait that the client chooses for itself. A server may ask for more. Default 30,000. */
  maxDelayMs?: number;
  /** No wait ends later than this after the request began. Default 120,000. */
  deadlineMs?: number;
  /** Whether to slow down as a quota runs low. Default true. */
  pace?: boolean;
  /** What sends each attempt. Default: the global `fetch`. */
  fetch?: (request: Request, init: RequestInit) => Promise<Response>;
  /** The source of jitter, between 0 and 1, for tests. */
  random?: () => number;
  /** The source of time, for tests. */
  clock?: Clock;
}

/** Makes a `fetch` that slows down before a quota runs out, and retries when that is safe. Share it among requests. */
export function createFetch(options?: FetchOptions): typeof fetch;

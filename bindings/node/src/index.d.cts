import type { NextFunction, Request, RequestHandler, Response } from 'express';

/** Named values for the policy to match and count by. `null` and `undefined` mean absent. */
export type Attributes = Record<string, string | number | bigint | boolean | null | undefined>;

/** An outcome, and the true value of each estimated cost: `{ tokens: 812 }`. */
export type Settlement = { status?: number; success?: boolean } & Record<string, number | boolean | undefined>;

/** `policy`, or the keys of one rule and its policy, in camelCase. */
export interface LimiterOptions {
  /** A policy file, which is reloaded when it changes. */
  policy?: string | URL;
  /** A rate such as `'100/minute'` or `'5/15m'`, or several. */
  limit?: string | string[];
  /** Limits of one name and store count together, in any application. */
  name?: string;
  /** Whose counter: an attribute, a list of them, or `'global'`. By default the user, else the address. */
  key?: string | string[];
  /** `'memory'`, `'file:DIR'` or a Redis URL. By default a file, so that workers count together. */
  store?: string;
  /** `false` admits everything. */
  enabled?: boolean;
  /** For an application's tests: admits everything, or counts in memory. `WEIRGATE_TESTING` wins over it. */
  testing?: 'off' | 'memory';
  /** `false` stops the policy file from being reloaded. */
  watch?: boolean;
  algorithm?: 'token_bucket' | 'leaky_bucket' | 'fixed_window' | 'sliding_log' | 'sliding_window';
  burst?: number;
  queue?: number;
  concurrency?: number;
  distinct?: string;
  slotTimeout?: string;
  /** A number, or the attribute that holds it. */
  cost?: number | string;
  estimate?: number;
  /** Which responses stay counted. */
  count?: 'failures' | 'successes' | number[];
  clearOnSuccess?: boolean;
  tiers?: Record<string, string | string[]>;
  overrides?: Record<string, string | string[]>;
  degrade?: number | 'unlimited';
  load?: Record<string, string>;
  anchor?: string;
  classes?: object[];
  shadow?: boolean;
  lease?: boolean;
  /** Decides here while a key is far from its limit, and reports to Redis this often, such as `'250ms'`. */
  sync?: string;
  match?: object;
  unless?: object;
  exempt?: object[];
  block?: object[];
  /** Attributes of your own that `match` and the like may name. */
  attributeNames?: string[];
  trustedProxies?: string[] | number | string | object;
  ipv6Prefix?: number;
  headers?: string | string[] | object;
  docsUrl?: string;
  /** A refusal's own status and body. */
  refusal?: object;
  /** The origins whose pages may read a refusal with credentials. */
  cors?: string | string[];
  /** The limit on each address's preflights: a rate, or `'unlimited'`. */
  preflight?: string;
  namespace?: string;
  onStoreFailure?: 'local' | 'allow' | 'deny';
  storeTimeout?: string;
  storePrefix?: string;
  maxMemory?: string;
  ticketTtl?: string;
  identity?: object;
  loadSource?: string | object;
  reputation?: object;
  /** Several rules, as in a policy file, in place of `limit`. */
  rules?: object[];
}

export interface Options extends LimiterOptions {
  /** Supplies `user`, `tier`, `cost` and any others. */
  attributes?: (req: Request, res: Response) => Attributes | undefined | PromiseLike<Attributes | undefined>;
  /** True lets a request through uncounted. */
  skip?: (req: Request, res: Response) => boolean | PromiseLike<boolean>;
  /** Answers a refused request. The status and headers are already set. */
  handler?: (req: Request, res: Response, next: NextFunction) => unknown;
  /** Decides the outcome for `count`, in place of the status and of Passport's result. */
  requestWasSuccessful?: (req: Request, res: Response) => boolean | PromiseLike<boolean>;
}

export interface LimitStatus {
  name: string;
  rule: string;
  limit: number;
  remaining: number;
  /** The time until the limit is whole again. */
  resetMs: number;
  shadow: boolean;
}

export interface Decision {
  allowed: boolean;
  /** 200, or the status that the client should get. */
  status: number;
  /** Allowed, but past the limit: do less work for it. */
  degraded: boolean;
  /** How long to wait before starting. The middleware has already waited; after several, this is the sum. */
  delayMs: number;
  /** 0 if allowed, and `null` if no wait can help. */
  retryAfterMs: number | null;
  deniedBy: string[];
  limits: LimitStatus[];
  /** Present when there is something to settle. */
  ticket?: string;
  /** These four describe the limit that binds, and are undefined if none applied. */
  limit?: number;
  remaining?: number;
  readonly used?: number;
  readonly resetTime?: Date;
  /** Replaces estimates with true costs. False if nothing was open. */
  settle(settlement: Settlement): Promise<boolean>;
}

export type RateLimitHandler = RequestHandler & {
  /** Prometheus text. */
  metrics(): string;
};

/** Makes Express middleware. Throws if an option is bad or the store cannot be opened. */
export function rateLimit(options?: Options): RateLimitHandler;

/** Limits anything. A string or a number is the value of the limit's key. */
export class Limiter {
  constructor(options?: LimiterOptions);
  check(request?: string | number | Attributes): Promise<Decision>;
  /** Answers as `check` would, and charges nothing. */
  peek(request?: string | number | Attributes): Promise<Decision>;
  /** Frees a ticket's slots and settles its costs. False if there is no such open ticket. */
  settle(ticket: string, settlement?: Settlement): Promise<boolean>;
  /** Keeps a ticket's slots from expiring. */
  renew(ticket: string): Promise<boolean>;
  /** Prometheus text. */
  metrics(): string;
}

/** Empties every memory store and puts its clock back, for use between tests. */
export function forgetMemory(): void;

/** Moves the clock of the memory stores forward, so that a test need not wait. */
export function advanceClock(milliseconds: number): void;

declare global {
  namespace Express {
    interface Request {
      /** Set by `rateLimit()`, unless the request was skipped. */
      rateLimit?: Decision;
    }
  }
}

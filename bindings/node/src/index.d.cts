// @ts-ignore Express is optional. Without its types, these four are `any`.
import type { NextFunction, Request, RequestHandler, Response } from 'express';

/** Named values for the policy to match and count by. `null` and `undefined` mean absent. */
export type Attributes = Record<string, string | number | bigint | boolean | null | undefined>;

/** An outcome, and the true value of each estimated cost: `{ tokens: 812 }` or `{ spend: '$0.25' }`. */
export type Settlement = { status?: number; success?: boolean } & Record<string, number | string | boolean | undefined>;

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
  /** A number, or an amount in the limit's unit, such as `'1MB'` or `'$5'`. The same goes for `queue` and `estimate`. */
  burst?: number | string;
  queue?: number | string;
  concurrency?: number;
  distinct?: string;
  slotTimeout?: string;
  /** A number, or the attribute that holds it. */
  cost?: number | string;
  estimate?: number | string;
  /** Which responses stay counted. */
  count?: 'failures' | 'successes' | number[];
  clearOnSuccess?: boolean;
  tiers?: Record<string, string | string[]>;
  overrides?: Record<string, string | string[]>;
  degrade?: number | 'unlimited';
  load?: Record<string, string>;
  anchor?: string;
  /** A zone such as `'Europe/Berlin'`, or the attribute that holds one. */
  timezone?: string;
  /** The attribute that holds a client's own terms, such as `'5000/month'`. */
  limitFrom?: string;
  classes?: object[];
  shadow?: boolean;
  /** Keeps what each client used of a calendar quota, for `usage`. */
  history?: boolean;
  /** Posts an event when a client has used a share of a calendar quota. */
  notify?: { at: string | string[]; url: string; secret: string };
  /** The statuses that are a success, such as `'2xx'`. By default those below 400. */
  success?: string | number | (string | number)[];
  /** `false` keeps clients' names out of the store and the admin tools. */
  clientNames?: boolean;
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

/** The application's functions, which get the framework's own request. */
export interface Hooks<Args extends unknown[], Ended extends unknown[] = Args> {
  /** Supplies `user`, `tier`, `cost` and any others. */
  attributes?: (...args: Args) => Attributes | undefined | PromiseLike<Attributes | undefined>;
  /** True lets a request through uncounted. */
  skip?: (...args: Args) => boolean | PromiseLike<boolean>;
  /** Decides the outcome for `count`, in place of the status and of Passport's result. */
  requestWasSuccessful?: (...args: Ended) => boolean | PromiseLike<boolean>;
}

export interface Options extends LimiterOptions, Hooks<[req: Request, res: Response]> {
  /** Answers a refused request. The status and headers are already set. */
  handler?: (req: Request, res: Response, next: NextFunction) => unknown;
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

/** A bare value of the limit's key, such as a user's id, or attributes, such as `{ ip: '192.0.2.1' }`. */
export type Client = string | number | Attributes;

/** Milliseconds, or text such as `'10m'`. */
export type Length = number | string;

export interface Balance {
  name: string;
  /** Such as `'100/minute'`. */
  rate: string;
  limit: number;
  remaining: number;
  /** The time until the limit is whole again. */
  resetMs: number;
  /** The part of `remaining` that is credits, if there are any. */
  credits?: number;
  /** What has been used beyond the limit, if anything. */
  debt?: number;
  /** The cost of a request that was lately refused because it can never fit. */
  oversizedCost?: number;
  /** Present if the amounts are money. */
  unit?: 'nanodollars';
}

export interface Inspection extends Report {
  bans: Ban[];
  rules: { rule: string; limits: Balance[]; [detail: string]: unknown }[];
}

export interface Ban {
  /** A pseudonym. */
  client: string;
  name: string | null;
  automatic: boolean;
  /** When it ends, in milliseconds since 1970, or `null` if it never does. */
  expiresMs: number | null;
}

/** What an action did, as the admin API says it, with names in camelCase. */
export type Report = Record<string, any>;

export interface UsageQuery {
  /** Such as `'2027-01'`. */
  period?: string;
  /** The `next` of the last page. */
  after?: string | null;
}

export interface UsagePage {
  rows: { client: string | null; start: string; end: string; used: number; limit: number | null; unit?: 'nanodollars' }[];
  /** Null on the last page. */
  next: string | null;
}

export interface GrantOptions {
  /** How long the credits last. */
  for?: Length;
  /** A grant with an id that has been used grants nothing more. */
  id?: string;
}

/**
 * What an application can do with any limiter or middleware, beside deciding. A `rule` is a limit's name or, in Fastify and
 * NestJS, its route. A limiter that is switched off answers each action with `null`.
 */
export interface Controls {
  /** What a client has left, and whether it is banned. */
  inspect(client: Client, rule?: string): Promise<Inspection>;
  /** Forgets what a client has used. */
  reset(client: Client, rule?: string): Promise<Report>;
  /** Gives back part of what a client has used: by default 1. */
  refund(client: Client, cost?: number, rule?: string): Promise<Report>;
  /** Refuses a user or an address, for a time or for good. */
  ban(client: Client, length?: Length): Promise<Report>;
  unban(client: Client): Promise<Report>;
  /** Drops what every node has cached of a customer from `identity.lookup`. */
  forget(client: Client): Promise<Report>;
  /** What one client, or each, used in the periods of a rule with `history`. */
  usage(rule: string, client?: Client, query?: UsageQuery): Promise<UsagePage>;
  /** Gives credits, which are spent once the rule's quota is. */
  grant(rule: string, client: Client, amount: number | string, options?: GrantOptions): Promise<Report>;
  /** Waits for a turn, in order with callers on every host. If that would come after `timeout`, it is refused at once. */
  wait(client?: Client, cost?: number, timeout?: Length, signal?: AbortSignal): Promise<Decision>;
  /** The same, but it blocks the thread. It is for scripts and worker threads, not for a server. */
  waitSync(client?: Client, cost?: number, timeout?: Length): Decision;
  /** Holds back all who wait for this client's turns, on every host. */
  pause(client: Client, length: Length): Promise<void>;
  /** Prometheus text. */
  metrics(): string;
}

export type RateLimitHandler = RequestHandler & Controls;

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
}
export interface Limiter extends Controls {}

/** An HTTP request. Node's and the web's both fit, but for `peer`. Costly properties are read only if the policy needs them. */
export interface RequestHead {
  method?: string;
  /** The path and query as they were sent, or a whole URL. */
  url?: string;
  /** `Headers`, or an object with names in lower case. */
  headers?: { get(name: string): string | null } | Record<string, string | string[] | undefined>;
  /** The address at the other end of the connection, or `''` for a Unix socket. */
  peer?: string;
  /** The client's address according to the framework's proxy setting, if that is on. `trustedProxies` wins over it. */
  client?: string;
  /** The name of that setting, if it trusts every address. Using `client` is then an error that names it. */
  openProxySetting?: string;
  /** The signed-in user's id, unless the attributes have a `user`. */
  user?: string | number;
  /** The start of the path that leads to this router, which a policy's paths may leave out. */
  mount?: string;
}

/** Where a `RequestLimiter` stands in its application. */
export interface Placement {
  /** Its route, such as `'POST /login'`. A limit with no `name` is then known by this, and not by its order. */
  route?: string;
  /** The application's options, from which it takes the store, the proxies and the other settings. */
  defaults?: LimiterOptions;
}

/** The whole response to a refused request. */
export interface Refusal {
  status: number;
  headers: Record<string, string>;
  body: string;
}

/** A response's headers, such as `Headers`. */
export interface HeaderTarget {
  get(name: string): unknown;
  set(name: string, value: string): unknown;
}

/** How a request ended. With neither `status` nor `success`, it stays counted. */
export interface Outcome {
  status?: number;
  /** The application's own verdict, which wins over the status. */
  success?: boolean;
  /** `false` keeps a success from triggering `clearOnSuccess`. */
  clear?: boolean;
  requestBytes?: number;
  responseBytes?: number;
}

/** What a `RequestLimiter` says about one request. */
export interface Admission {
  readonly decision: Decision;
  /** What to answer in place of the handler, or undefined if the request goes on. */
  readonly refusal: Refusal | undefined;
  /** The headers for the response. */
  readonly headers: Record<string, string>;
  /** Writes those headers, adding to the lists that the response has and leaving its CORS headers as they are. */
  setHeaders(target: HeaderTarget): void;
  /** Frees the request's slots and reports its outcome. Only the first call counts. */
  finish(outcome?: Outcome): void;
  /** If false, `finish` does nothing, and there is no need to watch for the response's end. */
  readonly needsFinish: boolean;
  /** Whether the request holds a `concurrency` slot until `finish`. */
  readonly holdsSlot: boolean;
  /** Whether `finish` needs the sizes of the bodies. */
  readonly countsBytes: boolean;
}

/** Limits HTTP requests in any framework. Every adapter is built on it. */
export class RequestLimiter {
  constructor(options?: LimiterOptions, placement?: Placement);
  /**
   * Decides a request, and waits for its turn if it is queued. It returns a promise only if it has to wait.
   * `earlier` is the decision of the last limiter that the request has met, which this one's then covers too.
   */
  admit(request: RequestHead, attributes?: Attributes, earlier?: Decision): Admission | Promise<Admission>;
}
export interface RequestLimiter extends Controls {}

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

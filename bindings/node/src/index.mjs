export { forgetMemory, Limiter, rateLimit } from './index.cjs';

export { advanceClock, forgetMemory, Limiter, rateLimit } from './index.cjs';

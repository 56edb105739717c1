'use strict';
const { advanceClock, forgetMemory } = require('./engine.cjs');
const { rateLimit } = require('./express/middleware.cjs');
const { Limiter } = require('./limiter.cjs');

module.exports = { rateLimit, Limiter, forgetMemory, advanceClock };

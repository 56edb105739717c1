'use strict';
const { rateLimit } = require('./express.cjs');
const { Limiter } = require('./limiter.cjs');
const { forgetMemory } = require('./native.cjs').native;

module.exports = { rateLimit, Limiter, forgetMemory };

/** Rate limiting in process. {@link io.weirgate.Limiter} needs no framework. */
package io.weirgate;

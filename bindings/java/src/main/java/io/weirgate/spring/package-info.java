/** The Spring Boot starter: a filter for a policy, and {@link io.weirgate.spring.RateLimit} for controllers. */
package io.weirgate.spring;

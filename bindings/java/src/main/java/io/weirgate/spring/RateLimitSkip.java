package io.weirgate.spring;

import jakarta.servlet.http.HttpServletRequest;

/** A bean that lets requests past every limit, uncounted. */
@FunctionalInterface
public interface RateLimitSkip {
    boolean skips(HttpServletRequest request);
}

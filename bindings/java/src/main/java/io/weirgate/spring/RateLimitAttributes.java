package io.weirgate.spring;

import jakarta.servlet.http.HttpServletRequest;
import java.util.Map;

/** A bean that supplies {@code user}, {@code tier}, {@code cost} and other attributes to every limit. */
@FunctionalInterface
public interface RateLimitAttributes {
    /** A null value is absent. The request may have no signed-in user. */
    Map<String, ?> of(HttpServletRequest request);
}

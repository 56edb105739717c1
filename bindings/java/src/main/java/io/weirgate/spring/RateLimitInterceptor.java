package io.weirgate.spring;

import io.weirgate.internal.Engine;
import io.weirgate.internal.HttpDecision;
import io.weirgate.spring.AnnotatedRules.Place;
import io.weirgate.spring.AnnotatedRules.Rule;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.servlet.AsyncHandlerInterceptor;

/** Applies {@link RateLimit}, before a handler's arguments are read. */
final class RateLimitInterceptor implements AsyncHandlerInterceptor {
    private final RequestLimiter limiter;
    private volatile Map<Place, Engine> byHandler = Map.of();

    RateLimitInterceptor(RequestLimiter limiter) {
        this.limiter = limiter;
    }

    static Place place(HandlerMethod handler) {
        return new Place(handler.getBeanType(), handler.getMethod());
    }

    /** Opens an engine for each distinct set of rules in a class. */
    void open(Collection<Place> handlers, AnnotatedRules annotated, Engines engines) {
        Map<List<?>, Engine> shared = new HashMap<>();
        Map<Place, Engine> opened = new HashMap<>();
        for (Place handler : handlers) {
            List<Rule> rules = annotated.of(handler);
            if (!rules.isEmpty()) {
                List<?> alike = List.of(handler.type(), rules);
                opened.put(handler, shared.computeIfAbsent(alike, key -> engines.forAnnotations(rules, handler)));
            }
        }
        byHandler = opened;
    }

    private Engine engine(Object handler) {
        return !byHandler.isEmpty() && handler instanceof HandlerMethod method ? byHandler.get(place(method)) : null;
    }

    @Override
    public boolean preHandle(HttpServletRequest request, HttpServletResponse response, Object handler)
            throws IOException {
        Engine engine = engine(handler);
        HttpDecision decided = engine == null ? null : limiter.admit(engine, request, response);
        return decided == null || decided.allowed();
    }

    @Override
    public void afterConcurrentHandlingStarted(HttpServletRequest request, HttpServletResponse response,
            Object handler) {
        afterCompletion(request, response, handler, null);
    }

    @Override
    public void afterCompletion(HttpServletRequest request, HttpServletResponse response, Object handler,
            Exception unhandled) {
        Engine engine = engine(handler);
        HttpDecision latest = engine == null ? null : RequestLimiter.latest(request);
        HttpDecision decided = latest == null ? null : latest.madeBy(engine);
        if (decided != null && decided.hold() != null) {
            new CompletionReporter(decided.hold(), request, response).afterHandler(unhandled != null);
        }
    }
}

package io.weirgate.spring;

import io.weirgate.internal.Gate;
import io.weirgate.spring.AnnotatedRules.Place;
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
    private final Doorkeeper doorkeeper;
    private volatile Map<Place, Gate> byHandler = Map.of();

    RateLimitInterceptor(Doorkeeper doorkeeper) {
        this.doorkeeper = doorkeeper;
    }

    static Place place(HandlerMethod handler) {
        return new Place(handler.getBeanType(), handler.getMethod());
    }

    /** Opens a gate for each distinct set of rules, and returns them. */
    Collection<Gate> open(Collection<Place> handlers, AnnotatedRules annotated, Gates gates) {
        Map<List<Map<String, Object>>, Gate> byRules = new HashMap<>();
        Map<Place, Gate> opened = new HashMap<>();
        for (Place handler : handlers) {
            List<Map<String, Object>> rules = annotated.of(handler);
            if (!rules.isEmpty()) {
                // An error in a lone rule names its option.
                Map<String, ?> options = rules.size() == 1 ? rules.get(0) : Map.of("rules", rules);
                Gate gate = byRules.computeIfAbsent(rules, key -> gates.forAnnotations(options, handler.shortName()));
                opened.put(handler, gate);
            }
        }
        byHandler = opened;
        return byRules.values();
    }

    private Gate gate(Object handler) {
        return !byHandler.isEmpty() && handler instanceof HandlerMethod method ? byHandler.get(place(method)) : null;
    }

    @Override
    public boolean preHandle(HttpServletRequest request, HttpServletResponse response, Object handler)
            throws IOException {
        Gate gate = gate(handler);
        Visit visit = gate == null ? null : doorkeeper.admit(gate, request, response);
        return visit == null || visit.allowed();
    }

    @Override
    public void afterConcurrentHandlingStarted(HttpServletRequest request, HttpServletResponse response,
            Object handler) {
        afterCompletion(request, response, handler, null);
    }

    @Override
    public void afterCompletion(HttpServletRequest request, HttpServletResponse response, Object handler,
            Exception unhandled) {
        Gate gate = gate(handler);
        Visit latest = gate == null ? null : Visit.of(request);
        Visit visit = latest == null ? null : latest.to(gate);
        if (visit != null && visit.hold() != null) {
            new Ending(visit.hold(), request, response).afterHandler(unhandled != null);
        }
    }
}

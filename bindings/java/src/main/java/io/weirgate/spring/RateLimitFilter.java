package io.weirgate.spring;

import io.weirgate.internal.Engine;
import io.weirgate.internal.HttpDecision;
import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;

/** Applies {@code weirgate.policy} or {@code weirgate.limit} to every request. */
record RateLimitFilter(Engine engine, RequestLimiter limiter) implements Filter {
    @Override
    public void doFilter(ServletRequest servletRequest, ServletResponse servletResponse, FilterChain chain)
            throws IOException, ServletException {
        HttpServletRequest request = (HttpServletRequest) servletRequest;
        HttpServletResponse response = (HttpServletResponse) servletResponse;
        HttpDecision decided = limiter.admit(engine, request, response);
        if (decided != null && !decided.allowed()) {
            return;
        } else if (decided == null || decided.hold() == null) {
            chain.doFilter(request, response);
            return;
        }
        if (decided.hold().countsBytes()) {
            request = new CountingRequest(request);
            response = new CountingResponse(response);
        }
        boolean failed = true;
        try {
            chain.doFilter(request, response);
            failed = false;
        } finally {
            new CompletionReporter(decided.hold(), request, response).afterHandler(failed);
        }
    }
}

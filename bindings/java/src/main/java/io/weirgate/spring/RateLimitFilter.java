package io.weirgate.spring;

import io.weirgate.internal.Gate;
import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;

/** Applies {@code weirgate.policy} or {@code weirgate.limit} to every request. */
record RateLimitFilter(Gate gate, Doorkeeper doorkeeper) implements Filter {
    @Override
    public void doFilter(ServletRequest servletRequest, ServletResponse servletResponse, FilterChain chain)
            throws IOException, ServletException {
        HttpServletRequest request = (HttpServletRequest) servletRequest;
        HttpServletResponse response = (HttpServletResponse) servletResponse;
        Visit visit = doorkeeper.admit(gate, request, response);
        if (visit != null && !visit.allowed()) {
            return;
        } else if (visit == null || visit.hold() == null) {
            chain.doFilter(request, response);
            return;
        }
        if (visit.hold().countsBytes()) {
            request = new CountingRequest(request);
            response = new CountingResponse(response);
        }
        boolean failed = true;
        try {
            chain.doFilter(request, response);
            failed = false;
        } finally {
            new Ending(visit.hold(), request, response).afterHandler(failed);
        }
    }
}

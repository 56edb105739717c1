package io.weirgate.spring;

import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletOutputStream;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Objects;
import org.springframework.http.HttpHeaders;

/**
 * Limits the requests that Spring Security answers by itself, which never reach {@link RateLimitFilter}.
 *
 * <p>A sign-in is decided before its password is read. Any other request may turn out to have a user, so it is left to
 * the later filter unless something starts to answer it first.
 */
record BeforeSecurityFilter(RateLimitFilter later, List<String> signInPaths) implements Filter {
    private static final String WATCHER = Watcher.class.getName();

    /** Wraps the later filter, so that what it takes over is no longer watched. */
    static Filter handOver(RateLimitFilter later) {
        return (request, response, chain) -> {
            if (request.getAttribute(WATCHER) instanceof Watcher watcher) {
                watcher.undecided = false;
            }
            later.doFilter(request, response, chain);
        };
    }

    @Override
    public void doFilter(ServletRequest servletRequest, ServletResponse response, FilterChain chain)
            throws IOException, ServletException {
        HttpServletRequest request = (HttpServletRequest) servletRequest;
        if (signInPaths.contains(request.getServletPath() + Objects.requireNonNullElse(request.getPathInfo(), ""))) {
            later.doFilter(request, response, chain);
            return;
        }
        Watcher watcher = new Watcher(later, request, (HttpServletResponse) response);
        request.setAttribute(WATCHER, watcher);
        boolean failed = true;
        try {
            chain.doFilter(request, watcher);
            watcher.decide();
            failed = false;
        } catch (Refused refused) {
            failed = false;
        } finally {
            watcher.finish(failed);
        }
    }

    /** Stops whatever was about to answer a request that has just been refused. */
    private static final class Refused extends RuntimeException {
        private static final long serialVersionUID = 1L;

        Refused() {
            super("refused by a rate limit", null, false, false);
        }
    }

    /** Decides an undecided request at the first sign of an answer. */
    private static final class Watcher extends HttpServletResponseWrapper {
        private final RateLimitFilter filter;
        private final HttpServletRequest request;
        private final HttpServletResponse response;
        private boolean undecided = true;
        private Visit visit;

        Watcher(RateLimitFilter filter, HttpServletRequest request, HttpServletResponse response) {
            super(response);
            this.filter = filter;
            this.request = request;
            this.response = response;
        }

        void decide() {
            if (!undecided) {
                return;
            }
            undecided = false;
            try {
                visit = filter.doorkeeper().admit(filter.gate(), request, response);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            if (visit != null && !visit.allowed()) {
                throw new Refused();
            }
        }

        void finish(boolean failed) {
            if (visit != null && visit.hold() != null) {
                new Ending(visit.hold(), request, response).afterHandler(failed);
            }
        }

        /** A challenge on a refusal would tell a wrong password from a right one. */
        private void decideIfChallenge(String header) {
            if (undecided && HttpHeaders.WWW_AUTHENTICATE.equalsIgnoreCase(header)) {
                decide();
            }
        }

        @Override
        public void setHeader(String name, String value) {
            decideIfChallenge(name);
            super.setHeader(name, value);
        }

        @Override
        public void addHeader(String name, String value) {
            decideIfChallenge(name);
            super.addHeader(name, value);
        }

        @Override
        public void sendError(int status) throws IOException {
            decide();
            super.sendError(status);
        }

        @Override
        public void sendError(int status, String message) throws IOException {
            decide();
            super.sendError(status, message);
        }

        @Override
        public void sendRedirect(String location) throws IOException {
            decide();
            super.sendRedirect(location);
        }

        @Override
        public void flushBuffer() throws IOException {
            decide();
            super.flushBuffer();
        }

        @Override
        public ServletOutputStream getOutputStream() throws IOException {
            decide();
            return super.getOutputStream();
        }

        @Override
        public PrintWriter getWriter() throws IOException {
            decide();
            return super.getWriter();
        }
    }
}
